//! Client certificates rotate under load, against nginx, which says which one each request came with.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use http::Version;
use moorline::tls::TlsConfig;
use moorline::{Client, CloseReason, Proxy, Stats};
use moorline_tests::{AUTHORITY, Audited, Fetch, Nginx, Scratch, eventually, scenario, trusting};

#[test]
#[ignore = "needs nginx"]
fn no_request_fails_or_shows_an_old_certificate_over_http1() {
    scenario(|| rotate_under_load(Version::HTTP_11));
}

#[test]
#[ignore = "needs nginx"]
fn no_request_fails_or_shows_an_old_certificate_over_http2() {
    scenario(|| rotate_under_load(Version::HTTP_2));
}

fn rotate_under_load(version: Version) {
    let scratch = Scratch::new();
    scratch.write("clients.pem", AUTHORITY.pem());
    let directives = format!(
        "ssl_client_certificate {}/clients.pem; ssl_verify_client on;
        location = /who {{ return 200 $ssl_client_s_dn; }}",
        scratch.path().display(),
    );
    let start = if version == Version::HTTP_2 { Nginx::start_http2 } else { Nginx::start_with };
    let nginx = start(&AUTHORITY.server(), &directives);
    let settings = Client::builder().proxy(Proxy::none()).base_url(nginx.https_url("/"));
    let client = Audited::new(settings.tls(generation(0)).route_limit("/", LIMIT).min_idle("/", 2));
    let (in_force, answered) = (AtomicUsize::new(0), AtomicUsize::new(0));

    let call = |caller: &Client| {
        while let least @ ..=ROTATIONS = in_force.load(SeqCst) {
            // A POST is never replayed, so one that met a closing connection would fail.
            let response = caller.post("who").body("order").fetch();
            assert_eq!(response.version(), version);
            let name = str::from_utf8(response.body()).unwrap();
            let shown: usize = name.strip_prefix("CN=").expect(name).parse().unwrap();
            assert!(shown >= least, "certificate {shown} was shown after {least} was set");
            let Stats { leased, available, connecting, .. } = client.route_stats("/").unwrap();
            assert!(leased + available + connecting <= LIMIT);
            answered.fetch_add(1, SeqCst);
        }
    };
    thread::scope(|scope| {
        for number in 0..12 {
            let caller = if number % 4 == 0 { client.lane("other") } else { client.clone() };
            scope.spawn(move || call(&caller));
        }
        for number in 1..=ROTATIONS + 1 {
            let enough = answered.load(SeqCst) + 100;
            eventually(|| answered.load(SeqCst) >= enough);
            client.set_tls(generation(number));
            in_force.store(number, SeqCst);
        }
    });
    eventually(|| client.route_stats("/").unwrap().available >= 2);
    assert!(client.stats().counters.closes.get(CloseReason::TlsReplaced) >= ROTATIONS as u64);
}

fn generation(number: usize) -> TlsConfig {
    let identity = AUTHORITY.client(&number.to_string());
    trusting(&AUTHORITY).identity_pem(&identity.certificate_pem, &identity.key_pem).build().unwrap()
}

const ROTATIONS: usize = 20;
/// Fewer than the callers, so that some always wait.
const LIMIT: usize = 6;
