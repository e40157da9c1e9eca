//! OpenSSL's `TRUSTED CERTIFICATE` blocks, and the file in `SSL_CERT_FILE`.

use std::env;

use moorline_tests::{Authority, Scratch, child};

use super::*;

const SERVERS: &[u8] = b"\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01";
const EMAIL: &[u8] = b"\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x04";
const ANY: &[u8] = b"\x06\x04\x55\x1d\x25\x00";

fn with_settings(identity: &Identity, trusted: &[u8], rejected: &[u8]) -> String {
    let field = |tag, value: &[u8]| match value {
        [] => Vec::new(),
        _ => [&[tag, value.len() as u8], value].concat(),
    };
    let settings = field(0x30, &[field(0x30, trusted), field(0xa0, rejected)].concat());
    block("TRUSTED CERTIFICATE", [&identity.certificate(), &settings[..]].concat())
}

#[test]
fn a_block_is_trusted_unless_its_settings_rule_out_servers() {
    let (authority, other) = (Authority::new(), Authority::new());
    let server = showing(&authority.server());
    for (trusted, rejected, is_trusted) in [
        (&[][..], &[][..], true),
        (SERVERS, &[], true),
        (ANY, &[], true),
        (&[EMAIL, SERVERS].concat(), &[], true),
        (&[], EMAIL, true),
        (EMAIL, &[], false),
        (&[], SERVERS, false),
        (&[], ANY, false),
        (SERVERS, SERVERS, false),
    ] {
        let bundle = other.pem() + &with_settings(&authority.identity(), trusted, rejected);
        match visit(trusting(bundle), "localhost", &server) {
            outcome if is_trusted => _ = outcome.unwrap(),
            outcome => assert_refused(outcome, "rule out servers", None),
        }
    }
}

#[test]
fn a_rejection_holds_for_any_link_of_a_chain_even_if_it_is_also_added() {
    let root = Authority::new();
    let intermediate = root.intermediate();
    let leaf = intermediate.server().followed_by(&intermediate);
    let server = showing(&leaf);
    visit(trusting(root.pem()), "localhost", &server).unwrap();
    for link in [root.identity(), intermediate.identity(), leaf] {
        let plain = block("CERTIFICATE", link.certificate().to_vec());
        let tls = trusting(root.pem() + &plain).add_roots_pem(with_settings(&link, &[], SERVERS));
        assert_refused(visit(tls, "localhost", &server), "rule out servers", None);
    }
}

#[test]
fn rejected_roots_alone_are_a_mistake() {
    let rejected = with_settings(&Authority::new().identity(), &[], SERVERS);
    assert_refused(trusting(rejected).build(), "rule out servers", ROOTS);
}

#[test]
fn ssl_cert_file_is_read_like_added_roots() {
    if child::is_current() {
        for port in env::var("PORTS").unwrap().split(' ') {
            visit_port(TlsConfig::builder(), "localhost", port.parse().unwrap()).expect(port);
        }
        return;
    }
    let own = Authority::with(|params| set_common_name(params, "localhost"));
    let (with_trust, in_directory) = (Authority::new(), Authority::new());
    let servers =
        [own.identity(), with_trust.server(), in_directory.server()].map(|it| showing(&it));
    let ports = servers.each_ref().map(|server| server.port().to_string()).join(" ");

    let (home, directory) = (Scratch::new(), Scratch::new());
    let cut = &own.pem()[..100];
    let trusted = with_settings(&with_trust.identity(), SERVERS, &[]);
    let file = home.write("roots.pem", format!("\u{feff}{}{cut}\n{trusted}", own.pem()));
    directory.write("root.pem", in_directory.pem());
    child::rerun(&[
        ("SSL_CERT_FILE", file.to_str().unwrap()),
        ("SSL_CERT_DIR", directory.path().to_str().unwrap()),
        ("PORTS", &ports),
    ]);
}

#[test]
fn what_is_wrong_with_ssl_cert_file_is_in_the_error() {
    if child::is_current() {
        return assert_refused(TlsConfig::builder().build(), "SSL_CERT_FILE: it is a cert", ROOTS);
    }
    let home = Scratch::new();
    let file = home.write("root.cer", Authority::new().identity().certificate());
    child::rerun(&[("SSL_CERT_FILE", file.to_str().unwrap()), ("SSL_CERT_DIR", "")]);
}
