//! Node's http server, which closes idle sockets on a timer.

use std::thread;

use moorline::{Client, CloseReason, ResponseExt};
use moorline_tests::{
    Audited, Authority, Daemon, Scratch, eventually, ms, scenario, success, text,
};

use crate::header;

/// A server that echoes bodies and has run the JavaScript `settings`, and its URL.
pub(crate) fn start(settings: &str) -> (Daemon, String) {
    let mut scratch = Scratch::new();
    let address = scratch.reserve();
    let script = format!(
        "const http = require('node:http');
        const server = http.createServer((request, response) => request.pipe(response));
        {settings};
        server.listen({}, '{}');",
        address.port(),
        address.ip(),
    );
    (Daemon::start(scratch, "node", &["--eval", &script]), format!("http://{address}/"))
}

#[test]
#[ignore = "needs Node"]
fn no_post_fails_around_the_announced_timeout() {
    scenario(|| {
        let (_node, url) = start("server.keepAliveTimeout = 1000");
        // Saves each client reading the system's roots.
        let tls = Authority::new().trust();
        let post_twice = |pause: u64| {
            let client = Audited::new(Client::builder().io_threads(1).tls(tls.clone()));
            let first = success(client.post(&url).body("first").send());
            assert_eq!(header(&first, "keep-alive"), "timeout=1");
            thread::sleep(ms(pause));
            let second = success(client.post(&url).body("second").send());
            assert_eq!(second.body(), "second");
            assert_eq!(second.info().reused, pause == 0, "after {pause} ms");
        };
        // Newer versions close a second later than they announce.
        let pauses = [0].into_iter().chain((990..1010).step_by(2)).chain((1990..2010).step_by(4));
        thread::scope(|scope| pauses.for_each(|pause| _ = scope.spawn(move || post_twice(pause))));
    });
}

#[test]
#[ignore = "needs Node"]
fn no_post_fails_after_a_timeout_that_was_not_announced() {
    scenario(|| {
        let (_node, url) = start("server.keepAliveTimeout = 0; server.timeout = 500");
        let client = Audited::new(Client::builder());
        for closed in 1..=3 {
            assert_eq!(text(client.post(&url).body("order").send()), "order");
            eventually(|| client.stats().counters.closes.get(CloseReason::ClosedByPeer) == closed);
        }
    });
}
