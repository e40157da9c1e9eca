//! nginx, over HTTP and HTTPS.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use moorline::{Client, Delivery, ErrorKind};
use moorline_tests::{
    Audited, Authority, Gate, Nginx, PATIENCE, eventually, failure, scenario, success, text,
};

use crate::header;

/// nginx with these directives, and a client that trusts it.
fn start(directives: &str) -> (Nginx, Audited) {
    let authority = Authority::new();
    let client = Audited::new(Client::builder().tls(authority.trust()));
    (Nginx::start_with(&authority.server(), directives), client)
}

fn both_urls(nginx: &Nginx, path: &str) -> [String; 2] {
    [nginx.http_url(path), nginx.https_url(path)]
}

#[test]
#[ignore = "needs nginx"]
fn one_connection_serves_many_requests() {
    scenario(|| {
        let (nginx, client) = start("");
        for url in both_urls(&nginx, "/") {
            for count in 1..=50 {
                let answer = success(client.get(&url).send());
                assert_eq!(answer.body(), "hello");
                assert_eq!(header(&answer, "x-requests"), count.to_string());
            }
        }
    });
}

#[test]
#[ignore = "needs nginx"]
fn each_kind_of_framing_leaves_the_connection_usable() {
    scenario(|| {
        // Server-side includes make nginx send a file chunked.
        let (nginx, client) = start("location /chunked/ { alias ./; ssi on; ssi_types *; }");
        let contents: String = (0..300_000).map(|number| format!("{number} ")).collect();
        nginx.publish("large", &contents);

        for root in both_urls(&nginx, "") {
            let file = &format!("{root}/files/large");
            let whole = success(client.get(file).send());
            let chunked = success(client.get(format!("{root}/chunked/large")).send());
            assert_eq!(header(&chunked, "transfer-encoding"), "chunked");
            assert!(
                *whole.body() == contents && *chunked.body() == contents,
                "the file changed on its way"
            );

            for (request, status, body) in [
                (client.head(file), 200, Some("")),
                (client.get(file).header("if-none-match", header(&whole, "etag")), 304, Some("")),
                (client.get(file).header("range", "bytes=2-6"), 206, Some("1 2 3")),
                (client.get(format!("{root}/files/missing")), 404, None),
                (client.post(format!("{root}/")).body(vec![0; 100_000]), 200, Some("hello")),
                (client.get(format!("{root}/")), 200, Some("hello")),
            ] {
                let answer = success(request.send());
                assert_eq!(answer.status(), status);
                assert!(body.is_none_or(|body| answer.body() == body), "{answer:?}");
                assert_eq!(header(&answer, "x-connection"), header(&whole, "x-connection"));
            }
        }
    });
}

#[test]
#[ignore = "needs nginx"]
fn an_upload_over_its_limit_gets_the_413() {
    scenario(|| {
        let (nginx, client) = start("client_max_body_size 1k;");
        for url in both_urls(&nginx, "/") {
            assert_eq!(success(client.post(&url).body(vec![0; 32 << 20]).send()).status(), 413);
            assert_eq!(text(client.get(&url).send()), "hello");
        }
    });
}

#[test]
#[ignore = "needs nginx"]
fn tls_1_2_and_1_3_work_and_resume() {
    scenario(|| {
        for version in ["TLSv1.2", "TLSv1.3"] {
            let (nginx, client) = start(&format!("ssl_protocols {version}; keepalive_timeout 0;"));
            for resumed in [".", "r"] {
                let answer = success(client.get(nginx.https_url("/")).send());
                assert_eq!(
                    (header(&answer, "x-tls"), header(&answer, "x-resumed")),
                    (version, resumed)
                );
            }
        }
    });
}

#[test]
#[ignore = "needs nginx"]
fn an_untrusted_expired_or_misnamed_certificate_is_refused() {
    scenario(|| {
        let authority = Authority::new();
        for (identity, why) in [
            (Authority::new().server(), "not signed by a trusted authority"),
            (authority.expired(), "expired"),
            (authority.misnamed(), "not for the host"),
        ] {
            let nginx = Nginx::start(&identity);
            let client = Audited::new(Client::builder().tls(authority.trust()));
            let error = failure(client.get(nginx.https_url("/")).send());
            assert_eq!((error.kind(), error.delivery()), (ErrorKind::Tls, Delivery::NotSent));
            assert!(error.to_string().contains(why), "{error}");
        }
    });
}

#[test]
#[ignore = "needs nginx"]
fn no_get_fails_while_nginx_reloads_under_load() {
    const RELOADS: usize = 5;
    scenario(|| {
        let (nginx, client) = start("");
        let (done, served, start) = (Gate::new(), AtomicUsize::new(0), Instant::now());
        let load = |url: String| {
            let mut workers = HashSet::new();
            while !done.is_open() && start.elapsed() < PATIENCE {
                for answer in [(); 8].map(|()| client.get(&url).send()).map(success) {
                    assert_eq!(answer.body(), "hello");
                    workers.insert(header(&answer, "x-worker").to_owned());
                    served.fetch_add(1, SeqCst);
                }
            }
            workers
        };
        let serve_a_while = || {
            let before = served.load(SeqCst);
            eventually(|| served.load(SeqCst) > before + 200);
        };

        let workers: HashSet<_> = thread::scope(|scope| {
            let loads = both_urls(&nginx, "/").map(|url| scope.spawn(|| load(url)));
            serve_a_while();
            for _ in 0..RELOADS {
                nginx.reload();
                serve_a_while();
            }
            done.open();
            loads.into_iter().flat_map(|load| load.join().unwrap()).collect()
        });
        assert_eq!(workers.len(), RELOADS + 1);
    });
}
