//! The caller-driven mode: the one IO reactor of a client, turned by the thread that built it.
//!
//! The reactor never leaves that thread, which keeps a list of those it has (`residents`). So a send
//! there needs no channel, and a call that blocks there can turn the reactors that it would
//! otherwise wait for in vain (`blocking`).

mod alarm;
mod blocking;
mod residents;
mod tasks;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use moorline_reactor::IoReactor;

use self::alarm::Alarm;
pub(super) use self::residents::{post_between_turns, resident};
use self::tasks::Tasks;
use super::shared::{Engine, Mail, Mailboxes};
use super::worker::Runner;
use crate::sync::{forbid_blocking, is_in_turn, release_bound_memory};

pub(crate) struct DrivenReactor {
    engine: Arc<Engine>,
    /// It is borrowed during a turn, and gone once the engine has stopped.
    runner: RefCell<Option<Runner>>,
    /// A copy of the runner's descriptor, so that the user's loop can keep it after the stop.
    descriptor: OwnedFd,
    /// What this thread has posted between two turns.
    inbox: RefCell<VecDeque<Mail>>,
    alarm: Alarm,
    tasks: Tasks,
    busy_poll: Duration,
    state: Cell<State>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Awake,
    /// The thread may be asleep on the descriptor, so even its own mail must make that readable.
    Asleep,
    /// The driver was dropped in a callback, and the reactor is stopped when that turn is over.
    Abandoned,
    Stopped,
}

impl DrivenReactor {
    pub(super) fn new(
        engine: Arc<Engine>,
        reactor: IoReactor<Mail>,
        busy_poll: Duration,
    ) -> io::Result<Rc<Self>> {
        let descriptor = reactor.as_fd().try_clone_to_owned()?;
        let reactor = Rc::new(Self {
            runner: RefCell::new(Some(Runner::new(engine.clone(), 0, reactor, busy_poll))),
            alarm: Alarm::new(engine.mailboxes.sender(0)),
            tasks: Tasks::new(engine.mailboxes.sender(0)),
            engine,
            descriptor,
            inbox: RefCell::default(),
            busy_poll,
            state: Cell::new(State::Awake),
        });
        residents::add(reactor.clone());
        Ok(reactor)
    }

    /// Does one turn, which sleeps for at most `timeout`. It must not be called in a turn.
    pub(crate) fn turn(self: &Rc<Self>, timeout: Option<Duration>) {
        match timeout {
            _ if !self.is_running() => {}
            Some(timeout) if !timeout.is_zero() && timeout < POLL_RESOLUTION => {
                blocking::turn_together(std::slice::from_ref(self), Some(timeout), &|| false);
            }
            _ => self.turn_unless(timeout.map(whole_milliseconds), Caller::Loop),
        }
    }

    /// Has any later mail make the descriptor readable. Returns how long the thread may sleep on it.
    pub(crate) fn prepare_to_sleep(&self) -> Option<Duration> {
        if !self.is_running() {
            return None;
        }
        self.state.set(State::Asleep);
        let limit = self.runner.borrow().as_ref()?.prepare_to_sleep();
        if self.has_work() { Some(Duration::ZERO) } else { limit }
    }

    /// Undoes `prepare_to_sleep`, so that mail costs no wake-up.
    pub(crate) fn end_sleep(&self) {
        if self.state.get() != State::Asleep {
            return;
        }
        self.state.set(State::Awake);
        if let Some(runner) = &*self.runner.borrow() {
            runner.end_sleep();
        }
    }

    pub(crate) fn spawn(&self, future: Pin<Box<dyn Future<Output = ()>>>) {
        self.tasks.spawn(future);
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state.get() != State::Stopped && !self.engine.process.has_forked()
    }

    /// Fails what is in flight, and stops.
    pub(crate) fn abandon(&self) {
        // After a `fork` the list keeps the reactor, so that the parent's sockets are left alone.
        if !self.is_running() {
            return;
        }
        self.engine.abort();
        if is_in_turn() {
            // No callback may run inside another.
            self.state.set(State::Abandoned);
        } else {
            self.turn_until_stopped();
        }
    }

    /// The engine must have been aborted.
    fn turn_until_stopped(&self) {
        while self.is_running() {
            self.turn_unless(None, Caller::Loop);
        }
    }

    fn turn_unless(&self, timeout: Option<Duration>, caller: Caller<'_>) {
        self.end_sleep();
        self.engine.threads.note_driver_step();
        let is_running = self.turn_runner(timeout, caller);
        self.engine.threads.note_driver_step();
        if !is_running {
            self.stop();
        }
        while let Some(abandoned) = residents::find(|it| it.state.get() == State::Abandoned) {
            abandoned.state.set(State::Awake);
            abandoned.turn_until_stopped();
        }
    }

    /// Returns false once the engine has stopped.
    fn turn_runner(&self, mut timeout: Option<Duration>, caller: Caller<'_>) -> bool {
        let mut runner = self.runner.borrow_mut();
        let runner = runner.as_mut().expect("a reactor that is running has its runner");
        runner.take_mail(&mut self.inbox.borrow_mut());
        let has_polled_tasks = self.poll_tasks(runner);
        let has_news = runner.handle_mail_early() || has_polled_tasks;
        if has_news && matches!(caller, Caller::Loop) {
            timeout = Some(Duration::ZERO);
        }
        let is_running = runner.turn_unless(timeout, || {
            self.has_work() || matches!(caller, Caller::Blocking(is_woken) if is_woken())
        });
        if self.poll_tasks(runner) {
            runner.handle_mail_early();
        }
        is_running
    }

    /// Returns whether there was one to poll.
    fn poll_tasks(&self, runner: &mut Runner) -> bool {
        let are_any_woken = self.tasks.are_any_woken();
        if are_any_woken {
            runner.within_turn(|| self.tasks.poll_woken());
        }
        are_any_woken
    }

    /// Whether there is work that the runner does not know of.
    fn has_work(&self) -> bool {
        !self.inbox.borrow().is_empty() || self.tasks.are_any_woken()
    }

    fn stop(&self) {
        self.state.set(State::Stopped);
        residents::remove(self);
        // Every request has completed, so no mail that is left holds one.
        drop((self.runner.take(), self.inbox.take()));
        self.engine.join_threads();
        // This comes first, so that a task which awaits the shutdown sees it.
        self.engine.note_reactor_ended();
        forbid_blocking(|| self.tasks.finish());
        release_bound_memory();
        self.engine.threads.driver_stopped.open();
    }

    fn post(&self, mail: Mail) {
        self.inbox.borrow_mut().push_back(mail);
        if self.state.get() == State::Asleep {
            self.alarm.wake_reactor();
        }
    }

    fn owns(&self, mailboxes: &Mailboxes) -> bool {
        std::ptr::eq(&self.engine.mailboxes, mailboxes)
    }
}

impl AsFd for DrivenReactor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// Who turns, which says what must end the turn's sleep.
#[derive(Clone, Copy)]
enum Caller<'a> {
    /// A loop that may be waiting for anything that the turn does.
    Loop,
    /// A blocking call, with the test of whether its waker has been woken.
    Blocking(&'a dyn Fn() -> bool),
}

/// Rounds down, since the reactor would round up.
fn whole_milliseconds(time: Duration) -> Duration {
    Duration::new(time.as_secs(), time.subsec_millis() * 1_000_000)
}

const POLL_RESOLUTION: Duration = Duration::from_millis(1);
