//! Apache httpd, with only the modules that a test names.

use std::net::SocketAddr;

use super::{Daemon, Scratch};

/// Starts httpd on a free port, with `settings` as the rest of its configuration. Relative paths in
/// them are those of `scratch`.
pub fn apache(mut scratch: Scratch, modules: &[&str], settings: &str) -> (Daemon, SocketAddr) {
    let (address, root) = (scratch.reserve(), scratch.path().display().to_string());
    let load = |name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n");
    let modules = String::from_iter(["mpm_event", "authz_core"].iter().chain(modules).map(load));
    let configuration = format!(
        "{modules}
        ServerName localhost
        Listen {address}
        User #65534
        Group #65534
        PidFile httpd.pid
        DefaultRuntimeDir .
        ErrorLog /dev/stderr
        DocumentRoot {root}
        StartServers 1
        {settings}
        "
    );
    scratch.write("httpd.conf", configuration);
    (Daemon::start(scratch, "apache2", &["-d", &root, "-f", "httpd.conf", "-DFOREGROUND"]), address)
}
