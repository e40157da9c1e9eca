//! Real server programs, run on loopback for the length of one test.

use std::fs::{self, File, Permissions};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{PATIENCE, Refusing, eventually, ms};

pub(crate) mod apache;
pub(crate) mod nginx;

/// A temporary directory and free ports, from which to configure a [`Daemon`].
#[derive(Debug)]
pub struct Scratch {
    directory: TempDir,
    ports: Vec<Refusing>,
}

impl Scratch {
    /// An empty directory, and no port yet.
    pub fn new() -> Self {
        // A server that is started as root reads it as another user.
        let directory =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir();
        Self { directory: directory.expect("a temporary directory"), ports: Vec::new() }
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Writes a file in the directory, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, contents).expect("a file in the temporary directory");
        path
    }

    /// Reserves a free port of 127.0.0.1, on which the daemon must listen.
    pub fn reserve(&mut self) -> SocketAddr {
        let port = Refusing::new();
        let address = port.address();
        self.ports.push(port);
        address
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

/// A running server program. Dropping it ends the program and deletes its directory.
#[derive(Debug)]
pub struct Daemon {
    child: Child,
    scratch: Scratch,
}

impl Daemon {
    /// Runs `program` in the scratch directory, and waits until it listens on every reserved port.
    ///
    /// The program must stay in the foreground. It is looked for on `PATH` and in `/usr/sbin`. The
    /// wait opens and closes one connection to each port.
    pub fn start(scratch: Scratch, program: &str, arguments: &[&str]) -> Self {
        let output = File::options()
            .create(true)
            .append(true)
            .open(scratch.path().join(OUTPUT))
            .expect("a log file");
        let child = Command::new(program)
            .args(arguments)
            .env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap_or_default()))
            .current_dir(scratch.path())
            .stdin(Stdio::null())
            .stdout(output.try_clone().expect("a second handle"))
            .stderr(output)
            // Apache httpd stops by signalling its whole process group, which must not be ours.
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {program}; is it installed? {error}"));

        let mut daemon = Self { child, scratch };
        for port in &daemon.scratch.ports {
            eventually(|| {
                assert_eq!(
                    daemon.child.try_wait().expect("its status"),
                    None,
                    "{program} ended before it listened"
                );
                TcpStream::connect(port.address()).is_ok()
            });
        }
        daemon
    }

    /// Its directory.
    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// What it has written to standard output and standard error.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.scratch.path().join(OUTPUT)).unwrap_or_default())
            .into_owned()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal)
            .expect("a child that has not been waited for");
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Ask first: a server that is killed leaves its workers behind.
        if self.is_running() {
            self.signal(Signal::TERM);
        }
        let start = Instant::now();
        while self.is_running() && start.elapsed() < PATIENCE {
            thread::sleep(ms(2));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("the server's output:\n{}", self.output());
        }
    }
}

const OUTPUT: &str = "output.log";
