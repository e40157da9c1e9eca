//! nghttpd, whose library is also inside Envoy, Node and Apache httpd.

use std::collections::HashMap;
use std::future;
use std::pin::Pin;
use std::time::Instant;

use http_body::Body as _;
use moorline::{Delivery, Upload};
use moorline_tests::{
    AUTHORITY, Audited, Daemon, Fetch, KIB, MIB, PATIENCE, Scratch, assert_same, block_on,
    eventually, failure, ms, noise, read_all, scenario, success, text,
};

use super::{IN_FLIGHT, Way, send_all};

/// nghttpd with these options, and the URL of a page that says `hello` and echoes uploads.
fn start(way: Way, options: &[&str]) -> (Daemon, String) {
    let (mut scratch, identity) = (Scratch::new(), AUTHORITY.server());
    let address = scratch.reserve();
    scratch.write("page", "hello");
    scratch.write("certificate.pem", &identity.certificate_pem);
    scratch.write("key.pem", &identity.key_pem);
    let port = address.port().to_string();
    let security: &[&str] = match way {
        Way::Alpn => &["key.pem", "certificate.pem"],
        Way::PriorKnowledge => &["--no-tls"],
    };
    let arguments = [options, &["--address=127.0.0.1", "--echo-upload", &port], security].concat();
    (Daemon::start(scratch, "nghttpd", &arguments), format!("{}://{address}/page", way.scheme()))
}

/// Downloads and uploads `length` bytes, `count` times each and all at once.
fn transfer(way: Way, options: &[&str], count: usize, length: usize) {
    let ((nghttpd, url), client) = (start(way, options), way.client());
    let contents = noise(length);
    nghttpd.scratch().write("page", &contents);
    let both = |_| [client.get(&url), client.post(&url).body(contents.clone())];
    send_all((0..count).flat_map(both), |_, answer| assert_same(answer.body(), &contents));
}

#[test]
#[ignore = "needs nghttpd"]
fn large_downloads_and_uploads_run_side_by_side() {
    scenario(|| Way::BOTH.into_iter().for_each(|way| transfer(way, &[], 2, 24 * MIB)));
}

#[test]
#[ignore = "needs nghttpd"]
fn padding_is_dropped_and_its_credit_returned() {
    scenario(|| transfer(Way::PriorKnowledge, &["--padding=255"], 2, 24 * MIB + 1));
}

#[test]
#[ignore = "needs nghttpd"]
fn uploads_fit_through_the_smallest_and_the_largest_windows() {
    scenario(|| {
        for windows in [["-w10", "-W16"], ["-w30", "-W16"], ["-w30", "-W30"]] {
            transfer(Way::PriorKnowledge, &windows, 8, 200 * KIB);
        }
    });
}

#[test]
#[ignore = "needs nghttpd"]
fn a_cold_burst_of_posts_fits_a_small_stream_limit() {
    scenario(|| {
        for way in Way::BOTH {
            for limit in ["--max-concurrent-streams=1", "--max-concurrent-streams=4"] {
                let ((_nghttpd, url), client) = (start(way, &[limit]), way.client());
                let posts = (0..500).map(|number| client.post(&url).body(number.to_string()));
                send_all(posts, |number, answer| assert_eq!(*answer.body(), number.to_string()));
            }
        }
    });
}

#[test]
#[ignore = "needs nghttpd"]
fn fields_survive_a_small_header_table_or_none() {
    scenario(|| {
        for size in ["0", "100"] {
            let options = ["--header-table-size", size, "--encoder-header-table-size", size];
            let ((_nghttpd, url), client) = (start(Way::Alpn, &options), Way::Alpn.client());
            let gets = (0..300).map(|number| client.get(&url).header("x-number", number % 7));
            send_all(gets, |_, answer| assert_eq!(answer.headers()["content-length"], "5"));
        }
    });
}

#[test]
#[ignore = "needs nghttpd"]
fn trailers_follow_a_body_of_known_length() {
    scenario(|| {
        let options = ["--trailer=checksum: 5d41", "--padding=255"];
        let ((_nghttpd, url), client) = (start(Way::Alpn, &options), Way::Alpn.client());
        let mut body = client.get(&url).stream();
        assert_eq!(body.remaining(), Some(5));
        assert_eq!(read_all(&mut body).0, b"hello");
        assert_eq!(body.trailers().unwrap()["checksum"], "5d41");

        // A server that passes the body on polls it in this way.
        let (mut body, mut trailers) = (client.get(&url).stream(), None);
        while !body.is_end_stream()
            && let Some(frame) = block_on(future::poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)))
        {
            trailers = frame.unwrap().into_trailers().ok();
        }
        assert_eq!(trailers.expect("trailers")["checksum"], "5d41");
    });
}

#[test]
#[ignore = "needs nghttpd"]
fn a_storm_of_timeouts_stays_under_the_reset_limit_and_spares_a_bystander() {
    /// nghttp2 ends a connection that has had more resets than this in a burst.
    const LIMIT: usize = 1000;
    scenario(|| {
        let (nghttpd, url) = start(Way::PriorKnowledge, &["--verbose"]);
        let client = Audited::new(Way::PriorKnowledge.builder().io_threads(1));
        let (mut sender, upload) = Upload::channel(None);
        let bystander = client.post(&url).body(upload).send();
        block_on(sender.send("before, ")).unwrap();

        // nghttpd answers at the end of an upload, which these never reach.
        let time_out = |_| {
            let (sender, upload) = Upload::channel(None);
            (sender, client.post(&url).body(upload).timeout(ms(40)).send())
        };
        let (mut resets, start) = (0, Instant::now());
        while resets < 2 * LIMIT {
            assert!(start.elapsed() < 3 * PATIENCE, "only {resets} requests were sent");
            for (_sender, request) in Vec::from_iter((0..IN_FLIGHT).map(time_out)) {
                let error = failure(request);
                assert!(error.is_timeout(), "{error}");
                resets += usize::from(error.delivery() != Delivery::NotSent);
            }
        }

        block_on(sender.send("after")).unwrap();
        sender.finish();
        assert_eq!(text(bystander), "before, after");
        assert_eq!(success(client.get(&url).send()).body(), "hello");

        eventually(|| resets_by_connection(&nghttpd).values().sum::<usize>() > LIMIT);
        let resets = resets_by_connection(&nghttpd);
        assert!(resets.values().all(|&count| count < LIMIT), "{resets:?}");
    });
}

/// Counts the lines such as `[id=2] [  0.104] recv RST_STREAM frame`.
fn resets_by_connection(nghttpd: &Daemon) -> HashMap<String, usize> {
    let mut resets = HashMap::new();
    for line in nghttpd.output().lines().filter(|line| line.contains("recv RST_STREAM")) {
        *resets.entry(line.split(' ').next().unwrap().to_owned()).or_default() += 1;
    }
    resets
}
