//! `Expect: 100-continue`.

use std::io::Read;
use std::time::Instant;

use moorline::{Replay, ResponseExt, Upload};
use moorline_tests::{
    Fetch, Launch, MIB, ReadWith, Server, block_on, builder, catch_up, client, echo, eventually,
    last_request, ms, noise, ok, response, settled,
};

#[test]
fn the_body_follows_100_continue_and_the_connection_is_kept() {
    let server = Server::start(|mut peer| {
        loop {
            let mut request = peer.head()?;
            assert_eq!(request.header("expect"), Some("100-continue"));
            peer.interim(100)?;
            peer.read_body(&mut request)?;
            peer.ok(&request.body)?;
        }
    });
    let (client, start) = (client(), Instant::now());
    for upload in (0..10).flat_map(|_| ["body".into(), Upload::from_reader(&b"body"[..], None)]) {
        let request = client.put(server.url("/")).expect_continue().body(upload);
        assert_eq!(request.fetch().body(), "body");
    }
    assert!(start.elapsed() < ms(15_000), "each request waited its second out");
    assert_eq!(server.accepts(), 1);
}

#[test]
fn a_server_that_ignores_expect_gets_the_body_after_a_second() {
    let (server, start) = (echo(), Instant::now());
    assert_eq!(client().put(server.url("/")).expect_continue().body("body").fetch().body(), "body");
    assert!(start.elapsed() >= ms(1000));
}

#[test]
fn expect_is_sent_only_on_request_and_an_unasked_100_is_skipped() {
    let server = Server::replying(|_| ok("done").after(100));
    assert_eq!(client().put(server.url("/")).body(noise(2 * MIB)).fetch().body(), "done");
    assert_eq!(last_request(&server).header("expect"), None);
}

#[test]
fn without_a_body_no_expect_is_sent() {
    let (server, plain) = (echo(), client());
    let by_default = builder().default_header("Expect", "100-continue").launch();
    let url = server.url("/");
    for request in [
        plain.get(&url).expect_continue(),
        plain.post(&url).expect_continue().body(""),
        plain.post(&url).expect_continue().header("Transfer-Encoding", "chunked"),
        by_default.get(&url),
    ] {
        request.fetch();
        assert_eq!(last_request(&server).header("expect"), None);
    }
}

mod http1 {
    use super::*;

    #[test]
    fn a_server_that_refuses_is_sent_no_byte_of_the_body() {
        let client = builder().io_threads(1).launch();
        let observed = client.clone();
        let server = Server::start(move |mut peer| {
            peer.head()?;
            // Another interim response is no invitation.
            peer.interim(103)?;
            catch_up(&observed);
            peer.send(response(401, &[], "who?"))?;
            assert_eq!(peer.read(&mut [0])?, 0);
            Ok(())
        });
        let untouchable =
            Upload::from_reader(ReadWith(|_: &mut [u8]| panic!("it was read")), Some(9));
        for upload in ["secret".into(), untouchable] {
            let answer =
                client.put(server.url("/")).header("Expect", "100-Continue").body(upload).fetch();
            assert_eq!((answer.status().as_u16(), &answer.body()[..]), (401, &b"who?"[..]));
            assert_eq!(settled(&client).available, 0, "the server may still expect the body");
            eventually(|| server.open() == 0);
        }
    }

    /// Refuses any `Expect` at once, and echoes other requests.
    fn expecting_nothing() -> Server {
        Server::start(|mut peer| {
            loop {
                let mut request = peer.head()?;
                if request.header("expect").is_some() {
                    peer.send(response(417, &[], "no"))?;
                    assert_eq!(peer.read(&mut [0])?, 0, "a byte of the body came");
                    return Ok(());
                }
                peer.read_body(&mut request)?;
                peer.ok(&request.body)?;
            }
        })
    }

    #[test]
    fn after_a_417_the_request_goes_again_without_expect() {
        let (server, plain) = (expecting_nothing(), client());
        let by_default = builder().default_header("Expect", "100-continue").launch();
        let url = server.url("/");
        for request in [
            plain.post(&url).expect_continue().body("order").replay(Replay::Never),
            plain.put(&url).expect_continue().body(Upload::from_reader(&b"order"[..], None)),
            by_default.post(&url).body("order"),
        ] {
            let response = request.fetch();
            assert_eq!(response.body(), "order");
            assert_eq!((response.info().attempts, response.info().upload_cut), (2, false));
        }
    }

    #[test]
    fn a_417_to_a_request_without_expect_or_on_a_lease_is_the_response() {
        let server = Server::start(|mut peer| {
            peer.head()?;
            peer.send(response(417, &[], ""))?;
            peer.wait_for_close()
        });
        let client = client();
        let response = client.put(server.url("/")).expect_continue().body("order").fetch();
        assert_eq!((response.status().as_u16(), response.info().attempts), (417, 2));

        let server = expecting_nothing();
        let lease = block_on(client.lease(server.url("/")).acquire()).unwrap();
        assert_eq!(
            lease.put(server.url("/")).expect_continue().body("order").fetch().status(),
            417
        );
    }
}
