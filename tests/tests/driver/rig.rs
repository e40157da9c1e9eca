//! Driven clients, and bounds on tests that could hang their own thread.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use moorline::{Client, ClientBuilder, Driver, Error, ErrorKind};
use moorline_tests::{Outcome, PATIENCE, Server, builder, echo_target};

pub(crate) const NOW: Option<Duration> = Some(Duration::ZERO);

/// Runs `test` on a thread of its own, so that a hang becomes a failure.
pub(crate) fn bounded(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let name = thread::current().name().unwrap_or_default().to_owned();
    let thread = thread::Builder::new().name(name).spawn(move || {
        let _alive = alive;
        test();
    });
    assert_ne!(ended.recv_timeout(PATIENCE), Err(RecvTimeoutError::Timeout), "the test hangs");
    thread.unwrap().join().unwrap_or_else(|panic| panic::resume_unwind(panic));
}

pub(crate) fn driven() -> (Client, Driver) {
    driven_with(builder())
}

pub(crate) fn driven_with(settings: ClientBuilder) -> (Client, Driver) {
    settings.io_threads(1).build_driven().expect("valid settings")
}

/// Turns with no limit on the sleep, so a lost wake-up is a hang.
pub(crate) fn turn_until(driver: &mut Driver, mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        assert!(driver.turn(None), "the client has ended");
    }
}

/// A server that answers each request with its target.
pub(crate) fn mirror() -> Server {
    Server::start(echo_target)
}

/// The body of a response that must have come.
#[track_caller]
pub(crate) fn body(outcome: Outcome) -> String {
    String::from_utf8(outcome.unwrap().into_body().into()).unwrap()
}

/// The kind of the error, if there is one.
pub(crate) fn kind<T>(result: Result<T, Error>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// Turns until `condition` holds, which nothing that wakes the driver need announce.
pub(crate) fn turn_while_waiting_for(driver: &mut Driver, mut condition: impl FnMut() -> bool) {
    while !condition() {
        driver.turn(Some(Duration::from_millis(1)));
    }
}

/// What callbacks have noted. It is not `Send`, and clones share it.
pub(crate) struct Log<T>(Rc<RefCell<Vec<T>>>);

impl<T> Log<T> {
    pub(crate) fn push(&self, entry: T) {
        self.0.borrow_mut().push(entry);
    }

    /// A callback that notes what `look` makes of its argument.
    pub(crate) fn noting<A, F: FnOnce(A) -> T>(&self, look: F) -> impl FnOnce(A) + use<A, F, T> {
        let log = self.clone();
        move |argument| log.push(look(argument))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.borrow().len()
    }

    pub(crate) fn take(&self) -> Vec<T> {
        self.0.take()
    }

    /// Whether every callback that had a clone has been dropped.
    pub(crate) fn has_no_other_owner(&self) -> bool {
        Rc::strong_count(&self.0) == 1
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
