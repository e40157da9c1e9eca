//! What the `openssl` command writes, with no more options than people give it.

use std::fs;
use std::process::Command;

use moorline_tests::{Nginx, Protocol, Scratch};

use super::*;

struct Openssl(Scratch);

impl Openssl {
    /// Starts with `own.pem` and `own.key`, from a plain `req -x509` for `localhost`.
    fn new() -> Self {
        let openssl = Self(Scratch::new());
        openssl.run(
            "req -x509 -newkey rsa:2048 -nodes -keyout own.key -out own.pem -subj /CN=localhost",
        );
        openssl
    }

    /// Returns the output.
    fn run(&self, arguments: &str) -> Vec<u8> {
        let mut command = Command::new("openssl");
        let output =
            command.args(arguments.split(' ')).current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn identity(&self, name: &str) -> Identity {
        let read = |kind| fs::read_to_string(self.0.path().join(format!("{name}.{kind}"))).unwrap();
        Identity { certificate_pem: read("pem"), key_pem: read("key") }
    }
}

#[test]
#[ignore = "needs openssl and nginx"]
fn nginx_and_the_client_accept_each_others_plain_certificates() {
    let openssl = Openssl::new();
    openssl.run("req -newkey rsa:2048 -nodes -keyout me.key -out me.csr -subj /CN=me");
    openssl.run("x509 -req -in me.csr -CA own.pem -CAkey own.key -set_serial 1 -out me.pem");
    let (own, me) = (openssl.identity("own"), openssl.identity("me"));
    let start = match Protocol::under_test() {
        Protocol::Http1 => Nginx::start_with,
        Protocol::Http2 => Nginx::start_http2,
    };
    let nginx = start(&own, "ssl_verify_client on; ssl_client_certificate certificate.pem;");
    let port = nginx.https_url("").rsplit_once(':').unwrap().1.parse().unwrap();

    let authority_first = own.certificate_pem.clone() + &me.certificate_pem;
    let tls = trusting(&own.certificate_pem).identity_pem(authority_first, &me.key_pem);
    assert_eq!(visit_port(tls, "localhost", port).unwrap(), "hello");
}

#[test]
#[ignore = "needs openssl"]
fn its_trust_settings_are_followed() {
    let openssl = Openssl::new();
    let server = showing(&openssl.identity("own"));
    let visit_with = |options| {
        visit(trusting(openssl.run(&format!("x509 -in own.pem {options}"))), "localhost", &server)
    };
    for options in ["-trustout", "-addtrust serverAuth", "-setalias own", "-addreject clientAuth"] {
        visit_with(options).expect(options);
    }
    for options in ["-addreject serverAuth -setalias own", "-addtrust emailProtection"] {
        assert_refused(visit_with(options), "rule out servers", ROOTS);
    }
}

#[test]
#[ignore = "needs openssl"]
fn its_other_formats_are_named() {
    let openssl = Openssl::new();
    let own = openssl.identity("own");
    let archive = openssl.run("pkcs12 -export -in own.pem -inkey own.key -passout pass:");
    let bundle = openssl.run("crl2pkcs7 -nocrl -certfile own.pem -outform der");
    for (given, words) in [
        (&archive, "openssl pkcs12"),
        (&bundle, "openssl pkcs7"),
        (&block("CERTIFICATE", bundle.clone()).into(), "openssl pkcs7"),
        (&openssl.run("crl2pkcs7 -nocrl -certfile own.pem"), "openssl pkcs7"),
        (&openssl.run("req -new -key own.key -subj /CN=me"), "yet to be signed"),
    ] {
        assert_refused(trusting(given).build(), words, ROOTS);
    }
    for (key, words) in [
        (archive, "openssl pkcs12"),
        (openssl.run("pkey -in own.key -aes256 -passout pass:secret"), "passphrase"),
        (openssl.run("rsa -in own.key -traditional -aes256 -passout pass:secret"), "passphrase"),
        (openssl.run("pkcs8 -topk8 -in own.key -outform der -passout pass:secret"), "pkey -inform"),
        (openssl.run("pkey -in own.key -pubout"), "but a public key"),
        (openssl.run("genrsa 1024"), "2048 to 8192 bits"),
    ] {
        let tls = TlsConfig::builder().identity_pem(&own.certificate_pem, key);
        assert_refused(tls.build(), words, IDENTITY);
    }
}
