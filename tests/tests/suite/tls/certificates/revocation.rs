//! Revocation lists.

use std::ops::Range;

use moorline::Error;
use moorline::tls::TlsConfigBuilder;
use moorline_tests::{Authority, Identity};

use super::{ROOTS, assert_refused, block, set_common_name, showing, trusting, visit};

const CURRENT: Range<i32> = 2001..3000;
const LISTS: Option<&str> = Some("add_crls_pem");

fn meet(tls: TlsConfigBuilder, identity: &Identity) -> Result<String, Error> {
    visit(tls, "localhost", &showing(identity))
}

fn der(pem: &str) -> Vec<u8> {
    pem::parse(pem).unwrap().into_contents()
}

#[test]
fn a_revoked_certificate_is_refused_and_its_sibling_is_not() {
    let authority = Authority::new();
    let (revoked, good) = (authority.server(), authority.server());
    let list = authority.revoking(&[&revoked], CURRENT);
    let from_pem = || trusting(authority.pem()).add_crls_pem(authority.pem() + &list);
    let from_der = || trusting(authority.pem()).add_crl_der(der(&list));
    let lenient = || from_pem().allow_unknown_revocation_status(true);
    for tls in [&from_pem as &dyn Fn() -> _, &from_der, &lenient] {
        assert_refused(meet(tls(), &revoked), "has been revoked", None);
        meet(tls(), &good).unwrap();
    }
    meet(trusting(authority.pem()), &revoked).unwrap();
}

#[test]
fn each_link_of_a_chain_needs_a_list_that_does_not_name_it() {
    let root = Authority::new();
    let issuer = root.intermediate();
    let server = issuer.server().followed_by(&issuer);
    let with_issuers = || trusting(root.pem()).add_crls_pem(issuer.revoking(&[], CURRENT));

    meet(with_issuers().add_crls_pem(root.revoking(&[], CURRENT)), &server).unwrap();
    let revoking = with_issuers().add_crls_pem(root.revoking(&[&issuer.identity()], CURRENT));
    assert_refused(meet(revoking, &server), "has been revoked", None);

    assert_refused(meet(with_issuers(), &server), "covered by no revocation list", LISTS);
    meet(with_issuers().allow_unknown_revocation_status(true), &server).unwrap();
}

#[test]
fn a_list_that_has_expired_or_is_a_namesakes_vouches_for_nothing() {
    let [authority, namesake] =
        [(); 2].map(|()| Authority::with(|params| set_common_name(params, "ours")));
    for (list, words) in [
        (authority.revoking(&[], 2001..2002), "list that has expired"),
        (namesake.revoking(&[], CURRENT), "did not sign the revocation list"),
    ] {
        let tls = trusting(authority.pem()).allow_unknown_revocation_status(true);
        assert_refused(meet(tls.add_crls_pem(list), &authority.server()), words, LISTS);
    }
}

#[test]
fn an_old_list_does_not_hide_a_newer_one() {
    let authority = Authority::new();
    let server = authority.server();
    let old = authority.revoking(&[], CURRENT);
    let new = authority.revoking(&[&server], 2002..3000);
    let as_old = authority.revoking(&[&server], CURRENT);
    for lists in [[&*old, &*new], [&*new, &*old], [&*old, &*as_old]] {
        let tls = trusting(authority.pem()).add_crls_pem(lists.concat());
        assert_refused(meet(tls, &server), "has been revoked", None);
    }
}

#[test]
fn a_list_that_cannot_be_used_fails_the_build() {
    let authority = Authority::new();
    let (list, tls) = (authority.revoking(&[], CURRENT), || trusting(authority.pem()));
    for (pem, words) in [
        (Vec::new(), "it is empty"),
        (authority.pem().into(), "no revocation list, but a certificate"),
        (der(&list), "give it to `add_crl_der`"),
        ([&list, &list[..80]].concat().into(), "block 2 of the PEM text is damaged"),
        (block("X509 CRL", der(&authority.pem())).into(), "not a whole revocation list"),
    ] {
        assert_refused(tls().add_crls_pem(pem).build(), words, LISTS);
    }
    let as_der = tls().add_crl_der(list.clone()).build();
    assert_refused(as_der, "give it to `add_crls_pem`", Some("add_crl_der"));

    let no_authority = trusting(authority.server().certificate_pem).add_crls_pem(&list);
    assert_refused(no_authority.build(), "need an authority among the roots", ROOTS);
}
