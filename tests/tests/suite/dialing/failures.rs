//! Telling a failure to connect from any other.

use moorline::ErrorKind;
use moorline_tests::{
    Authority, BlackHole, Fetch, Launch, Refusing, SHORT, Server, builder, client, failure,
    holding_for_ever, ok,
};

#[test]
fn is_connect_holds_for_each_step_of_a_dial_and_for_nothing_else() {
    let (client, refusing, silent) = (client(), Refusing::new(), BlackHole::new());
    let untrusted = Server::builder().tls(Authority::new().server().tls()).replying(|_| ok(""));
    let hasty = builder().connect_timeout(SHORT).launch();
    let refused = format!("http://{}/", refusing.address());
    for (error, kind) in [
        (client.get("http://nowhere.test/").fail(), ErrorKind::Resolve),
        (client.get(&refused).fail(), ErrorKind::Connect),
        (failure(client.warm_up(&refused, 1)), ErrorKind::Connect),
        (hasty.get(format!("http://{}/", silent.address())).fail(), ErrorKind::ConnectTimeout),
        (client.get(untrusted.url("/")).fail(), ErrorKind::Tls),
    ] {
        assert_eq!((error.kind(), error.is_connect()), (kind, true), "{error}");
    }

    let held = holding_for_ever();
    for request in [client.get(held.url("/held")).read_timeout(SHORT), client.get("no URL")] {
        let error = request.fail();
        assert!(!error.is_connect(), "{error}");
    }
}
