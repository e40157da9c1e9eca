//! One nginx process, configured to cost as little as it can.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{CERTIFICATE, KEY, Process, free_addresses, locate, nginx_sample};
use crate::payload::Resource;
use crate::work::Sample;

pub(crate) struct Nginx {
    _process: Process,
    pub(super) http: SocketAddr,
    pub(super) https: SocketAddr,
    /// Cleartext HTTP/2, which the other two do not speak.
    pub(super) http2: SocketAddr,
    /// HTTP/2 with one request to a connection, in cleartext and over TLS.
    pub(super) closing_http2: SocketAddr,
    pub(super) closing_https2: SocketAddr,
}

pub(super) fn serves(resource: Resource) -> bool {
    matches!(resource, Resource::Small | Resource::Large | Resource::Closing)
}

pub(super) fn start(directory: &Path, open_files: usize, samples: &[Sample]) -> Result<Nginx> {
    let program = locate("nginx").context("--nginx needs nginx to be installed")?;
    let [http, https, http2, closing_http2, closing_https2] = free_addresses()?;
    let [small, large, closing] =
        [Resource::Small, Resource::Large, Resource::Closing].map(Resource::path);
    let body = String::from_utf8(Resource::Small.body())?;
    let locations = |is_http2| {
        let mut text = format!(
            "location = {small} {{ return 200 {body}; }}
            location = {closing} {{ keepalive_timeout 0; return 200 {body}; }}
            location = {large} {{ root .; }}
            {}",
            nginx_sample::SHARED
        );
        for &sample in samples {
            text += &nginx_sample::locations(sample, is_http2)?;
        }
        anyhow::Ok(text)
    };
    let (over_http1, over_http2) = (locations(false)?, locations(true)?);
    let configuration = format!(
        "daemon off;
        master_process off;
        pid nginx.pid;
        error_log stderr crit;
        events {{ worker_connections {open_files}; multi_accept on; }}
        http {{
            access_log off;
            sendfile on;
            open_file_cache max=4;
            keepalive_requests 1000000000;
            client_body_temp_path .;
            fastcgi_temp_path .;
            proxy_temp_path .;
            scgi_temp_path .;
            uwsgi_temp_path .;
            ssl_protocols TLSv1.3;
            ssl_certificate {CERTIFICATE};
            ssl_certificate_key {KEY};
            server {{
                listen {http} backlog=65535;
                listen {https} backlog=65535 ssl;
                {over_http1}
            }}
            server {{
                listen {http2} http2;
                {over_http2}
            }}
            server {{
                listen {closing_http2} http2;
                listen {closing_https2} http2 ssl;
                keepalive_requests 1;
                {over_http2}
            }}
        }}"
    );
    fs::write(directory.join("nginx.conf"), configuration)?;
    fs::write(directory.join(large.trim_start_matches('/')), Resource::Large.body())?;

    let mut command = Command::new(program);
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory);
    let process = Process::listening("nginx", &mut command, http2)?;
    Ok(Nginx { _process: process, http, https, http2, closing_http2, closing_https2 })
}
