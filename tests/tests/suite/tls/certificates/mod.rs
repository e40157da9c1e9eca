//! Certificates and keys as people make and keep them, and what the errors about them say.

use std::error::Error as _;
use std::net::Ipv4Addr;

use moorline::Error;
use moorline::tls::{TlsConfig, TlsConfigBuilder};
use moorline_tests::{Identity, Server, block_on, builder, ok};
use rcgen::{CertificateParams, DnType};

mod files;
mod identities;
mod openssl;
mod own_certificate;
mod revocation;
mod trust_settings;
mod wording;

fn trusting(pem: impl AsRef<[u8]>) -> TlsConfigBuilder {
    TlsConfig::builder().system_roots(false).add_roots_pem(pem)
}

fn showing(identity: &Identity) -> Server {
    Server::builder().tls(identity.tls()).replying(|_| ok(""))
}

/// Requests `https://{host}:{port}/`, where any name stands for 127.0.0.1, and returns the body.
fn visit_port(tls: TlsConfigBuilder, host: &str, port: u16) -> Result<String, Error> {
    let client = builder()
        .tls(tls.build()?)
        .resolver(|_: &str| Ok(vec![Ipv4Addr::LOCALHOST.into()]))
        .build()?;
    let response = block_on(client.get(format!("https://{host}:{port}/")).send())?;
    Ok(String::from_utf8_lossy(response.body()).into_owned())
}

fn visit(tls: TlsConfigBuilder, host: &str, server: &Server) -> Result<String, Error> {
    visit_port(tls, host, server.port())
}

fn set_common_name(params: &mut CertificateParams, name: &str) {
    params.distinguished_name.push(DnType::CommonName, name);
}

fn block(label: &str, contents: impl Into<Vec<u8>>) -> String {
    pem::encode(&pem::Pem::new(label, contents))
}

/// Checks that `outcome` is an error with these words and this setting, in plain text on one line.
#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, words: &str, setting: Option<&str>) {
    let Err(error) = outcome else { panic!("no error says {words:?}") };
    let text = error.to_string();
    assert!(text.contains(words), "{words:?} is not in: {text}");
    assert_eq!(error.setting(), setting, "{text}");

    let is_camel_case = |word: &str| {
        word.starts_with(char::is_uppercase)
            && word
                .as_bytes()
                .windows(2)
                .any(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase())
    };
    let mut identifiers =
        text.split(|it: char| !it.is_alphanumeric()).filter(|it| is_camel_case(it));
    assert!(identifiers.all(|word| word == "OpenSSH"), "{text}");
    let source = error.source().map(ToString::to_string).unwrap_or_default();
    assert!(!(text + &source).contains(char::is_control), "{error:?}, from {source:?}");
}

const ROOTS: Option<&str> = Some("add_roots_pem");
const IDENTITY: Option<&str> = Some("identity_pem");
