//! Gathering the trusted certificates, from the user and from the system.

use std::path::Path;
use std::{env, fs};

use super::certificate::Certificate;
use super::mistake::Mistake;
use super::pem;
use crate::message::{Error, ErrorKind};

pub(super) fn from_pem(pem: &[u8]) -> Result<Vec<Certificate>, String> {
    let roots: Result<_, _> = pem::certificates(pem).into_iter().collect();
    roots.map_err(|mistake| match mistake {
        Mistake::DerCertificate => format!("{mistake}, or give it to `add_root_der`"),
        _ => mistake.to_string(),
    })
}

pub(super) fn from_der(der: &[u8]) -> Result<Certificate, String> {
    Certificate::new(der).ok_or_else(|| match Mistake::from_other_format(der) {
        _ if pem::is_pem(der) => "it is PEM text, not DER; give it to `add_roots_pem`".to_owned(),
        Mistake::Base64WithoutMarkers => "it is base64 text, not DER; decode it first".to_owned(),
        Mistake::DerKey => "it is a private key; give the certificate".to_owned(),
        Mistake::NotPem | Mistake::DerCertificate => {
            "it is not one whole certificate in DER; give the contents of one .der or .cer file"
                .to_owned()
        }
        mistake => mistake.to_string(),
    })
}

/// Adds the system's certificates to `roots` if they are wanted, and checks that some are trusted.
pub(super) fn gather(
    mut roots: Vec<Certificate>,
    with_system: bool,
) -> Result<Vec<Certificate>, Error> {
    let system = if with_system { System::load() } else { System::default() };
    roots.extend(system.roots);
    if roots.iter().any(|root| !root.is_rejected) {
        // One bad file of the system's must not stop a service that does not need it.
        for problem in system.problems {
            log::warn!("some of the system's root certificates are not used: {problem}");
        }
        return Ok(roots);
    }
    let why = match system.problems.first() {
        Some(problem) => problem,
        None if !roots.is_empty() => {
            "each is a `TRUSTED CERTIFICATE` whose settings rule out servers; add one that does not"
        }
        None if with_system => "install the system's, or set SSL_CERT_FILE",
        None => "the system's are turned off, and none was added",
    };
    let message = format!("no trusted root certificates: {why}");
    Err(Error::new(ErrorKind::Tls, message).with_setting("add_roots_pem"))
}

#[derive(Default)]
struct System {
    roots: Vec<Certificate>,
    problems: Vec<String>,
}

impl System {
    fn load() -> Self {
        let mut system = Self::default();
        let Some(file) = env::var_os("SSL_CERT_FILE") else {
            system.add(rustls_native_certs::load_native_certs());
            return system;
        };
        // The user's own file is read as `add_roots_pem` reads it.
        system.add_file(file.as_ref());
        let directories = env::var_os("SSL_CERT_DIR").unwrap_or_default();
        for directory in env::split_paths(&directories).filter(|path| path != Path::new("")) {
            system.add(rustls_native_certs::load_certs_from_paths(None, Some(&directory)));
        }
        system
    }

    fn add_file(&mut self, path: &Path) {
        let contents = match fs::read(path) {
            Ok(contents) => contents,
            // The variable is not quoted, since it may hold PEM text with a key by mistake.
            Err(error) => {
                let problem = format!("SSL_CERT_FILE is not the path of a readable file: {error}");
                return self.problems.push(problem);
            }
        };
        for certificate in pem::certificates(&contents) {
            match certificate {
                Ok(root) => self.roots.push(root),
                Err(mistake) => self.problems.push(format!("the file in SSL_CERT_FILE: {mistake}")),
            }
        }
    }

    fn add(&mut self, loaded: rustls_native_certs::CertificateResult) {
        for error in loaded.errors {
            self.problems.push(match error.kind {
                rustls_native_certs::ErrorKind::Pem(_) => "a file of them is damaged".to_owned(),
                _ => error.to_string(),
            });
        }
        for der in loaded.certs {
            match Certificate::new(&der) {
                Some(root) => self.roots.push(root),
                None => self.problems.push("one of them is not a valid certificate".to_owned()),
            }
        }
    }
}
