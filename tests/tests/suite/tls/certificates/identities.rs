//! Client certificates.

use std::sync::Arc;

use moorline_tests::Authority;
use rustls::ServerConfig;

use super::*;

/// Answers with the chain that the client sent.
fn chain_mirror(tls: Arc<ServerConfig>) -> Server {
    Server::builder().tls(tls).start(|mut peer| {
        peer.request()?;
        let chain = peer.tls().peer_certificates().unwrap();
        let chain = String::from_iter(chain.iter().map(|der| block("CERTIFICATE", der.to_vec())));
        peer.ok(chain)
    })
}

#[test]
fn a_chain_in_any_order_is_sent_leaf_first() {
    let root = Authority::new();
    let intermediate = root.intermediate();
    let me = intermediate.client("me");
    let links = [me.clone(), intermediate.identity(), root.identity()]
        .map(|link| block("CERTIFICATE", link.certificate().to_vec()));
    let server = chain_mirror(root.server().tls_requiring_clients_of(&root));
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let chain = order.map(|index| links[index].as_str()).concat();
        let tls = trusting(root.pem()).identity_pem(chain, &me.key_pem);
        assert_eq!(visit(tls, "localhost", &server).unwrap(), links.concat(), "{order:?}");
    }
}

#[test]
fn a_version_1_certificate_is_for_the_server_to_judge() {
    let root = Authority::new();
    let me = root.version_1(&root.client("me"));
    let tls = trusting(root.pem()).identity_pem(&me.certificate_pem, &me.key_pem);
    // A rustls server takes none. `openssl.rs` has one that does.
    let server = chain_mirror(root.server().tls_requiring_clients_of(&root));
    assert_refused(visit(tls, "localhost", &server), "server refused the client cert", IDENTITY);
}

#[test]
fn a_key_that_is_not_the_leafs_is_refused_at_build() {
    let root = Authority::new();
    let me = root.client("me");
    for (identity, key) in [
        (me.clone(), root.client("me").key_pem),
        (root.version_1(&me), root.client("me").key_pem),
        (me.followed_by(&root), root.identity().key_pem),
    ] {
        let tls = trusting(root.pem()).identity_pem(identity.certificate_pem, key);
        assert_refused(tls.build(), "the key does not match", IDENTITY);
    }
}
