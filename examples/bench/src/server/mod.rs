//! The servers, each in a process of its own on loopback.

mod black_hole;
mod bulk;
mod capacity;
mod census;
mod embedded;
mod nghttpd;
mod nginx;
mod nginx_sample;
mod relay;
mod replicas;

use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

pub(crate) use self::black_hole::BlackHole;
pub(crate) use self::capacity::CAPACITY;
pub(crate) use self::census::Census;
use self::embedded::Port;
use self::nghttpd::Nghttpd;
use self::nginx::Nginx;
pub(crate) use self::replicas::{Replicas, Trouble};
use crate::options::Options;
use crate::work::{Sample, Work};
use crate::workload::{Event, Http2Server, Load, Workload};

/// Where a trial sends its requests.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub(crate) server: Server,
    pub(crate) url: String,
    /// A PEM file of roots to trust instead of the system's.
    pub(crate) roots: Option<PathBuf>,
    /// A directory for the trial's files, which is removed when the run ends.
    pub(crate) scratch: Option<PathBuf>,
    /// The addresses of the URL's host, if that is [`Replicas::HOST`].
    #[serde(default)]
    pub(crate) replicas: Vec<SocketAddr>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Server {
    Embedded { bulk: SocketAddr },
    Nginx,
    Nghttpd,
    Users,
}

impl Server {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Embedded { .. } => "the embedded server",
            Self::Nginx => "nginx",
            Self::Nghttpd => "nghttpd",
            Self::Users => "your server",
        }
    }
}

pub(crate) enum Servers {
    Users(Endpoint),
    Ours {
        embedded: Box<Embedded>,
        nginx: Option<Box<Nginx>>,
        nghttpd: Option<Nghttpd>,
        directory: TempDir,
    },
}

impl Servers {
    pub(crate) fn start(options: &Options, programme: &[Event], open_files: usize) -> Result<Self> {
        if let Some(url) = &options.url {
            let (url, roots) = (url.to_string(), options.roots.clone());
            return Ok(Self::Users(Endpoint {
                server: Server::Users,
                url,
                roots,
                scratch: None,
                replicas: Vec::new(),
            }));
        }

        let directory = tempfile::tempdir()?;
        issue_certificates(directory.path())?;
        let samples = draw_samples(options, programme, &directory.path().join(FILES))?;
        let has_http2 = programme.iter().any(|event| event.workload.http2.is_some());
        let nghttpd = if has_http2 { nghttpd::start(directory.path())? } else { None };
        let embedded = start_embedded(directory.path(), nghttpd.as_ref().map(|it| it.http))?;
        let nginx = options.nginx.then(|| nginx::start(directory.path(), open_files, &samples));
        Ok(Self::Ours {
            embedded: Box::new(embedded),
            nginx: nginx.transpose()?.map(Box::new),
            nghttpd,
            directory,
        })
    }

    /// Where to fetch `target`, which a user's server has no need of.
    pub(crate) fn endpoint(&self, workload: &Workload, target: &str) -> Result<Endpoint> {
        let mut endpoint = self.origin(workload)?;
        if let Self::Ours { .. } = self {
            endpoint.url += target;
        }
        Ok(endpoint)
    }

    /// Fails if the workload's server is not running, and says what it needs.
    pub(crate) fn origin(&self, workload: &Workload) -> Result<Endpoint> {
        let (embedded, nginx, nghttpd, directory) = match self {
            Self::Users(endpoint) => return Ok(endpoint.clone()),
            Self::Ours { embedded, nginx, nghttpd, directory } => {
                (embedded, nginx.as_ref(), nghttpd.as_ref(), directory.path())
            }
        };
        let Workload { load, resource, work, tls, http2, .. } = *workload;
        let either = |http, https| if tls { https } else { http };
        let nghttpd = || nghttpd.context("it needs nghttpd (in Debian, nghttp2-server)");
        let (server, address) = match (http2, nginx) {
            (Some(Http2Server::Nghttpd), _) => {
                (Server::Nghttpd, either(nghttpd()?.http, nghttpd()?.https))
            }
            (Some(Http2Server::DistantNghttpd), _) => {
                nghttpd().map(|_| (Server::Nghttpd, embedded.relay))?
            }
            (Some(Http2Server::Nginx), _) => {
                let nginx = nginx.context(NEEDS_NGINX)?;
                let closing = either(nginx.closing_http2, nginx.closing_https2);
                (Server::Nginx, if work == Some(Work::Connect) { closing } else { nginx.http2 })
            }
            (None, None) if work.is_some() => bail!(NEEDS_NGINX),
            (None, Some(nginx))
                if nginx::serves(resource)
                    && !matches!(load, Load::Transfer(_) | Load::Tail(_)) =>
            {
                (Server::Nginx, either(nginx.http, nginx.https))
            }
            (None, _) => {
                (Server::Embedded { bulk: embedded.bulk }, either(embedded.http, embedded.https))
            }
        };
        let scheme = if tls { "https" } else { "http" };
        let (url, replicas) = match load {
            Load::Tail(_) => (format!("http://{}", Replicas::HOST), embedded.replicas.to_vec()),
            _ => (format!("{scheme}://{address}"), Vec::new()),
        };
        let (roots, scratch) = (Some(directory.join(ROOT)), Some(directory.to_owned()));
        Ok(Endpoint { server, url, roots, scratch, replicas })
    }
}

