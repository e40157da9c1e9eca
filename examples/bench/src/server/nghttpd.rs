//! nghttp2's server of files. It takes one process for cleartext and one for TLS.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::{CERTIFICATE, FILES, KEY, Process, free_addresses, locate};
use crate::payload::Resource;

pub(crate) struct Nghttpd {
    _processes: [Process; 2],
    pub(super) http: SocketAddr,
    pub(super) https: SocketAddr,
}

/// `None` if it is not installed.
pub(super) fn start(directory: &Path) -> Result<Option<Nghttpd>> {
    let Some(program) = locate("nghttpd") else { return Ok(None) };
    let files = directory.join(FILES);
    for resource in [Resource::Small, Resource::Large, Resource::Huge, Resource::Receipt] {
        fs::write(files.join(resource.path().trim_start_matches('/')), resource.body())?;
    }

    let spawn = |address: SocketAddr, security: &[&str]| {
        let mut command = Command::new(&program);
        command.current_dir(directory).stdout(Stdio::null()).arg("--htdocs").arg(&files);
        // The defaults of 64 KiB would hold back an upload, and half of the POSTs in flight.
        command.args(["--connection-window-bits=30", "--window-bits=23"]);
        command.arg(format!("--address={}", address.ip())).arg(address.port().to_string());
        Process::listening("nghttpd", command.args(security), address)
    };
    let [http, https] = free_addresses()?;
    let processes = [spawn(http, &["--no-tls"])?, spawn(https, &[KEY, CERTIFICATE])?];
    Ok(Some(Nghttpd { _processes: processes, http, https }))
}
