//! What a failed handshake says.

use std::io::Read;

use moorline_tests::{Authority, Peer, Protocol, client, response};
use rcgen::{GeneralSubtree, NameConstraints};

use super::*;

/// The outcome of a handshake with a server that reads the client's hello, and then does `answer`.
fn answered_by(
    answer: impl Fn(Peer) -> std::io::Result<()> + Send + Sync + 'static,
) -> Result<String, Error> {
    let server = Server::start(move |mut peer| {
        let mut header = [0; 5];
        peer.read_exact(&mut header)?;
        peer.read_exact(&mut vec![0; u16::from_be_bytes([header[3], header[4]]).into()])?;
        answer(peer)
    });
    visit(trusting(Authority::new().pem()), "localhost", &server)
}

fn answered_with(bytes: impl Into<Vec<u8>>) -> Result<String, Error> {
    let bytes = bytes.into();
    answered_by(move |mut peer| peer.send(&bytes).and_then(|()| peer.wait_for_close()))
}

fn alert(code: u8) -> Result<String, Error> {
    answered_with([21, 3, 3, 0, 2, 2, code])
}

#[test]
fn every_alert_is_told_in_plain_words() {
    for code in (1..=121).chain([255]) {
        let setting = match code {
            41..=46 | 48 | 116 => IDENTITY,
            120 => Some(Protocol::under_test().setting()),
            _ => None,
        };
        assert_refused(alert(code), &format!("(TLS alert {code})"), setting);
    }
    assert_refused(alert(70), "no TLS version in common", None);
    assert_refused(alert(112), "no certificate for this host name", None);
    assert_refused(alert(116), "demands a client certificate", IDENTITY);
}

#[test]
fn a_port_that_speaks_no_tls_or_an_old_one_is_named() {
    assert_refused(answered_with(response(400, &[], "").http1()), "use `http://`", None);
    assert_refused(answered_with("SSH-2.0-Server\r\n"), "is not TLS", None);

    let tls_1_0_hello = [&[22, 3, 1, 0, 42, 2, 0, 0, 38, 3, 1][..], &[7; 32], &[0, 0, 0x2f, 0]];
    assert_refused(answered_with(tls_1_0_hello.concat()), "no TLS version in common", None);
    assert_refused(answered_with([23, 3, 3, 0, 1, 0]), "breaks the rules of TLS", None);
}

#[test]
fn a_tls_port_behind_an_http_url_is_named() {
    let server = showing(&Authority::new().server());
    let client = client();
    let outcome = block_on(client.get(format!("http://{}/", server.address())).send());
    assert_refused(outcome, "`https://`", Protocol::either(None, Some("http2_prior_knowledge")));
}

#[test]
fn a_server_that_hangs_up_on_the_hello_is_named() {
    for end in [Peer::cut, Peer::reset] {
        assert_refused(answered_by(end), "not plain HTTP", None);
    }
}

#[test]
fn each_fault_of_a_certificate_is_told_in_plain_words() {
    let root = Authority::with(|params| {
        let excluded_subtrees = vec![GeneralSubtree::DnsName("barred.test".into())];
        params.name_constraints =
            Some(NameConstraints { permitted_subtrees: Vec::new(), excluded_subtrees });
    });
    let many = ["a", "b", "c", "d", "e", "f", "g"];
    let malformed = Identity { certificate_pem: block("CERTIFICATE", [0x30, 0]), ..root.server() };
    for (shown, words, setting) in [
        (Authority::new().server(), "not signed by a trusted authority", ROOTS),
        (root.intermediate().server(), "send its whole chain", ROOTS),
        (root.expired(), "expired at 2001-01-01T00:00:00Z", None),
        (root.misnamed(), "is for \"elsewhere.test\", not for the host localhost", None),
        (root.server_named(&many), "\"e\" and 2 more", None),
        (root.server_called("elsewhere.test"), "lists no host", None),
        (root.client("localhost"), "not meant for a server", None),
        (root.server_named(&["localhost", "barred.test"]), "may not sign", None),
        (malformed, "malformed", None),
    ] {
        assert_refused(visit(trusting(root.pem()), "localhost", &showing(&shown)), words, setting);
    }
}

#[test]
fn a_name_in_a_certificate_stays_text() {
    let name = format!("a\r\n\x1b[2J\"{}", "x".repeat(5000));
    let own = Authority::with(|params| set_common_name(params, &name));
    for shown in [own.identity(), own.server_named(&[&name])] {
        let outcome = visit(trusting(own.pem()), "localhost", &showing(&shown));
        assert!(outcome.as_ref().is_err_and(|error| error.to_string().len() < 600));
        assert_refused(outcome, r#"is for "a\r\n\u{1b}[2J\"xxx"#, None);
    }
}
