//! The lowest version, and the key log.

use std::{env, fs};

use moorline::ErrorKind;
use moorline::tls::Version;
use moorline_tests::{
    AUTHORITY, Fetch, Launch, Server, builder, child, echo_target, https, trusting,
};
use rustls::version::{TLS12, TLS13};

#[test]
fn min_version_refuses_a_server_that_has_only_older_ones() {
    let [old, new] = [&TLS12, &TLS13].map(|version| {
        Server::builder().tls(AUTHORITY.server().tls_only(version)).start(echo_target)
    });
    let [lenient, strict] = [Version::Tls12, Version::Tls13].map(|version| {
        builder().tls(trusting(&AUTHORITY).min_version(version).build().unwrap()).launch()
    });
    lenient.get(old.url("/")).fetch();
    lenient.get(new.url("/")).fetch();
    strict.get(new.url("/")).fetch();
    let error = strict.get(old.url("/")).fail();
    assert_eq!(error.kind(), ErrorKind::Tls);
    assert!(error.to_string().contains("`min_version`"), "{error}");
}

#[test]
fn keys_are_logged_only_if_the_program_asks_for_it() {
    if !child::is_current() {
        let file = tempfile::NamedTempFile::new().unwrap();
        return child::rerun(&[("SSLKEYLOGFILE", file.path().to_str().unwrap())]);
    }
    let server = https().start(echo_target);
    let log_after = |tls: moorline::tls::TlsConfigBuilder| {
        builder().tls(tls.build().unwrap()).launch().get(server.url("/")).fetch();
        fs::read_to_string(env::var("SSLKEYLOGFILE").unwrap()).unwrap()
    };
    assert_eq!(log_after(trusting(&AUTHORITY)), "");
    assert!(
        log_after(trusting(&AUTHORITY).sslkeylogfile(true)).contains("CLIENT_TRAFFIC_SECRET_0")
    );
}
