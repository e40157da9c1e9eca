//! Running one test again, alone in a process of its own.
//!
//! Tests share a process, so one that counts descriptors or threads, sets a limit, a signal action
//! or a logger, or needs an environment variable, has to leave it. Call these functions on the
//! test's own thread, once per test: the thread's name tells which test to run.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::NamedTempFile;

use crate::{PATIENCE, ms};

/// Runs `body` in a child process, and fails if it fails there.
#[track_caller]
pub fn isolated(body: impl FnOnce()) {
    if is_current() { body() } else { rerun(&[]) }
}

/// Whether this process is the child.
///
/// With [`rerun`], this splits a test in two when the parent has work of its own, such as serving
/// the child:
///
/// ```no_run
/// # use moorline_tests::{Server, child, ok};
/// if child::is_current() {
///     let url = std::env::var("URL").unwrap();
///     // Send a request to `url`.
///     return;
/// }
/// let server = Server::replying(|_| ok("hello"));
/// child::rerun(&[("URL", &server.url("/"))]);
/// assert_eq!(server.accepts(), 1);
/// ```
pub fn is_current() -> bool {
    env::var_os(MARKER).is_some()
}

/// Runs the current test in a child process with these variables set, and fails if it fails there.
///
/// The child inherits no proxy variable.
#[track_caller]
pub fn rerun(variables: &[(&str, &str)]) {
    // Longer than a wait in the child, whose own message says more.
    rerun_within(3 * PATIENCE, variables);
}

/// Like [`rerun`], for a child that may take as long as `limit`.
#[track_caller]
pub fn rerun_within(limit: Duration, variables: &[(&str, &str)]) {
    assert!(!is_current(), "a child does not start another");
    let log = NamedTempFile::new().expect("a file for the child's output");
    let output = log.reopen().expect("a handle for the child");

    let mut command = Command::new(env::current_exe().expect("the test program's path"));
    command.args([
        "--exact",
        thread::current().name().expect("a test's thread"),
        "--include-ignored",
        "--nocapture",
    ]);
    for (name, _) in
        env::vars_os().filter(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy"))
    {
        command.env_remove(name);
    }
    command.env(MARKER, "1").envs(variables.iter().copied());
    command
        .stdin(Stdio::null())
        .stdout(output.try_clone().expect("a second handle"))
        .stderr(output);

    let start = Instant::now();
    let mut child = command.spawn().expect("a child process");
    while child.try_wait().expect("the child's status").is_none() && start.elapsed() < limit {
        thread::sleep(ms(5));
    }
    child.kill().expect("a child that has ended or can be ended");
    let status = child.wait().expect("the child's status");

    let output = fs::read(log.path()).expect("the child's output");
    let output = String::from_utf8_lossy(&output);
    print!("{output}");
    assert!(status.success(), "the child ended with {status} after {:?}", start.elapsed());
    assert!(output.contains("ok. 1 passed"), "the child did not run the test");
}

const MARKER: &str = "MOORLINE_TEST_CHILD";
