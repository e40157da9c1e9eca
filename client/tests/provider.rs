//! TLS without the `aws-lc-rs` feature. A provider is installed once for a process, so this is one
//! test in a binary of its own.

#![cfg(not(feature = "aws-lc-rs"))]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use moorline::tls::TlsConfig;
use moorline::{Client, ErrorKind, Proxy};
use rcgen::generate_simple_self_signed;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

#[test]
fn tls_needs_an_installed_provider_and_plain_http_does_not() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let identity = generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let tls = || {
        let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        let builder = TlsConfig::builder().system_roots(false).add_roots_pem(&certificate);
        builder.identity_pem(certificate, key).build()
    };

    let client = Client::builder().proxy(Proxy::none()).build().unwrap();
    let pending = client.get(format!("http://{address}/")).send();
    answer(listener.accept().unwrap().0);
    assert_eq!(pending.wait().unwrap().body(), "hello");
    let refused = client.get(format!("https://{address}/")).send().wait().unwrap_err();
    for error in [refused, tls().unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Tls);
        assert!(error.to_string().contains("`aws-lc-rs` feature"), "{error}");
    }

    let provider = rustls::crypto::aws_lc_rs::default_provider();
    provider.clone().install_default().unwrap();
    let provider = Arc::new(provider);
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let server = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![identity.cert.der().clone()], key)
        .unwrap();
    let session = ServerConnection::new(Arc::new(server)).unwrap();
    thread::spawn(move || answer(StreamOwned::new(session, listener.accept().unwrap().0)));
    client.set_tls(tls().unwrap());
    assert_eq!(client.get(format!("https://{address}/")).send().wait().unwrap().body(), "hello");
}

fn answer(mut socket: impl Read + Write) {
    BufReader::new(&mut socket).lines().map_while(Result::ok).find(String::is_empty).unwrap();
    socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello").unwrap();
    socket.flush().unwrap();
}
