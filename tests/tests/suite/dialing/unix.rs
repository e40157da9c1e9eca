//! Unix domain sockets.

use std::path::PathBuf;

use moorline::{Delivery, ErrorKind, Proxy, ResponseExt};
use moorline_tests::{
    AUTHORITY, Fetch, Launch, MIB, Scratch, Server, ServerBuilder, assert_same, builder, client,
    echo, last_request, ms, noise, ok, redirect_as_asked,
};

fn socket(scratch: &Scratch, name: &str) -> (ServerBuilder, PathBuf) {
    let path = scratch.path().join(name);
    (Server::builder().unix(&path), path)
}

#[test]
fn the_url_gives_the_host_and_the_socket_is_kept() {
    let scratch = Scratch::new();
    let (server, path) = socket(&scratch, "api.sock");
    let server = server.replying(|request| ok(&request.body));
    let client = builder().unix_socket(path).launch();
    for length in [0, 2 * MIB] {
        let response = client.put("http://daemon.test/v1/images").body(noise(length)).fetch();
        assert_same(response.body(), &noise(length));
        assert_eq!(response.info().peer, None);
    }
    let request = last_request(&server);
    assert_eq!((&*request.target, request.header("host")), ("/v1/images", Some("daemon.test")));
    assert_eq!(server.accepts(), 1);
}

#[test]
fn each_socket_is_a_route_of_its_own() {
    let (scratch, tcp, client) = (Scratch::new(), Server::replying(|_| ok("tcp")), client());
    let sockets = ["one", "other"].map(|name| {
        let (server, path) = socket(&scratch, name);
        (name, path, server.replying(move |_| ok(name)))
    });
    for (name, path, _) in sockets.iter().cycle().take(4) {
        assert_eq!(client.get(tcp.url("/")).unix_socket(path).fetch().body(), name);
        assert_eq!(client.get(tcp.url("/")).fetch().body(), "tcp");
    }
    assert_eq!(client.stats().counters.dials, 3);
}

#[test]
fn neither_a_proxy_nor_a_redirect_leads_off_the_socket() {
    let (scratch, elsewhere) = (Scratch::new(), echo());
    let (server, path) = socket(&scratch, "api.sock");
    let _server = server.replying(redirect_as_asked);
    let client = builder().proxy(Proxy::all(&elsewhere.url("")).unwrap()).launch();
    let url = format!("http://daemon.test/302?{}", elsewhere.url("/end"));
    assert_eq!(client.get(url).unix_socket(path).fetch().body(), "arrived");
    assert_eq!(elsewhere.accepts(), 0);
}

#[test]
fn tls_runs_over_a_socket() {
    let scratch = Scratch::new();
    let (server, path) = socket(&scratch, "api.sock");
    let server = server.tls(AUTHORITY.server_named(&["daemon.test"]).tls()).replying(|_| ok(""));
    client().get("https://daemon.test/").unix_socket(path).fetch();
    assert_eq!(last_request(&server).tls.unwrap().server_name.unwrap(), "daemon.test");
}

#[test]
fn tcp_settings_do_not_get_in_the_way() {
    let scratch = Scratch::new();
    let (server, path) = socket(&scratch, "api.sock");
    let _server = server.replying(|_| ok("fine"));
    let settings = builder().tcp_keepalive(ms(5000)).local_address([127, 0, 0, 1]);
    let client = settings.unix_socket(path).launch();
    assert_eq!(client.get("http://daemon.test/").fetch().body(), "fine");
}

#[test]
fn a_path_that_is_no_socket_is_named() {
    let scratch = Scratch::new();
    let too_long = scratch.path().join("long".repeat(40));
    for path in [scratch.path().join("missing"), scratch.write("plain", ""), too_long] {
        let error = client().get("http://daemon.test/").unix_socket(&path).fail();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Connect, Delivery::NotSent));
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    }
}
