//! An object that is stored compressed, and is sent so whatever the request accepts.

use std::sync::mpsc;
use std::sync::mpsc::Sender;

use moorline::{Consumer, Error, Finished, Flow, Handle, ResponseExt, ResponseHead, Trailers};
use moorline_tests::{Fetch, KIB, Launch, PATIENCE, Server, block_on, builder, client, response};

use super::codings::{CODINGS, Coding};
use super::{TEXT, in_chunks, serving};

const OF_THE_CODED_BYTES: [(&str, &str); 8] = [
    ("Accept-Ranges", "bytes"),
    ("Content-Digest", "sha-256=:AA==:"),
    ("Repr-Digest", "sha-256=:AA==:"),
    ("Content-MD5", "AA=="),
    ("x-amz-checksum-crc32", "AA=="),
    ("X-Amz-Checksum-Sha512", "AA=="),
    ("X-Checksum-Sha1", "00"),
    ("X-Goog-Hash", "crc32c=AA=="),
];

fn store(etag: &'static str) -> Server {
    let Coding { name, compress, .. } = CODINGS[0];
    let own = [("Content-Encoding", name), ("ETag", etag), ("Content-Type", "text/plain")];
    let fields = [&own[..], &OF_THE_CODED_BYTES].concat();
    Server::replying(move |_| response(200, &fields, compress(TEXT)))
}

#[test]
fn a_decoded_response_offers_nothing_to_resume_or_verify_it_with() {
    for etag in ["\"v1\"", "W/\"v1\""] {
        let (server, client) = (store(etag), client());
        let get = || client.get(server.url("/"));
        let streamed = block_on(get().send_streaming()).unwrap();
        for response in [get().fetch().map(drop), streamed.map(drop)] {
            assert!(response.info().decompressed);
            assert_eq!(Vec::from_iter(response.headers().keys()), ["content-type", "etag"]);
            assert_eq!(response.headers()["etag"], "W/\"v1\"");
        }
    }
}

#[test]
fn a_consumer_sees_the_same_head() {
    struct Look(Sender<(bool, usize, Vec<u8>)>);

    impl Consumer for Look {
        fn head(&mut self, head: &ResponseHead<'_>, _: &Handle) -> Flow {
            let etag = head.header("etag").unwrap().to_vec();
            self.0.send((head.is_decompressed(), head.headers().count(), etag)).unwrap();
            Flow::Continue
        }

        fn data(&mut self, _: &[u8]) -> Flow {
            Flow::Continue
        }

        fn end(self, _: Result<Finished, Error>) {}
    }

    let (server, (sender, seen)) = (store("\"v1\""), mpsc::channel());
    client().get(server.url("/")).send_to(Look(sender)).unwrap();
    assert_eq!(seen.recv_timeout(PATIENCE).unwrap(), (true, 2, b"W/\"v1\"".to_vec()));
}

#[test]
fn a_response_that_is_left_as_it_came_keeps_every_header() {
    let server = store("\"v1\"");
    let response = client().get(server.url("/")).header("Accept-Encoding", "identity").fetch();
    assert!(!response.info().decompressed);
    for (name, value) in OF_THE_CODED_BYTES.into_iter().chain([("ETag", "\"v1\"")]) {
        assert_eq!(response.headers()[name], value);
    }
}

#[test]
fn a_digest_of_the_coded_bytes_leaves_the_trailers_too() {
    let Coding { name, compress, .. } = CODINGS[0];
    let trailers = [("Content-Digest", "sha-256=:AA==:"), ("ETag", "\"v1\""), ("X-Rows", "1")];
    let wire = in_chunks(name, &compress(TEXT), KIB).trailers(&trailers);
    let server = Server::replying(move |_| wire.clone());
    for (decompress, count) in [(true, 1), (false, 3)] {
        let response = client().get(server.url("/")).decompress(decompress).fetch();
        let Trailers(trailers) = response.extensions().get().unwrap();
        assert_eq!((trailers.len(), &trailers["x-rows"]), (count, &"1".parse().unwrap()));
    }
}

#[test]
fn a_coding_is_undone_only_if_the_callers_own_header_accepts_it() {
    for Coding { name, compress, .. } in CODINGS {
        let (server, plain) = (serving(name, compress(TEXT)), client());
        for (accept, is_decoded) in [
            ("identity", false),
            ("", false),
            ("compress, other", false),
            ("IT;q=0", false),
            ("identity, IT ; Q=0.000", false),
            ("*;q=0", false),
            ("*, IT;q=0.0", false),
            ("IT", true),
            ("other;q=0, IT;q=0.001", true),
            ("*", true),
            ("*;q=0, IT", true),
        ] {
            let accept = accept.replace("IT", &name.to_uppercase());
            let by_default = builder().default_header("Accept-Encoding", &accept).launch();
            let own = plain.get(server.url("/")).header("Accept-Encoding", &accept);
            for response in [own.fetch(), by_default.get(server.url("/")).fetch()] {
                let expected = if is_decoded { TEXT.to_vec() } else { compress(TEXT) };
                assert_eq!(response.body(), &expected, "{accept}");
                assert_eq!(response.headers().contains_key("content-encoding"), !is_decoded);
            }
        }
    }
}

#[test]
fn a_requests_own_header_outranks_the_default_and_may_have_several_lines() {
    let Coding { name, compress, .. } = CODINGS[0];
    let server = serving(name, compress(TEXT));
    let client = builder().default_header("Accept-Encoding", "identity").launch();
    let request = client.get(server.url("/")).header("Accept-Encoding", name);
    assert_eq!(request.header("Accept-Encoding", "other").fetch().body(), TEXT);
}
