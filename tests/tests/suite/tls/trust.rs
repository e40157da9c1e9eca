//! Whom the client trusts, and who it says it is.

use std::env;
use std::sync::Arc;

use moorline::tls::TlsConfig;
use moorline::{Client, Delivery, ErrorKind, Phase, Proxy, Retry};
use moorline_tests::{
    AUTHORITY, Audited, Authority, Fetch, Identity, Launch, Protocol, Scratch, Server, block_on,
    builder, builder_with_system_resolver, cause, child, client, echo, echo_target, https,
    last_request, ok, scenario, text, trusting, verdict,
};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig};

fn showing(identity: &Identity) -> Server {
    Server::builder().tls(identity.tls()).replying(|_| ok("secure"))
}

fn presenting(identity: &Identity) -> TlsConfig {
    trusting(&AUTHORITY).identity_pem(&identity.certificate_pem, &identity.key_pem).build().unwrap()
}

/// Answers with the client's certificate, if it showed one.
fn mirror() -> Server {
    let tls = AUTHORITY.server().tls_inviting_clients_of(&AUTHORITY);
    Server::builder().tls(tls).replying(|request| {
        ok(request.tls.as_ref().unwrap().client_certificate.as_deref().unwrap_or_default())
    })
}

#[test]
fn an_unknown_issuer_a_wrong_name_and_an_old_certificate_are_refused() {
    for (identity, setting) in [
        (Authority::new().server(), Some("add_roots_pem")),
        (AUTHORITY.misnamed(), None),
        (AUTHORITY.expired(), None),
    ] {
        let server = showing(&identity);
        let error = client().get(server.url("/")).fail();
        assert_eq!(
            (error.kind(), error.phase(), error.delivery(), error.setting()),
            (ErrorKind::Tls, Phase::Tls, Delivery::NotSent, setting)
        );
        assert!(server.requests().is_empty());
    }
}

#[test]
fn added_roots_extend_the_systems_or_replace_them() {
    if !child::is_current() {
        let (server, scratch) = (showing(&AUTHORITY.server()), Scratch::new());
        let roots = scratch.write("roots.pem", AUTHORITY.pem());
        let roots = [("SSL_CERT_FILE", roots.to_str().unwrap()), ("SSL_CERT_DIR", "")];
        return child::rerun(&[roots[0], roots[1], ("URL", &server.url("/"))]);
    }
    let (company, client) = (Authority::new(), client());
    let internal = showing(&company.server());
    let urls = [env::var("URL").unwrap(), internal.url("/")];
    for (tls, expected) in [
        (TlsConfig::builder(), [true, false]),
        (TlsConfig::builder().add_roots_pem(company.pem()), [true, true]),
        (trusting(&company), [false, true]),
    ] {
        let tls = tls.build().unwrap();
        let is_trusted = |url| client.get(url).tls(tls.clone()).try_fetch().is_ok();
        assert_eq!(urls.each_ref().map(is_trusted), expected);
    }
}

#[test]
fn a_root_can_be_given_as_der() {
    let der = CertificateDer::from_pem_slice(AUTHORITY.pem().as_bytes()).unwrap();
    let tls = TlsConfig::builder().system_roots(false).add_root_der(der.to_vec()).build().unwrap();
    let server = showing(&AUTHORITY.server());
    assert_eq!(client().get(server.url("/")).tls(tls).fetch().body(), "secure");
}

#[test]
fn trusting_nobody_is_a_mistake() {
    let error = TlsConfig::builder().system_roots(false).build().unwrap_err();
    assert_eq!(error.setting(), Some("add_roots_pem"));
}

#[test]
fn a_name_with_a_final_dot_matches_its_certificate() {
    let server = showing(&AUTHORITY.server_named(&["origin.test"]));
    let client = builder().resolve("origin.test.", [server.address().ip()]).launch();
    client.get(server.url_at("origin.test.", "/")).fetch();
    assert_eq!(last_request(&server).tls.unwrap().server_name.unwrap(), "origin.test");
}

#[test]
fn a_server_that_demands_a_certificate_gets_it_or_the_error_says_so() {
    let tls = AUTHORITY.server().tls_requiring_clients_of(&AUTHORITY);
    let server = Server::builder().tls(tls).start(|peer| peer.serve(|_| ok("welcome")));
    let known = builder().tls(presenting(&AUTHORITY.client("known"))).launch();
    assert_eq!(known.get(server.url("/")).fetch().body(), "welcome");

    // In TLS 1.3 the refusal comes after the client's part of the handshake, so it races the request.
    let stranger = presenting(&Authority::new().client("stranger"));
    for _ in 0..10 {
        let error = client().get(server.url("/")).fail();
        assert_eq!(
            (error.kind(), error.setting()),
            (ErrorKind::Tls, Some("identity_pem")),
            "{error}"
        );
        assert_eq!(known.get(server.url("/")).tls(stranger.clone()).fail().kind(), ErrorKind::Tls);
    }
}

