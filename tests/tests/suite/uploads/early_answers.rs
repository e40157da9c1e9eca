//! Responses that come while the request is still being written.

use std::io;
use std::io::Read;

use moorline::{Delivery, ErrorKind, Phase, ResponseExt, Upload};
use moorline_tests::{
    Audited, CHUNKED, Fetch, Gate, KIB, MIB, Server, ServerBuilder, assert_same, audited, block_on,
    builder, client, echo_target, eventually, http_and_https, in_pieces, large_body, last_request,
    ms, noise, response, scenario, settled, success, text, verdict, wait_for_timer,
};

/// Servers whose kernel takes only a small part of a [`large_body`].
fn narrow() -> [ServerBuilder; 2] {
    http_and_https().map(|server| server.receive_buffer(64 << 10))
}

#[test]
fn an_early_refusal_is_delivered_although_a_reset_follows_it() {
    scenario(|| {
        for server in narrow() {
            let server = server.start(|mut peer| {
                peer.head()?;
                peer.send(response(401, &[], "who?"))?;
                peer.reset()
            });
            let client = audited();
            for _ in 0..10 {
                assert_eq!(text(client.post(server.url("/")).body(large_body()).send()), "who?");
                // In HTTP/2 the refusal keeps the connection, so the next POST would race the reset.
                eventually(|| client.stats().connections == 0);
            }
        }
    });
}

#[test]
fn an_early_success_lets_the_upload_finish_and_keeps_the_connection() {
    scenario(|| {
        for server in narrow() {
            let server = server.start(|mut peer| {
                let mut request = peer.head()?;
                peer.send(response(202, &[], "go on"))?;
                peer.read_body(&mut request)?;
                echo_target(peer)
            });
            let client = audited();
            assert_eq!(text(client.post(server.url("/")).body(large_body()).send()), "go on");
            eventually(|| server.requests()[0].body == large_body());

            let next = client.get(server.url("/next")).fetch();
            assert_eq!((&next.body()[..], next.info().reused), (&b"/next"[..], true));
        }
    });
}

#[test]
fn a_streamed_refusal_says_at_its_head_that_the_upload_was_cut() {
    scenario(|| {
        let server = Server::start(|mut peer| {
            peer.head()?;
            peer.send(response(413, &[], "too large"))?;
            peer.stall()
        });
        let (client, (_sender, endless)) = (audited(), Upload::channel(None));
        let answer = client.put(server.url("/")).body(endless).send_streaming().wait().unwrap();
        assert!(answer.info().upload_cut);
    });
}

#[test]
fn dropping_an_early_success_does_not_cut_the_upload() {
    scenario(|| {
        for size in [0, 2, 2 << 20] {
            let (dropped, [server, _]) = (Gate::new(), narrow());
            let server = server.start({
                let dropped = dropped.clone();
                move |mut peer| {
                    let mut request = peer.head()?;
                    peer.send(response(200, &[], vec![b'x'; size]))?;
                    peer.wait_for(&dropped)?;
                    peer.read_body(&mut request)
                }
            });
            let client = audited();
            drop(client.put(server.url("/")).body(large_body()).send_streaming().wait().unwrap());
            dropped.open();
            eventually(|| server.requests()[0].body == large_body());
        }
    });
}

#[test]
fn an_interim_response_does_not_end_the_upload() {
    scenario(|| {
        let server = Server::start(|mut peer| {
            let mut request = peer.head()?;
            peer.interim(102)?;
            peer.read_body(&mut request)?;
            peer.ok(request.body.len().to_string())
        });
        let client = audited();
        let length = text(client.post(server.url("/")).body(large_body()).send());
        assert_eq!(length, large_body().len().to_string());
    });
}

#[test]
fn a_reset_without_an_answer_fails_the_upload() {
    scenario(|| {
        for server in narrow() {
            let (server, client) =
                (server.start(|mut peer| peer.head().and_then(|_| peer.reset())), audited());
            let error = client.post(server.url("/")).body(large_body()).fail();
            assert_eq!(
                verdict(&error),
                (ErrorKind::ConnectionClosed, Phase::Write, Delivery::MaybeSent)
            );
            assert_eq!(server.accepts(), 1);
        }
    });
}

/// The caller feeds the upload first and reads afterwards, so a sender that waited would hang it.
#[test]
fn a_refusal_releases_the_sender_while_its_body_is_still_coming() {
    let server = Server::start(|mut peer| {
        peer.head()?;
        peer.send(in_pieces(400, &[], [""; 0]).unfinished())?;
        peer.stall()
    });
    let (mut sender, upload) = Upload::channel(None);
    let pending = client().post(server.url("/")).body(upload).send_streaming();
    let piece = noise(64 * KIB);
    block_on(async { while sender.send(piece.clone()).await.is_ok() {} });
    assert_eq!(block_on(pending).unwrap().status(), 400);
}

#[test]
fn a_success_that_comes_early_does_not_cut_the_upload() {
    let whole = Gate::new();
    let tell = whole.clone();
    let server = Server::start(move |mut peer| {
        let mut request = peer.head()?;
        peer.send(response(202, &[], ""))?;
        peer.read_body(&mut request)?;
        tell.open();
        peer.stall()
    });
    assert_eq!(client().put(server.url("/")).body(noise(6 * MIB)).fetch().status(), 202);
    whole.wait();
    assert_same(&last_request(&server).body, &noise(6 * MIB));
}

mod http1 {
    use super::*;

