//! The `gzip`, `brotli` and `zstd` features. What holds for every coding is here.

use bytes::Bytes;
use http::Response;
use moorline::{Error, ErrorKind, Trailers};
use moorline_tests::{
    Fetch, KIB, MIB, Reply, Server, assert_same, client, echo, in_pieces, last_request, ms, noise,
    read_all, response, settled,
};

use self::codings::{CODINGS, Coding};

mod codings;
#[cfg(feature = "gzip")]
mod gzip;
mod layers;
mod sharing;
mod stored;

const TEXT: &[u8] = b"a body, a body, a body that repeats itself a little, a little";

fn serving(coding: &'static str, body: Vec<u8>) -> Server {
    Server::replying(move |_| response(200, &[("Content-Encoding", coding)], &body))
}

fn decoded(coding: &'static str, body: Vec<u8>) -> Result<Response<Bytes>, Error> {
    let server = serving(coding, body);
    client().get(server.url("/")).try_fetch()
}

/// `body` in pieces of `size`.
fn in_chunks(coding: &str, body: &[u8], size: usize) -> Reply {
    in_pieces(200, &[("Content-Encoding", coding)], body.chunks(size))
}

#[test]
fn what_is_offered_is_what_can_be_undone() {
    let server = echo();
    client().get(server.url("/")).fetch();
    let request = last_request(&server);
    let offered = Vec::from_iter(request.header("accept-encoding").unwrap().split(", "));
    assert!(CODINGS.iter().all(|coding| offered.contains(&coding.name)), "{offered:?}");
}

#[test]
fn a_body_of_any_size_is_decoded_and_loses_the_headers_of_its_coding() {
    // The reactor decodes 64 KiB at a time.
    let repeated =
        [0, 1, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, MIB].map(|length| vec![b'x'; length]);
    for content in repeated.into_iter().chain([noise(300 * KIB).to_vec()]) {
        for Coding { name, compress, .. } in CODINGS {
            let response = decoded(name, compress(&content)).expect(name);
            assert_same(response.body(), &content);
            assert!(response.headers().is_empty(), "{:?}", response.headers());
        }
    }
}

#[test]
fn a_body_is_decoded_one_byte_at_a_time_and_keeps_its_trailers() {
    for Coding { name, compress, .. } in CODINGS {
        let wire = in_chunks(name, &compress(TEXT), 1).trailers(&[("X-Sum", "1")]);
        let server = Server::replying(move |_| wire.clone());
        let response = client().get(server.url("/")).fetch();
        assert_eq!(response.body(), TEXT, "{name}");
        assert_eq!(response.extensions().get::<Trailers>().unwrap().0["x-sum"], "1");
    }
}

#[test]
fn a_body_that_is_cut_anywhere_is_an_error_although_its_framing_is_whole() {
    let client = client();
    for Coding { name, compress, .. } in CODINGS {
        let body = compress(TEXT);
        let length = body.len();
        let server = Server::replying(move |request| {
            let cut = request.target[1..].parse().unwrap();
            response(200, &[("Content-Encoding", name)], &body[..cut])
        });
        for cut in 1..length {
            let error = client.get(server.url(&format!("/{cut}"))).fail();
            assert_eq!(error.kind(), ErrorKind::Decode, "{name} cut at {cut}");
        }
    }
}

#[test]
fn a_damaged_or_mislabelled_body_is_an_error() {
    for Coding { name, compress, has_checksum, .. } in CODINGS {
        let mut flipped = compress(&noise(KIB));
        flipped[KIB / 2] ^= 1;
        let with_junk = [&compress(TEXT)[..], b"<!-- cached -->"].concat();
        let plain = b"<html>this was never compressed</html>".to_vec();
        for body in [with_junk, plain].into_iter().chain(has_checksum.then_some(flipped)) {
            assert_eq!(decoded(name, body).expect_err(name).kind(), ErrorKind::Decode);
        }
    }
}

#[test]
fn members_that_follow_each_other_are_one_body() {
    for Coding { name, compress, .. } in CODINGS.iter().filter(|coding| coding.has_members) {
        let body = [&b"one, "[..], b"", b"two"].map(compress).concat();
        assert_eq!(decoded(name, body.clone()).unwrap().body(), "one, two");
        let cut = body[..body.len() - 1].to_vec();
        assert_eq!(decoded(name, cut).unwrap_err().kind(), ErrorKind::Decode);
    }
}

