//! One nginx process, configured to cost as little as it can.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{CERTIFICATE, KEY, Process, free_addresses, locate};
use crate::payload::Resource;

pub(crate) struct Nginx {
    _process: Process,
    pub(super) http: SocketAddr,
    pub(super) https: SocketAddr,
    /// Cleartext HTTP/2, which the other two do not speak.
    pub(super) http2: SocketAddr,
}

pub(super) fn serves(resource: Resource) -> bool {
    matches!(resource, Resource::Small | Resource::Large | Resource::Closing)
}

pub(super) fn start(directory: &Path, open_files: usize) -> Result<Nginx> {
    let program = locate("nginx").context("--nginx needs nginx to be installed")?;
    let [http, https, http2] = free_addresses()?;
    let [small, large, closing] =
        [Resource::Small, Resource::Large, Resource::Closing].map(Resource::path);
    let body = String::from_utf8(Resource::Small.body())?;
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
            server {{
                listen {http} backlog=65535;
                listen {https} backlog=65535 ssl;
                listen {http2} http2;
                ssl_protocols TLSv1.3;
                ssl_certificate {CERTIFICATE};
                ssl_certificate_key {KEY};
                location = {small} {{ return 200 {body}; }}
                location = {closing} {{ keepalive_timeout 0; return 200 {body}; }}
                location = {large} {{ root .; }}
            }}
        }}"
    );
    fs::write(directory.join("nginx.conf"), configuration)?;
    fs::write(directory.join(large.trim_start_matches('/')), Resource::Large.body())?;

    let mut command = Command::new(program);
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory);
    let process = Process::listening("nginx", &mut command, http2)?;
    Ok(Nginx { _process: process, http, https, http2 })
}
