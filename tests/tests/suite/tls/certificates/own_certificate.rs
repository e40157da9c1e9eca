//! A server's own certificate, added as a root.

use moorline::tls::TlsConfig;
use moorline_tests::{Authority, Identity, Server, ok};
use rcgen::{
    CertificateParams, CustomExtension, ExtendedKeyUsagePurpose, IsCa, SanType, date_time_ymd,
};
use rustls::ALL_VERSIONS;

use super::*;

/// Self-signed with CA:TRUE, as `openssl req -x509` makes it.
fn self_signed(name: &str, change: impl FnOnce(&mut CertificateParams)) -> Authority {
    Authority::with(|params| {
        set_common_name(params, name);
        change(params);
    })
}

/// As it is, and as X.509 version 1.
fn both_versions(authority: &Authority) -> [Identity; 2] {
    [authority.identity(), authority.version_1(&authority.identity())]
}

fn visit_own(identity: &Identity, host: &str) -> Result<String, Error> {
    visit(trusting(&identity.certificate_pem), host, &showing(identity))
}

#[test]
fn a_servers_own_certificate_is_trusted_only_with_its_key() {
    let issuer = Authority::new();
    let mut identities = Vec::from(both_versions(&self_signed("localhost", |_| {})));
    identities.extend([
        self_signed("localhost", |params| params.is_ca = IsCa::ExplicitNoCa).identity(),
        issuer.server(),
        issuer.version_1(&issuer.server_called("localhost")),
    ]);
    for identity in identities {
        let impostor = Identity { key_pem: issuer.server().key_pem, ..identity.clone() };
        for version in ALL_VERSIONS {
            let [real, false_one] = [&identity, &impostor]
                .map(|it| Server::builder().tls(it.tls_only(version)).replying(|_| ok("")));
            let as_der = TlsConfig::builder().system_roots(false);
            visit(as_der.add_root_der(identity.certificate().to_vec()), "localhost", &real)
                .unwrap();
            let outcome = visit(trusting(&identity.certificate_pem), "localhost", &false_one);
            assert_refused(outcome, "certificate's own key", None);
        }
    }
}

#[test]
fn a_common_name_is_matched_as_curl_matches_it() {
    for (name, host, is_match) in [
        ("LocalHost", "localhost", true),
        ("localhost", "localhost.", true),
        ("localhost", "127.0.0.1", false),
        ("127.0.0.1", "127.0.0.1", true),
        ("127.0.0.2", "127.0.0.1", false),
        ("*.0.0.1", "127.0.0.1", false),
        ("*.corp.test", "api.corp.test", true),
        ("*.corp.test", "corp.test", false),
        ("*.corp.test", "a.b.corp.test", false),
        ("a*.corp.test", "api.corp.test", false),
        ("*.test", "corp.test", false),
        ("*", "localhost", false),
        ("localhost\0.corp.test", "localhost", false),
    ] {
        for identity in both_versions(&self_signed(name, |_| {})) {
            match visit_own(&identity, host) {
                outcome if is_match => _ = outcome.expect(name),
                outcome => assert_refused(outcome, "not for the host", None),
            }
        }
    }
}

#[test]
fn listed_hosts_replace_the_common_name() {
    let listing =
        |name| self_signed("localhost", |it| it.subject_alt_names = vec![name]).identity();
    let wildcard = listing(SanType::DnsName("*.corp.test".try_into().unwrap()));
    let address = listing(SanType::IpAddress(Ipv4Addr::LOCALHOST.into()));
    let email = listing(SanType::Rfc822Name("ops@corp.test".try_into().unwrap()));

    visit_own(&wildcard, "api.corp.test").unwrap();
    visit_own(&address, "127.0.0.1").unwrap();
    visit_own(&email, "localhost").unwrap();
    assert_refused(visit_own(&wildcard, "localhost"), "is for \"*.corp.test\", not", None);
    assert_refused(visit_own(&address, "localhost"), "is for \"127.0.0.1\", not", None);
}

#[test]
fn its_dates_count() {
    let old = self_signed("localhost", |it| it.not_after = date_time_ymd(2001, 2, 3));
    let early = self_signed("localhost", |it| it.not_before = date_time_ymd(3001, 2, 3));
    for (authority, words) in [(old, "expired at 2001-02-03"), (early, "until 3001-02-03")] {
        for identity in both_versions(&authority) {
            assert_refused(visit_own(&identity, "localhost"), words, None);
        }
    }
}

#[test]
fn its_purpose_and_critical_extensions_count() {
    let for_clients = self_signed("localhost", |params| {
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    });
    assert_refused(visit_own(&for_clients.identity(), "localhost"), "serverAuth", None);

    let mut extension = CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0]);
    extension.set_criticality(true);
    let strange = self_signed("localhost", |params| params.custom_extensions = vec![extension]);
    assert_refused(visit_own(&strange.identity(), "localhost"), "critical extension", None);
}

#[test]
fn no_other_certificate_becomes_trusted() {
    let own = self_signed("localhost", |_| {});
    let remade = self_signed("localhost", |_| {});
    for (shown, words) in [
        (remade.identity(), "trust that very certificate"),
        (remade.identity().followed_by(&own), "trust that very certificate"),
        (remade.server(), "made anew"),
        (own.version_1(&own.identity()), "version 1"),
        (own.version_1(&own.server_called("localhost")), "version 1"),
        (own.server_called("localhost"), "only as its common name"),
    ] {
        let server = showing(&shown);
        assert_refused(visit(trusting(own.pem()), "localhost", &server), words, ROOTS);
        visit(trusting(&shown.certificate_pem), "localhost", &server).expect("the cure works");
    }
}

#[test]
fn a_certificate_that_is_no_authoritys_vouches_for_no_other() {
    let leaf = self_signed("other.test", |params| params.is_ca = IsCa::ExplicitNoCa);
    let outcome = visit(trusting(leaf.pem()), "localhost", &showing(&leaf.server()));
    assert_refused(outcome, "not an authority's", ROOTS);

    let old_root = Authority::new();
    let root_pem = old_root.version_1(&old_root.identity()).certificate_pem;
    visit(trusting(root_pem), "localhost", &showing(&old_root.server())).unwrap();
}
