//! The one place that decides who turns a client's IO reactors.

use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use moorline::{Client, ClientBuilder, Driver};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A threading mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The client's own threads, from `build`.
    Threaded,
    /// One [`Driver`], from `build_driven`. A thread of the kit turns it, so that a test may block in
    /// any way. That thread is called `moorline-io-0`, like the one that it stands in for.
    Driven,
}

impl Mode {
    /// What `MOORLINE_MODE` names, or else the threaded mode.
    pub fn under_test() -> Self {
        match env::var("MOORLINE_MODE").as_deref() {
            Err(env::VarError::NotPresent) | Ok("threaded") => Self::Threaded,
            Ok("driven") => Self::Driven,
            other => panic!("MOORLINE_MODE must be `threaded` or `driven`, and is {other:?}"),
        }
    }

    /// How many IO reactors a client has that is launched with `io_threads(asked)`.
    pub fn reactors(asked: usize) -> usize {
        match Self::under_test() {
            Self::Threaded => asked,
            Self::Driven => 1,
        }
    }
}

/// Builds a client in the [`Mode`] under test.
pub trait Launch {
    /// Builds the client, and panics if the settings are refused.
    fn launch(self) -> Client;
}

impl Launch for ClientBuilder {
    #[track_caller]
    fn launch(self) -> Client {
        if Mode::under_test() == Mode::Threaded {
            return self.build().expect("valid settings");
        }
        let (sender, built) = mpsc::channel();
        let drive = move || match self.io_threads(1).build_driven() {
            Ok((client, driver)) => {
                sender.send(Ok(client)).expect("the test waits");
                turn_to_the_end(driver);
            }
            Err(error) => sender.send(Err(error)).expect("the test waits"),
        };
        thread::Builder::new().name("moorline-io-0".into()).spawn(drive).expect("a thread");
        built.recv().expect("a result").expect("valid settings")
    }
}

/// Sleeps by turns in the driver and on its descriptor, so that the tests cover both.
fn turn_to_the_end(mut driver: Driver) {
    while driver.turn(None) {
        let limit = driver.prepare_to_sleep().and_then(|limit| Timespec::try_from(limit).ok());
        // A signal only brings the turn forward.
        _ = poll(&mut [PollFd::new(&driver, PollFlags::IN)], limit.as_ref());
        driver.turn(Some(Duration::ZERO));
    }
}