#[test]
fn identities_never_share_a_connection_or_a_session() {
    let server = mirror();
    let identities = ["one", "other"].map(|name| AUTHORITY.client(name));
    let mut callers = Vec::from_iter(
        identities.iter().map(|it| (Some(presenting(it)), it.certificate().to_vec())),
    );
    callers.push((None, Vec::new()));

    // With room for one connection they take turns at the same slot, and resume their sessions.
    for max_total in [1, 8] {
        let client = builder().max_total(max_total).launch();
        let sent = Vec::from_iter(callers.iter().cycle().take(24).map(|(tls, certificate)| {
            let request =
                tls.iter().cloned().fold(client.get(server.url("/")), |it, tls| it.tls(tls));
            (request.send(), certificate)
        }));
        for (pending, certificate) in sent {
            assert_eq!(block_on(pending).unwrap().body(), certificate);
        }
    }
}

#[test]
fn clones_of_an_identity_do_share() {
    let (server, tls) = (mirror(), presenting(&AUTHORITY.client("one")));
    let client = builder().tls(tls.clone()).launch();
    client.get(server.url("/")).fetch();
    client.get(server.url("/")).tls(tls).fetch();
    assert_eq!(server.accepts(), 1);
}

#[test]
fn https_only_refuses_a_plain_url_before_any_dial() {
    let (plain, secure) = (echo(), showing(&AUTHORITY.server()));
    let client = builder().https_only(true).launch();
    let error = client.get(plain.url("/")).fail();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::InvalidUrl, Some("https_only")));
    assert_eq!(client.stats().counters.dials, 0);
    assert_eq!(client.get(secure.url("/")).fetch().body(), "secure");
}

#[test]
fn an_untrusted_expired_or_misnamed_certificate_is_refused() {
    scenario(|| {
        let refusal = |identity: Identity| {
            let (server, client) = (
                Server::builder().tls(identity.tls()).start(echo_target),
                Audited::new(builder_with_system_resolver()),
            );
            let error = client.get(server.url_at("localhost", "/")).fail();
            assert_eq!(verdict(&error), (ErrorKind::Tls, Phase::Tls, Delivery::NotSent));
            assert!(server.requests().is_empty());
            match cause(&error) {
                Some(rustls::Error::InvalidCertificate(why)) => (why.clone(), error.setting()),
                other => panic!("the source is {other:?}"),
            }
        };
        assert_eq!(
            refusal(Authority::new().server()),
            (CertificateError::UnknownIssuer, Some("add_roots_pem"))
        );
        assert!(matches!(refusal(AUTHORITY.expired()).0, CertificateError::ExpiredContext { .. }));
        assert!(matches!(
            refusal(AUTHORITY.misnamed()).0,
            CertificateError::NotValidForNameContext { .. }
        ));
    });
}

/// Runs `check` with a default client and the URL of an HTTPS server, in a process whose system
/// roots are the PEM text `roots`.
fn with_system_roots(roots: impl FnOnce() -> String, check: impl FnOnce(&Client, String)) {
    if child::is_current() {
        return scenario(|| {
            check(&Audited::new(Protocol::under_test().client()), env::var("URL").unwrap())
        });
    }
    let (scratch, server) = (Scratch::new(), https().start(echo_target));
    let file = scratch.write("roots.pem", roots());
    child::rerun(&[
        ("SSL_CERT_FILE", file.to_str().unwrap()),
        ("SSL_CERT_DIR", ""),
        ("URL", &server.url("/secure")),
    ]);
}

#[test]
fn the_systems_roots_are_trusted_by_default() {
    with_system_roots(
        || AUTHORITY.pem(),
        |client, url| assert_eq!(text(client.get(url).send()), "/secure"),
    );
}

#[test]
fn missing_system_roots_fail_https_only() {
    with_system_roots(String::new, |client, url| {
        let error = client.get(url).fail();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Tls, Delivery::NotSent));
        assert!(error.to_string().contains("root certificates"), "{error}");

        let plain = Server::start(echo_target);
        assert_eq!(text(client.get(plain.url("/plain")).send()), "/plain");

        // No retry can find a root for the proxy either.
        let proxy = Proxy::all(&format!("https://{}", plain.address())).unwrap();
        let error = client.get("http://other.test/").proxy(proxy).retry(Retry::times(1)).fail();
        assert_eq!((error.kind(), error.info().retries), (ErrorKind::Proxy, 0), "{error}");
    });
}

mod http1 {
    use super::*;

    #[test]
    fn a_callers_rustls_config_is_used_and_with_http1_only_offers_no_h2() {
        let mut config = ClientConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[&rustls::version::TLS12])
            .unwrap()
            .with_root_certificates(AUTHORITY.roots())
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

        let mut theirs = AUTHORITY.server().tls();
        Arc::make_mut(&mut theirs).alpn_protocols = config.alpn_protocols.clone();
        let server = Server::builder().tls(theirs).start(|mut peer| {
            peer.request()?;
            let protocol = peer.tls().alpn_protocol().unwrap().to_vec();
            peer.ok(protocol)
        });
        let client = builder().tls(TlsConfig::from_rustls(config)).launch();
        assert_eq!(client.get(server.url("/")).fetch().body(), "http/1.1");
        assert_eq!(last_request(&server).tls.unwrap().version, rustls::ProtocolVersion::TLSv1_2);
    }
}
