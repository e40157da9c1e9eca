//! Any file is read as roots, revocation lists or an identity without a panic, and no error quotes it.

#![no_main]

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use libfuzzer_sys::fuzz_target;
use moorline::tls::TlsConfig;

/// Valid base64, so that it can stand within a block.
const SECRET: &str = "OpenSesame42";
const LABELS: [&str; 5] =
    ["CERTIFICATE", "TRUSTED CERTIFICATE", "X509 CRL", "PRIVATE KEY", "EC PRIVATE KEY"];

/// A chain is matched with its key only if both can be read.
static IDENTITY: LazyLock<[String; 2]> = LazyLock::new(|| {
    let made = rcgen::generate_simple_self_signed(["client.test".into()]).expect("a valid name");
    [made.cert.pem(), made.signing_key.serialize_pem()]
});

fuzz_target!(|input: &[u8]| {
    let [form, place, rest @ ..] = input else { return };
    let file = match LABELS.get(usize::from(*form) % (2 * LABELS.len())) {
        // The fuzzer cannot steer the DER behind base64, so it writes that directly.
        Some(label) => {
            let base64 = STANDARD.encode(rest);
            format!("-----BEGIN {label}-----\n{base64}\n-----END {label}-----\n").into_bytes()
        }
        None => {
            let (before, after) = rest.split_at(usize::from(*place).min(rest.len()));
            [before, SECRET.as_bytes(), after].concat()
        }
    };
    let [certificate, key] = &*IDENTITY;
    let builder = || TlsConfig::builder().system_roots(false);
    let builders = [
        builder().add_roots_pem(&file),
        builder().add_crls_pem(&file),
        builder().identity_pem(&file, key),
        builder().identity_pem(certificate, &file),
        builder().add_root_der(rest),
        builder().add_crl_der(rest),
    ];
    for error in builders.into_iter().filter_map(|builder| builder.build().err()) {
        let shown = format!("{error} {error:?}");
        assert!(!shown.contains(SECRET), "{shown}");
    }
});