/// Draws all that the run will fetch, and writes each answer's body to a file in `files`.
fn draw_samples(options: &Options, programme: &[Event], files: &Path) -> Result<Vec<Sample>> {
    fs::create_dir(files)?;
    let mut samples = Vec::new();
    for round in 0..options.rounds.get() {
        for sample in programme.iter().filter_map(|event| options.sample(event.workload, round)) {
            let file = files.join(sample.name());
            if !file.exists() {
                fs::write(file, sample.encoded_answer_body()?)?;
                samples.push(sample);
            }
        }
    }
    Ok(samples)
}

pub(crate) struct Embedded {
    _process: Process,
    http: SocketAddr,
    https: SocketAddr,
    bulk: SocketAddr,
    /// Leads to nghttpd, if that runs.
    relay: SocketAddr,
    replicas: [SocketAddr; Replicas::COUNT],
}

/// A server's process, which ends when this is dropped.
struct Process(Child);

impl Process {
    /// Starts a server, and waits until it takes connections at `address`.
    fn listening(name: &str, command: &mut Command, address: SocketAddr) -> Result<Self> {
        let mut process = Self(command.spawn().with_context(|| format!("cannot run {name}"))?);
        let deadline = Instant::now() + Duration::from_secs(10);
        while TcpStream::connect(address).is_err() {
            ensure!(process.0.try_wait()?.is_none(), "{name} exited as it started");
            ensure!(Instant::now() < deadline, "{name} is not listening after 10 s");
            thread::sleep(Duration::from_millis(10));
        }
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The embedded server's `main`. It prints its addresses, and serves until its input closes.
pub(crate) fn serve(directory: &Path, relay_to: Option<SocketAddr>) -> Result<()> {
    let [http, https, bulk, relay] = [listen()?, listen()?, listen()?, listen()?];
    let addresses =
        [http.local_addr()?, https.local_addr()?, bulk.local_addr()?, relay.local_addr()?];
    let mut listeners = vec![(Port::Http, http), (Port::Https, https)];
    let mut replicas = Vec::new();
    for replica in 0..Replicas::COUNT {
        let listener = listen()?;
        replicas.push(listener.local_addr()?);
        listeners.push((Port::Replica(replica), listener));
    }
    let server = embedded::Server::new(listeners, directory)?;
    println!("{}", serde_json::to_string(&(addresses, replicas))?);

    thread::spawn(move || bulk::serve(&bulk));
    if let Some(upstream) = relay_to {
        thread::spawn(move || relay::serve(&relay, upstream));
    }
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0)
    });
    server.run()
}

fn start_embedded(directory: &Path, relay_to: Option<SocketAddr>) -> Result<Embedded> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("serve").arg(directory).args(relay_to.map(|address| address.to_string()));
    let mut process = Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    let mut line = String::new();
    BufReader::new(process.0.stdout.take().expect("piped above")).read_line(&mut line)?;
    let ([http, https, bulk, relay], replicas): ([SocketAddr; 4], _) =
        serde_json::from_str(&line).context("the embedded server did not start")?;
    Ok(Embedded { _process: process, http, https, bulk, relay, replicas })
}

/// Looks on the PATH and in /usr/sbin, where Debian keeps servers off an ordinary user's PATH.
fn locate(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let directories = env::split_paths(&path).chain(["/usr/sbin".into()]);
    directories.map(|directory| directory.join(program)).find(|file| file.is_file())
}

/// Addresses for a server that cannot report a port of its own choosing.
fn free_addresses<const N: usize>() -> io::Result<[SocketAddr; N]> {
    let mut addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)); N];
    // All are held until the end, so that no port is given twice.
    let mut listeners = Vec::new();
    for address in &mut addresses {
        let listener = listen()?;
        *address = listener.local_addr()?;
        listeners.push(listener);
    }
    Ok(addresses)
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

const NEEDS_NGINX: &str = "it needs --nginx";
/// The directory that nginx and nghttpd serve.
const FILES: &str = "files";
const ROOT: &str = "root.pem";
const CERTIFICATE: &str = "certificate.pem";
const KEY: &str = "key.pem";
