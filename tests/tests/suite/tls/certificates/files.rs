//! Files that went through Windows or a variable, and files of the wrong kind.

use moorline_tests::Authority;

use super::*;

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

fn base64(bytes: impl Into<Vec<u8>>) -> Vec<u8> {
    block("X", bytes).lines().filter(|line| !line.starts_with('-')).collect::<String>().into()
}

#[test]
fn pem_text_is_read_as_windows_and_variables_keep_it() {
    type Form = fn(&str) -> Vec<u8>;
    let forms: [(&str, Form); 9] = [
        ("UTF-16 LE", |pem| utf16(&pem.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("UTF-16 BE", |pem| utf16(pem, u16::to_be_bytes)),
        ("notes in Windows-1252", |pem| [b"Zo\xeb\r\n", pem.as_bytes()].concat()),
        ("line ends spelled out", |pem| format!("\"{}\"", pem.replace('\n', "\\n")).into()),
        ("escaped twice", |pem| pem.replace('\n', "\\\\r\\\\n").into()),
        ("JSON", |pem| pem.replace('\n', "\\r\\n").replace('/', "\\/").into()),
        ("spaces for line ends", |pem| pem.replace('\n', " ").into()),
        ("no line ends", |pem| pem.replace('\n', "").into()),
        ("pasted from a page", |pem| pem.replace('\n', "\u{a0}\n").into()),
    ];
    let root = Authority::new();
    let intermediate = root.intermediate();
    let me = intermediate.client("me").followed_by(&intermediate);
    let server = Server::builder().tls(root.server().tls_requiring_clients_of(&root));
    let server = server.replying(|_| ok(""));
    for (name, form) in forms {
        let tls = trusting(form(&(Authority::new().pem() + &root.pem())))
            .identity_pem(form(&me.certificate_pem), form(&me.key_pem));
        visit(tls, "localhost", &server).expect(name);
    }
}

#[test]
fn roots_of_the_wrong_kind_are_refused_with_the_cure() {
    let root = Authority::new().identity();
    let (pem, der) = (&root.certificate_pem, root.certificate().to_vec());
    for (given, words) in [
        (b" \n".to_vec(), "empty"),
        (b"/etc/service/ca.pem".to_vec(), "not its path"),
        (der.clone(), "`add_root_der`"),
        (base64(pem.as_str()), "base64 -d"),
        (base64(der.clone()), "put them back"),
        (root.key_pem.clone().into(), "no certificate, but a private key"),
        (b"\xfe\xed\xfe\xed\0\0\0\x02".to_vec(), "keytool"),
        (format!("{pem}{}", block("PKCS7", [0])).into(), "openssl pkcs7"),
        (format!("{pem}{}", &pem[40..]).into(), "block 2 of the PEM text is damaged"),
        (format!("{}{pem}", &pem[..200]).into(), "block 1 of the PEM text is damaged"),
        (format!("{pem}{}", block("CERTIFICATE", &der[..99])).into(), "block 2"),
        (block("TRUSTED CERTIFICATE", [&der, &b"\x30\x09"[..]].concat()).into(), "block 1"),
    ] {
        assert_refused(trusting(given).build(), words, ROOTS);
    }
}

#[test]
fn what_is_not_one_der_certificate_is_refused_with_the_cure() {
    let root = Authority::new().identity();
    let der = root.certificate().to_vec();
    for (given, words) in [
        (root.certificate_pem.clone().into(), "give it to `add_roots_pem`"),
        (root.key().secret_der().to_vec(), "a private key"),
        (base64(der.clone()), "decode it"),
        (der[..99].to_vec(), "not one whole certificate"),
        (der.repeat(2), "not one whole certificate"),
    ] {
        let tls = TlsConfig::builder().add_root_der(given);
        assert_refused(tls.build(), words, Some("add_root_der"));
    }
}

#[test]
fn an_identity_of_the_wrong_kind_is_refused_with_the_cure() {
    let me = Authority::new().client("me");
    let (chain, key) = (me.certificate_pem.as_bytes(), me.key_pem.as_bytes());
    for (chain, key, words) in [
        (key, chain, "swapped"),
        (chain, chain, "the key: it holds no private key, but a certificate"),
        (key, key, "the chain: it holds no certificate, but a private key"),
        (&me.certificate(), key, "openssl x509 -inform der"),
        (chain, me.key().secret_der(), "openssl pkey -inform der"),
        (chain, block("OPENSSH PRIVATE KEY", [0]).as_bytes(), "OpenSSH"),
        (chain, block("PRIVATE KEY", [0]).as_bytes(), "damaged, or of a kind"),
    ] {
        assert_refused(TlsConfig::builder().identity_pem(chain, key).build(), words, IDENTITY);
    }
}
