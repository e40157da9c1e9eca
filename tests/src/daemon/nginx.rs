//! nginx, serving HTTP and HTTPS.

use std::fs;
use std::net::SocketAddr;

use rustix::process::Signal;

use super::{Daemon, Scratch};
use crate::{Identity, eventually};

/// A running nginx with one worker.
///
/// `/` answers `hello`, and `/files/NAME` serves what [`publish`](Self::publish) wrote. Every
/// response has the fields `X-Connection` (a serial number), `X-Requests` (the count on that
/// connection) and `X-Worker` (a process id), and over HTTPS `X-Tls` (the version) and `X-Resumed`
/// (`r` if the session was).
#[derive(Debug)]
pub struct Nginx {
    daemon: Daemon,
    http: SocketAddr,
    https: SocketAddr,
}

impl Nginx {
    /// Starts nginx, with `identity` on its HTTPS port.
    pub fn start(identity: &Identity) -> Self {
        Self::start_with(identity, "")
    }

    /// Like [`start`](Self::start), with more `directives` in the `server` block.
    pub fn start_with(identity: &Identity, directives: &str) -> Self {
        Self::launch(identity, "", directives)
    }

    /// Like [`start_with`](Self::start_with). The HTTPS port also offers HTTP/2, and the HTTP port
    /// speaks it by prior knowledge.
    pub fn start_http2(identity: &Identity, directives: &str) -> Self {
        Self::launch(identity, "http2", directives)
    }

    fn launch(identity: &Identity, protocol: &str, directives: &str) -> Self {
        let mut scratch = Scratch::new();
        let (http, https) = (scratch.reserve(), scratch.reserve());
        scratch.write("certificate.pem", &identity.certificate_pem);
        scratch.write("key.pem", &identity.key_pem);
        scratch.write("nginx.conf", configuration(http, https, protocol, directives));
        let prefix = format!("{}/", scratch.path().display());
        let daemon =
            Daemon::start(scratch, "nginx", &["-p", &prefix, "-c", "nginx.conf", "-e", "stderr"]);
        // It listens before it handles signals, and has done both when it starts a worker.
        eventually(|| daemon.output().contains("start worker process "));
        Self { daemon, http, https }
    }

    /// The `http` URL of `path`.
    pub fn http_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.http)
    }

    /// The `https` URL of `path`.
    pub fn https_url(&self, path: &str) -> String {
        format!("https://{}{path}", self.https)
    }

    /// Serves `contents` at `/files/{name}`.
    pub fn publish(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.daemon.scratch().write(name, contents);
    }

    /// The text of a file in its directory, such as a log that the directives name.
    pub fn file(&self, name: &str) -> String {
        fs::read_to_string(self.daemon.scratch().path().join(name)).expect("a file of nginx's")
    }

    /// Has nginx reload, and waits until the old worker has closed its connections and ended.
    pub fn reload(&self) {
        let ended = || self.daemon.output().matches("exited with code").count();
        let before = ended();
        self.daemon.signal(Signal::HUP);
        eventually(|| ended() > before);
    }
}

fn configuration(http: SocketAddr, https: SocketAddr, protocol: &str, directives: &str) -> String {
    format!(
        "daemon off;
        pid nginx.pid;
        error_log stderr notice;
        events {{}}
        http {{
            access_log off;
            client_body_temp_path temporary;
            fastcgi_temp_path temporary;
            proxy_temp_path temporary;
            scgi_temp_path temporary;
            uwsgi_temp_path temporary;
            ssl_certificate certificate.pem;
            ssl_certificate_key key.pem;
            ssl_protocols TLSv1.2 TLSv1.3;
            server {{
                listen {http} {protocol};
                listen {https} ssl {protocol};
                add_header X-Connection $connection always;
                add_header X-Requests $connection_requests always;
                add_header X-Worker $pid always;
                add_header X-Tls $ssl_protocol always;
                add_header X-Resumed $ssl_session_reused always;
                location = / {{ return 200 hello; }}
                location /files/ {{ alias ./; }}
                {directives}
            }}
        }}"
    )
}
