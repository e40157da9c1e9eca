//! The servers, each in a process of its own on loopback.

mod black_hole;
mod bulk;
mod capacity;
mod embedded;
mod nginx;

use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

pub(crate) use self::black_hole::BlackHole;
pub(crate) use self::capacity::CAPACITY;
pub(crate) use self::embedded::Census;
use crate::options::Options;
use crate::payload::Resource;
use crate::workload::{Load, Workload};

/// Where a trial sends its requests.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub(crate) server: Server,
    pub(crate) url: String,
    /// A PEM file of roots to trust instead of the system's.
    pub(crate) roots: Option<PathBuf>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Server {
    Embedded { bulk: SocketAddr },
    Nginx,
    Users,
}

impl Server {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Embedded { .. } => "the embedded server",
            Self::Nginx => "nginx",
            Self::Users => "your server",
        }
    }
}

pub(crate) enum Servers {
    Users(Endpoint),
    Ours { embedded: Running, bulk: SocketAddr, nginx: Option<Running>, directory: TempDir },
}

impl Servers {
    pub(crate) fn start(options: &Options, open_files: usize) -> Result<Self> {
        if let Some(url) = &options.url {
            let (url, roots) = (url.to_string(), options.roots.clone());
            return Ok(Self::Users(Endpoint { server: Server::Users, url, roots }));
        }

        let directory = tempfile::tempdir()?;
        issue_certificates(directory.path())?;
        let (embedded, bulk) = start_embedded(directory.path())?;
        let nginx = options.nginx.then(|| nginx::start(directory.path(), open_files));
        Ok(Self::Ours { embedded, bulk, nginx: nginx.transpose()?, directory })
    }

    pub(crate) fn endpoint(&self, workload: &Workload, size: usize) -> Endpoint {
        let (embedded, bulk, nginx, directory) = match self {
            Self::Users(endpoint) => return endpoint.clone(),
            Self::Ours { embedded, bulk, nginx, directory } => (embedded, *bulk, nginx, directory),
        };
        let Workload { resource, load, tls, .. } = *workload;
        let (server, running) = match nginx {
            Some(nginx) if nginx::serves(resource) && !matches!(load, Load::Transfer(_)) => {
                (Server::Nginx, nginx)
            }
            _ => (Server::Embedded { bulk }, embedded),
        };
        let (scheme, address) = if tls { ("https", running.https) } else { ("http", running.http) };
        let query = if resource == Resource::Gathered { format!("?{size}") } else { String::new() };
        let url = format!("{scheme}://{address}{}{query}", resource.path());
        Endpoint { server, url, roots: Some(directory.path().join(ROOT)) }
    }
}

/// A server's process, which ends when this is dropped.
pub(crate) struct Running {
    process: Child,
    http: SocketAddr,
    https: SocketAddr,
}

impl Drop for Running {
    fn drop(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The embedded server's `main`. It prints its addresses, and serves until its input closes.
pub(crate) fn serve(directory: &Path) -> Result<()> {
    let [http, https, bulk] = [listen()?, listen()?, listen()?];
    let addresses = [http.local_addr()?, https.local_addr()?, bulk.local_addr()?];
    let server = embedded::Server::new(http, https, directory)?;
    println!("{}", serde_json::to_string(&addresses)?);

    thread::spawn(move || bulk::serve(&bulk));
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0)
    });
    server.run()
}

fn start_embedded(directory: &Path) -> Result<(Running, SocketAddr)> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("serve").arg(directory).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = command.spawn()?;
    let mut line = String::new();
    BufReader::new(process.stdout.take().expect("piped above")).read_line(&mut line)?;
    let [http, https, bulk]: [SocketAddr; 3] =
        serde_json::from_str(&line).context("the embedded server did not start")?;
    Ok((Running { process, http, https }, bulk))
}

/// A loopback listener with the longest backlog allowed, since thousands connect at once.
fn listen() -> io::Result<TcpListener> {
    listen_with_backlog(i32::MAX)
}

fn listen_with_backlog(backlog: i32) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
    socket.listen(backlog)?;
    Ok(socket.into())
}

fn issue_certificates(directory: &Path) -> Result<()> {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    let mut root = CertificateParams::default();
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    root.distinguished_name.push(DnType::CommonName, "moorline-bench root");
    let root = CertifiedIssuer::self_signed(root, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let leaf = CertificateParams::new([Ipv4Addr::LOCALHOST.to_string()])?.signed_by(&key, &root)?;

    fs::write(directory.join(ROOT), root.pem())?;
    fs::write(directory.join(CERTIFICATE), leaf.pem())?;
    Ok(fs::write(directory.join(KEY), key.serialize_pem())?)
}

const ROOT: &str = "root.pem";
const CERTIFICATE: &str = "certificate.pem";
const KEY: &str = "key.pem";
