//! A transport with no, one and two layers of TLS, against a rustls server on loopback.

#[path = "../kit/mod.rs"]
mod kit;
mod link;
mod server;

use std::io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
use std::net::Shutdown;
use std::sync::Arc;

use crate::link::Link;
use crate::server::ClientCertificate::{NotAsked, Required};
use crate::server::configs;

const OUTER: usize = 0;
const INNER: usize = 1;

#[test]
fn large_transfers_cross_both_ways_under_back_pressure() {
    let (upload, download) = (noise(1, 16 << 20), noise(2, 16 << 20));
    for layers in 0..=2 {
        let mut link = Link::new(layers);
        link.client.borrow_mut().is_paused = true;
        link.server.is_paused = true;
        link.send(&upload);
        link.server.send(&download);
        for _ in 0..100 {
            link.step();
        }
        // The transport has taken little more than the kernel's buffers hold.
        assert!(!link.with(|transport| transport.is_writable()));
        assert!(link.client.borrow().unsent.len() > upload.len() / 2);
        assert!(!link.server.unsent.is_empty());

        link.client.borrow_mut().is_paused = false;
        link.server.is_paused = false;
        link.wake();
        link.until(|client, _| client.received.len() >= download.len());
        link.until(|_, server| server.received.len() >= upload.len());
        assert!(link.client.borrow().received == download, "{layers} layers");
        assert!(link.server.received == upload, "{layers} layers");
    }
}

/// A size of one cuts the handshake, the data and the alert at every offset.
#[test]
fn records_of_either_layer_may_be_cut_anywhere() {
    for (write_size, record_size, length) in
        [(1, usize::MAX, 300), (usize::MAX, 1, 300), (7, 13, 300), (1_001, 9_999, 100_000)]
    {
        let mut link = Link::new(0);
        link.server.write_size = write_size;
        link.server.record_size = record_size;
        link.add_layer();
        link.add_layer();
        let data = noise(3, length);
        link.server.send(&data);
        link.server.send_close_notify(INNER);
        assert!(link.read_to_end() == (data, Ok(())), "cuts at {write_size} and {record_size}");
    }
}

#[test]
fn only_the_innermost_close_notify_ends_the_stream_cleanly() {
    let cases: [(usize, &[usize], bool, _); 10] = [
        // The layers, those that get a `close_notify`, whether a FIN follows, and the outcome.
        (0, &[], true, Ok(())),
        (1, &[OUTER], false, Ok(())),
        (1, &[OUTER], true, Ok(())),
        (1, &[], true, Err(UnexpectedEof)),
        (2, &[INNER], false, Ok(())),
        (2, &[INNER], true, Ok(())),
        (2, &[INNER, OUTER], true, Ok(())),
        (2, &[OUTER], false, Err(UnexpectedEof)),
        (2, &[OUTER], true, Err(UnexpectedEof)),
        (2, &[], true, Err(UnexpectedEof)),
    ];
    for (layers, closed, has_fin, end) in cases {
        for is_read_with_the_data in [true, false] {
            let mut link = Link::new(layers);
            link.server.send(b"last words");
            if !is_read_with_the_data {
                link.until(|client, _| client.received == b"last words");
            }
            for &layer in closed {
                link.server.send_close_notify(layer);
            }
            while !link.server.unsent.is_empty() {
                link.server.step();
            }
            if has_fin {
                link.server.socket.shutdown(Shutdown::Write).unwrap();
            }
            let case = (layers, closed, has_fin, is_read_with_the_data);
            assert_eq!(link.read_to_end(), (b"last words".to_vec(), end), "{case:?}");
            assert!(link.with(|transport| transport.is_ending()), "{case:?}");
        }
    }
}

#[test]
fn a_bad_record_in_either_layer_fails_the_read_after_the_data_before_it() {
    let record = [&[23, 3, 3, 0, 32][..], &[0; 32]].concat();
    for layer in [OUTER, INNER] {
        let mut link = Link::new(2);
        link.server.send(b"intact");
        link.server.send_inside(layer, &record);
        link.server.send(b"never seen");
        assert_eq!(link.read_to_end(), (b"intact".to_vec(), Err(InvalidData)), "layer {layer}");
    }
}

