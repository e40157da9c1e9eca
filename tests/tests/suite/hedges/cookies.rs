//! Which attempt's cookies are kept.

use std::sync::Arc;

use moorline::cookies::Jar;
use moorline_tests::{
    Gate, Launch, Progress, block_reactor, eventually, response, settled, success, text,
};

use super::{arrivals, by_role, gated, hedging};

/// A page may hold a token that is good only with the session that came with it.
#[test]
fn of_two_heads_at_once_the_jar_takes_that_which_the_caller_gets() {
    let (jar, gate, sent) = (Arc::new(Jar::new()), Gate::new(), Progress::default());
    let (held, counted) = (gate.clone(), sent.clone());
    let server = by_role(move |role, peer| {
        peer.wait_for(&held)?;
        peer.send(response(200, &[("Set-Cookie", &format!("session={role}"))], role.to_string()))?;
        counted.add(1);
        Ok(())
    });
    let client = hedging().io_threads(1).cookie_provider(jar.clone()).launch();
    let pending = client.get(server.url("/")).send();
    arrivals(&server, 2);
    let reactor = block_reactor(&client);
    gate.open();
    eventually(|| sent.now() == 2);
    reactor.open();

    let page = text(pending);
    settled(&client);
    assert_eq!(jar.all()[0].value().to_str().unwrap(), page);
}

#[test]
fn a_poor_head_leaves_its_cookies_only_if_the_caller_gets_it() {
    for (of_copy, expected) in [(Some(response(200, &[], "")), 0), (None, 1)] {
        let poor = response(503, &[("Set-Cookie", "backend=down")], "");
        let (jar, (server, [first, second])) = (Arc::new(Jar::new()), gated([Some(poor), of_copy]));
        let client =
            hedging().cookie_provider(jar.clone()).on_head(move |_, _| second.open()).launch();
        let pending = client.get(server.url("/")).send();
        arrivals(&server, 2);
        first.open();
        let status = success(pending).status();
        assert_eq!((status == 503, jar.all().len()), (expected == 1, expected));
    }
}