    #[test]
    fn an_early_refusal_ends_the_upload_and_its_connection() {
        scenario(|| {
            for server in narrow() {
                let server = server.start(|mut peer| {
                    if peer.index() > 0 {
                        return echo_target(peer);
                    }
                    peer.head()?;
                    peer.send(response(413, &[], "too large"))?;
                    peer.stall()
                });
                let client = audited();
                let answer = client.post(server.url("/")).body(large_body()).fetch();
                assert_eq!(
                    (answer.status().as_u16(), &answer.body()[..]),
                    (413, &b"too large"[..])
                );
                assert_eq!(text(client.get(server.url("/next")).send()), "/next");
                assert_eq!(server.accepts(), 2);
            }
        });
    }

    fn answering_and_reading_no_more(fields: &'static [(&str, &str)]) -> Server {
        let [server, _] = narrow();
        server.start(move |mut peer| {
            peer.head()?;
            peer.send(response(200, fields, "enough"))?;
            peer.stall()
        })
    }

    #[test]
    fn an_early_success_that_announces_a_close_is_delivered_and_says_that_the_upload_was_cut() {
        scenario(|| {
            let (server, client) =
                (answering_and_reading_no_more(&[("Connection", "close")]), audited());
            let answer = client.post(server.url("/")).body(large_body()).fetch();
            assert_eq!((&answer.body()[..], answer.info().upload_cut), (&b"enough"[..], true));
            assert_eq!(client.stats().available, 0, "the connection holds half a request");
        });
    }

    #[test]
    fn an_early_success_is_none_if_the_server_neither_reads_on_nor_closes() {
        scenario(|| {
            let (server, client) = (answering_and_reading_no_more(&[]), audited());
            let request = client.post(server.url("/")).body(large_body()).read_timeout(ms(700));
            let error = request.fail();
            assert_eq!(
                (error.kind(), error.delivery()),
                (ErrorKind::ReadTimeout, Delivery::ResponseBegun)
            );
        });
    }

    #[test]
    fn after_an_early_success_a_source_may_pause() {
        scenario(|| {
            let server = Server::start(|mut peer| {
                let mut request = peer.head()?;
                peer.send(response(200, &[("Connection", "close")], ""))?;
                peer.read_body(&mut request)
            });
            let (client, (mut sender, upload)) =
                (Audited::new(builder().io_threads(1)), Upload::channel(Some(10)));
            let pending = client.put(server.url("/")).body(upload).send();
            sender.send_blocking("first").unwrap();
            // Longer than such a server may take no byte.
            wait_for_timer(&client, ms(1300));
            sender.send_blocking("later").unwrap();
            sender.finish();
            assert!(!success(pending).info().upload_cut);
            eventually(|| server.requests()[0].body == "firstlater");
        });
    }

    #[test]
    fn an_early_refusal_without_a_length_ends_although_the_server_reads_on_first() {
        scenario(|| {
            let [server, _] = narrow();
            let server = server.start(|mut peer| {
                let request = peer.head()?;
                peer.send("HTTP/1.1 413 Content Too Large\r\n\r\ntoo large")?;
                _ = peer.copy_body(&request, &mut io::sink());
                peer.close()
            });
            let (client, (_sender, endless)) = (audited(), Upload::channel(None));
            let answer = client.put(server.url("/")).body(endless).fetch();
            assert_eq!((answer.status().as_u16(), &answer.body()[..]), (413, &b"too large"[..]));
        });
    }

    #[test]
    fn a_server_may_answer_the_body_as_it_reads_it() {
        scenario(|| {
            for server in narrow() {
                let server = server.start(|mut peer| {
                    let mut left: usize =
                        peer.head()?.header("content-length").unwrap().parse().unwrap();
                    peer.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {left}\r\n\r\n"))?;
                    let mut block = vec![0; 32 << 10];
                    while let count @ 1.. = Read::read(&mut peer, &mut block[..left.min(32 << 10)])?
                    {
                        peer.send(&block[..count])?;
                        left -= count;
                    }
                    Ok(())
                });
                let client = audited();
                let answer = client.post(server.url("/")).body(large_body()).fetch();
                assert!(*answer.body() == large_body(), "the body changed on its way");
            }
        });
    }

    #[test]
    fn a_refusal_during_an_endless_upload_is_the_response() {
        for then_closes in [false, true] {
            let server = Server::start(move |mut peer| {
                peer.head()?;
                peer.read_exact(&mut [0; KIB])?;
                peer.send(response(413, &[], "too large"))?;
                if then_closes { Ok(()) } else { peer.stall() }
            });
            let (client, endless) = (client(), Upload::from_reader(io::repeat(0), None));
            assert_eq!(client.put(server.url("/")).body(endless).fetch().status(), 413);
            assert_eq!(settled(&client).available, 0);
        }
    }

    #[test]
    fn an_upload_and_its_response_can_take_turns() {
        let server = Server::start(|mut peer| {
            peer.head()?;
            peer.send(CHUNKED)?;
            // Chunks that are sent back as they came are a chunked response.
            let mut buffer = [0; KIB];
            while let length @ 1.. = peer.read(&mut buffer)? {
                peer.send(&buffer[..length])?;
            }
            Ok(())
        });
        let (client, (mut sender, upload)) = (client(), Upload::channel(None));
        let mut body = client.post(server.url("/")).body(upload).stream();
        for turn in ["a", "b", "c"] {
            block_on(sender.send(turn)).unwrap();
            assert_eq!(block_on(body.chunk()).unwrap().unwrap(), turn);
        }
        sender.finish();
        assert_eq!(block_on(body.chunk()).unwrap(), None);
        assert_eq!(settled(&client).available, 1);
    }
}