#[test]
fn the_end_of_the_outer_layer_fails_an_inner_handshake() {
    let mut link = Link::new(1);
    link.server.is_paused = true;
    link.begin_layer("inner.test", configs("inner.test", NotAsked), &[]);
    link.server.send_close_notify(OUTER);
    assert_eq!(link.read_to_end(), (Vec::new(), Err(UnexpectedEof)));
}

#[test]
fn closing_sends_close_notify_on_each_layer_from_the_inside_out() {
    for (layers, closed) in [(1, &[OUTER][..]), (2, &[INNER, OUTER])] {
        let mut link = Link::new(layers);
        link.server.send(b"ping");
        link.until(|client, _| client.received == b"ping");
        link.close();
        link.until(|_, server| server.has_seen_fin);
        assert_eq!(link.server.closed, closed);
    }
}

#[test]
fn end_writing_sends_a_bare_fin_and_leaves_reading_open() {
    for layers in 0..=2 {
        let mut link = Link::new(layers);
        link.with(|transport| transport.end_writing());
        link.until(|_, server| server.has_seen_fin);
        assert_eq!(link.server.closed, []);
        link.server.send(b"answer");
        link.until(|client, _| client.received == b"answer");
    }
}

#[test]
fn new_keys_on_either_layer_lose_nothing() {
    let mut link = Link::new(2);
    for (round, layer) in [OUTER, INNER, OUTER].into_iter().enumerate() {
        link.server.layers[layer].refresh_traffic_keys().unwrap();
        link.server.send(b"a");
        link.until(|client, _| client.received.len() > round);
        link.send(b"b");
        link.until(|_, server| server.received.len() > round);
    }
    assert_eq!(link.client.borrow().received, b"aaa");
    assert_eq!(link.server.received, b"bbb");
}

#[test]
fn the_chosen_protocol_is_the_innermost_layers() {
    let chosen = |link: &mut Link| link.with(|transport| transport.alpn_protocol().map(Vec::from));
    for inner in [Some(b"h2".to_vec()), None] {
        let mut link = Link::new(0);
        assert_eq!(chosen(&mut link), None);
        for (host, protocol) in [("outer.test", Some(b"http/1.1".to_vec())), ("inner.test", inner)]
        {
            let (client, mut server) = configs(host, NotAsked);
            server.alpn_protocols.extend(protocol.clone());
            link.begin_layer(host, (client, server), &["h2", "http/1.1"]);
            assert_eq!(chosen(&mut link), None);
            link.finish_handshake();
            assert_eq!(chosen(&mut link), protocol);
        }
    }
}

#[test]
fn the_inner_layer_checks_its_own_certificate() {
    let mut link = Link::new(1);
    link.begin_layer("inner.test", configs("outer.test", NotAsked), &[]);
    assert_eq!(link.read_to_end(), (Vec::new(), Err(InvalidData)));
    let error = link.client.borrow_mut().end.take().unwrap().unwrap_err();
    assert!(matches!(error.downcast(), Ok(rustls::Error::InvalidCertificate(_))));
}

#[test]
fn a_refused_client_certificate_is_noticed_on_the_innermost_layer() {
    for layers_outside in [0, 1] {
        let mut link = Link::new(layers_outside);
        assert!(!link.with(|transport| transport.awaits_verdict()));
        link.begin_layer("inner.test", configs("inner.test", Required), &[]);
        assert_eq!(link.read_to_end(), (Vec::new(), Err(InvalidData)));
        assert!(link.with(|transport| transport.is_refused()));
    }
}

#[test]
fn a_layer_inside_a_handshake_or_a_third_is_refused_and_harms_nothing() {
    let try_another = |link: &mut Link| {
        let config = Arc::new(configs("extra.test", NotAsked).0);
        let result = link.with(|transport| transport.start_tls(config, "extra.test", Vec::new()));
        result.map_err(|error| error.kind())
    };
    let mut link = Link::new(0);
    link.begin_layer("outer.test", configs("outer.test", NotAsked), &[]);
    assert_eq!(try_another(&mut link), Err(InvalidInput));
    link.finish_handshake();
    link.add_layer();
    assert_eq!(try_another(&mut link), Err(InvalidInput));
    link.send(b"still there");
    link.until(|_, server| server.received == b"still there");
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
