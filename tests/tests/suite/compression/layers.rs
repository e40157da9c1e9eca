//! A body that was compressed more than once.

use moorline::ErrorKind;
use moorline_tests::{Fetch, KIB, MIB, Server, assert_same, client, noise, response};

use super::TEXT;
use super::codings::{CODINGS, Coding};

fn layered(lines: &[String], body: &[u8]) -> Server {
    let fields = Vec::from_iter(lines.iter().map(|line| ("Content-Encoding", line.as_str())));
    let wire = response(200, &fields, body);
    Server::replying(move |_| wire.clone())
}

#[test]
fn any_two_codings_are_undone_in_order_from_one_line_or_two() {
    let (client, content) = (client(), noise(100 * KIB));
    for inner in CODINGS {
        for outer in CODINGS {
            let body = (outer.compress)(&(inner.compress)(&content));
            let lines = [inner.name, outer.name].map(str::to_owned);
            for server in [layered(&lines, &body), layered(&[lines.join(", ")], &body)] {
                let response = client.get(server.url("/")).fetch();
                assert_same(response.body(), &content);
                assert!(response.headers().is_empty());
            }
        }
    }
}

#[test]
fn a_long_body_passes_through_two_layers_whole() {
    let content = [&noise(1200 * KIB)[..], &vec![0; 2 * MIB]].concat();
    for Coding { name, compress, .. } in CODINGS {
        let server = layered(&[format!("{name}, {name}")], &compress(&compress(&content)));
        assert_same(client().get(server.url("/")).fetch().body(), &content);
    }
}

#[test]
fn a_cut_in_either_layer_or_a_missing_layer_is_an_error() {
    let cut = |body: Vec<u8>| body[..body.len() - 1].to_vec();
    for Coding { name, compress, .. } in CODINGS {
        let once = compress(TEXT);
        for body in [cut(compress(&once)), compress(&cut(once.clone())), once] {
            let server = layered(&[format!("{name}, {name}")], &body);
            assert_eq!(client().get(server.url("/")).fail().kind(), ErrorKind::Decode, "{name}");
        }
    }
}

#[test]
fn five_layers_are_undone_and_a_sixth_is_an_error() {
    let Coding { name, compress, .. } = CODINGS[0];
    let get = |count| {
        let body = (0..count).fold(TEXT.to_vec(), |body, _| compress(&body));
        client().get(layered(&vec![name.to_owned(); count], &body).url("/")).try_fetch()
    };
    assert_eq!(get(5).unwrap().body(), TEXT);
    let error = get(6).unwrap_err();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::Decode, Some("decompress")));
}

#[test]
fn with_one_unknown_layer_none_is_undone() {
    let Coding { name, compress, .. } = CODINGS[0];
    let server = layered(&[format!("other, {name}")], &compress(TEXT));
    let response = client().get(server.url("/")).fetch();
    assert_eq!(response.body(), &compress(TEXT));
    assert_eq!(response.headers()["content-encoding"], format!("other, {name}"));
}

#[cfg(feature = "gzip")]
#[test]
fn a_layer_cannot_expand_without_bound_into_one_that_yields_nothing() {
    use super::codings::gzip;

    let padded = [gzip(TEXT), vec![0; 2 * MIB]].concat();
    let server = layered(&["gzip, gzip".to_owned()], &gzip(&padded));
    assert_eq!(client().get(server.url("/")).fail().kind(), ErrorKind::Decode);
}