#[test]
fn the_size_limit_counts_decoded_bytes() {
    let client = client();
    for Coding { name, compress, .. } in CODINGS {
        let bomb = serving(name, compress(&vec![0; MIB]));
        let get = |limit: usize| client.get(bomb.url("/")).max_body_size(limit as u64);
        assert_eq!(get(MIB).fetch().body().len(), MIB);
        assert_eq!(get(MIB - 1).fail().kind(), ErrorKind::BodyTooLarge);

        let longer_on_the_wire = serving(name, compress(b"x"));
        assert_eq!(client.get(longer_on_the_wire.url("/")).max_body_size(1).fetch().body(), "x");
    }
}

#[test]
fn decoding_pauses_with_the_reader() {
    let content = vec![0; 2 * MIB];
    for Coding { name, compress, .. } in CODINGS {
        let (server, client) = (serving(name, compress(&content)), client());
        let mut body = client.get(server.url("/")).stream();
        assert_eq!(body.remaining(), None);
        let (bytes, end) = read_all(&mut body);
        end.unwrap();
        assert_same(&bytes, &content);

        let mut unread = client.get(server.url("/")).stall_timeout(ms(50)).stream();
        settled(&client);
        let (buffered, end) = read_all(&mut unread);
        assert_eq!(end.unwrap_err().kind(), ErrorKind::Stalled);
        assert!(buffered.len() <= MIB, "{name} decoded {} bytes for nobody", buffered.len());
    }
}

#[test]
fn decompression_can_be_turned_off() {
    let Coding { name, compress, .. } = CODINGS[0];
    let server = serving(name, compress(TEXT));
    let response = client().get(server.url("/")).decompress(false).fetch();
    assert_eq!(response.body(), &compress(TEXT));
    assert_eq!(response.headers()["content-encoding"], name);
    assert_eq!(last_request(&server).header("accept-encoding"), None);
}

#[test]
fn a_range_is_neither_asked_for_compressed_nor_decoded() {
    let name = CODINGS[0].name;
    let server = Server::replying(move |_| response(206, &[("Content-Encoding", name)], "part"));
    assert_eq!(client().get(server.url("/")).header("Range", "bytes=4-7").fetch().body(), "part");
    assert_eq!(last_request(&server).header("accept-encoding"), None);
}

#[cfg(feature = "zstd")]
#[test]
fn a_zstd_window_over_8_mib_is_refused() {
    for (window_log, is_allowed) in [(23, true), (24, false)] {
        let mut encoder = zstd::stream::read::Encoder::new(TEXT, 1).unwrap();
        encoder.window_log(window_log).unwrap();
        let error = decoded("zstd", codings::all(encoder)).err();
        assert_eq!(error.is_none(), is_allowed);
        assert!(error.is_none_or(|it| it.kind() == ErrorKind::Decode && it.to_string().contains("8 MiB")));
    }
}

mod http1 {
    use super::*;

    #[test]
    fn a_body_that_ends_with_the_connection_is_whole_only_if_its_coding_is() {
        for Coding { name, compress, .. } in CODINGS {
            for (missing, expected) in [(0, Ok(MIB)), (1, Err(ErrorKind::Decode))] {
                let body = compress(&vec![b'x'; MIB]);
                let server = Server::start(move |mut peer| {
                    peer.request()?;
                    peer.send(format!("HTTP/1.0 200 OK\r\nContent-Encoding: {name}\r\n\r\n"))?;
                    peer.send(&body[..body.len() - missing])
                });
                let result = client().get(server.url("/")).try_fetch();
                assert_eq!(
                    result.map(|it| it.body().len()).map_err(|it| it.kind()),
                    expected,
                    "{name}"
                );
            }
        }
    }

    #[test]
    fn no_bytes_at_all_are_an_empty_body() {
        let name = CODINGS[0].name;
        for (method, status, rest) in [
            ("GET", 200, "Content-Length: 0\r\n\r\n"),
            ("GET", 200, "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
            ("GET", 204, "\r\n"),
            ("GET", 304, "Content-Length: 20\r\n\r\n"),
            ("HEAD", 200, "Content-Length: 20\r\n\r\n"),
        ] {
            let wire = format!("HTTP/1.1 {status} Fine\r\nContent-Encoding: {name}\r\n{rest}");
            let (server, client) = (Server::replying(move |_| wire.clone()), client());
            assert_eq!(client.request(method.parse().unwrap(), server.url("/")).fetch().body(), "");
            assert_eq!(client.stats().available, 1);
        }
    }
}
