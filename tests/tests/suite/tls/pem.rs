//! PEM text as editors, exports and `cat` leave it.

use moorline::ErrorKind;
use moorline::tls::{TlsConfig, TlsConfigBuilder};
use moorline_tests::{AUTHORITY, Authority, Fetch, Server, client, ok, trusting};

type Form = (&'static str, fn(&str) -> String);

const FORMS: [Form; 10] = [
    ("as written", str::to_owned),
    ("CRLF", |pem| pem.replace('\n', "\r\n")),
    ("a byte order mark", |pem| format!("\u{feff}{pem}")),
    ("no last line end", |pem| pem.trim_end().to_owned()),
    ("empty lines", |pem| format!("\n\n{}", pem.replace('\n', "\n\n"))),
    ("spaces at line ends", |pem| pem.replace('\n', " \n")),
    ("indented, as in YAML or source code", |pem| format!("    {}", pem.replace('\n', "\n    "))),
    ("a PKCS #12 export's notes", |pem| format!("Bag Attributes\n    friendlyName: Zoë\n{pem}")),
    ("another section first", |pem| {
        format!(
            "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n{pem}"
        )
    }),
    ("base64 on one line", |pem| {
        pem.lines()
            .map(|line| if line.starts_with('-') { format!("\n{line}\n") } else { line.into() })
            .collect()
    }),
];

fn without_roots() -> TlsConfigBuilder {
    TlsConfig::builder().system_roots(false)
}

/// The forms for which `config` does not lead to an answer from a server that checks its clients.
fn failing_forms(config: impl Fn(fn(&str) -> String) -> TlsConfigBuilder) -> Vec<String> {
    let tls = AUTHORITY.server().tls_requiring_clients_of(&AUTHORITY);
    let (server, client) = (Server::builder().tls(tls).replying(|_| ok("")), client());
    let attempt = |form| client.get(server.url("/")).tls(config(form).build()?).try_fetch();
    let failure = |(name, form)| attempt(form).err().map(|error| format!("{name}: {error}"));
    FORMS.into_iter().filter_map(failure).collect()
}

#[test]
fn roots_certificates_and_keys_are_read_in_every_usual_form() {
    let identity = AUTHORITY.client("me");
    let failing = failing_forms(|form| {
        without_roots()
            .add_roots_pem(form(&AUTHORITY.pem()))
            .identity_pem(form(&identity.certificate_pem), form(&identity.key_pem))
    });
    assert!(failing.is_empty(), "{failing:#?}");
}

#[test]
fn no_root_is_lost_when_files_are_joined() {
    let (identity, first) = (AUTHORITY.client("me"), Authority::new().pem());
    let failing = failing_forms(|form| {
        without_roots()
            .add_roots_pem(form(&first) + &form(&AUTHORITY.pem()))
            .identity_pem(&identity.certificate_pem, &identity.key_pem)
    });
    assert!(failing.is_empty(), "{failing:#?}");
}

#[test]
fn one_file_can_hold_the_key_and_the_chain() {
    let identity = AUTHORITY.client("me");
    let failing = failing_forms(|form| {
        let both =
            form(&[&*identity.key_pem, &identity.certificate_pem, &AUTHORITY.pem()].concat());
        trusting(&AUTHORITY).identity_pem(&both, &both)
    });
    assert!(failing.is_empty(), "{failing:#?}");
}

#[test]
fn roots_that_cannot_be_read_are_refused_even_beside_good_ones() {
    let (pem, identity) = (AUTHORITY.pem(), AUTHORITY.client("me"));
    for (name, bytes) in [
        ("empty", Vec::new()),
        ("a path", b"certs/ca.pem".to_vec()),
        ("DER", identity.certificate().to_vec()),
        ("a key", identity.key_pem.into_bytes()),
        ("cut short", (pem.clone() + &pem[..pem.len() / 2]).into_bytes()),
        (
            "no certificate inside",
            b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n".to_vec(),
        ),
    ] {
        let error = trusting(&AUTHORITY).add_roots_pem(bytes).build().expect_err(name);
        assert_eq!(
            (error.kind(), error.setting()),
            (ErrorKind::InvalidConfig, Some("add_roots_pem"))
        );
    }
}

#[test]
fn an_identity_that_cannot_work_is_refused_without_showing_the_key() {
    let (me, other) = (AUTHORITY.client("me"), AUTHORITY.client("other"));
    let (chain, key) = (&me.certificate_pem, &me.key_pem);
    for (name, chain, key) in [
        ("swapped", key, chain),
        ("another's key", &other.certificate_pem, key),
        ("encrypted", chain, &key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY")),
        ("cut short", chain, &key[..key.len() - 40].to_owned()),
    ] {
        let error = trusting(&AUTHORITY).identity_pem(chain, key).build().expect_err(name);
        assert_eq!(
            (error.kind(), error.setting()),
            (ErrorKind::InvalidConfig, Some("identity_pem"))
        );
        assert!(!format!("{error} {error:?}").contains(me.key_pem.lines().nth(2).unwrap()));
    }
}
