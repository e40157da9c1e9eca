//! Checks the reactor's own wake-up code under every interleaving that loom can find.

use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::atomic::AtomicUsize;
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;

#[path = "../src/wakeup.rs"]
mod wakeup;

mod sync {
    pub(crate) use loom::sync::atomic::{AtomicBool, fence};
}

/// The mailbox, with a counter for its queue and the weakest ordering that a queue could have.
#[derive(Default)]
struct Mailbox {
    posted: AtomicUsize,
    asleep: wakeup::SleepFlag,
    /// Stands for the eventfd: a wake-up that comes before the wait is kept.
    rung: Mutex<bool>,
    bell: Condvar,
}

impl Mailbox {
    fn post(&self) {
        self.posted.fetch_add(1, Release);
        self.wake();
    }

    fn wake(&self) {
        if self.asleep.claim_wake_up() {
            *self.rung.lock().unwrap() = true;
            self.bell.notify_one();
        }
    }

    fn wait_for_bell(&self) {
        let mut rung = self.rung.lock().unwrap();
        while !std::mem::take(&mut *rung) {
            rung = self.bell.wait(rung).unwrap();
        }
    }
}

/// How a reactor sleeps until there may be work.
type Sleep = fn(&Mailbox, has_work: &dyn Fn() -> bool);

fn in_its_turn(mailbox: &Mailbox, has_work: &dyn Fn() -> bool) {
    mailbox.asleep.sleep_unless(has_work, || mailbox.wait_for_bell());
}

/// As with `prepare_to_sleep`, the flag stays up even if there is work.
fn in_the_users_loop(mailbox: &Mailbox, has_work: &dyn Fn() -> bool) {
    mailbox.asleep.raise();
    if !has_work() {
        mailbox.wait_for_bell();
    }
    mailbox.asleep.lower();
}

/// The user's loop may wake for a reason of its own, and prepare again with no turn between.
fn in_a_loop_that_prepares_twice(mailbox: &Mailbox, has_work: &dyn Fn() -> bool) {
    mailbox.asleep.raise();
    // An edge-triggered watcher is told once.
    *mailbox.rung.lock().unwrap() = false;
    in_the_users_loop(mailbox, has_work);
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(model);
}

/// A lost wake-up leaves the reactor asleep for ever, which loom reports as a deadlock.
fn every_message_is_seen(senders: usize, messages_each: usize, sleep: Sleep) {
    check(move || {
        let mailbox = Arc::new(Mailbox::default());
        for _ in 0..senders {
            let mailbox = mailbox.clone();
            thread::spawn(move || (0..messages_each).for_each(|_| mailbox.post()));
        }
        let mut seen = 0;
        while seen < senders * messages_each {
            sleep(&mailbox, &|| mailbox.posted.load(Acquire) > seen);
            seen = mailbox.posted.load(Acquire);
        }
        assert_eq!(seen, senders * messages_each);
    });
}

#[test]
fn no_wake_up_is_lost_between_one_senders_messages() {
    every_message_is_seen(1, 2, in_its_turn);
}

#[test]
fn no_wake_up_is_lost_between_two_senders() {
    every_message_is_seen(2, 1, in_its_turn);
}

#[test]
fn no_wake_up_is_lost_while_the_user_sleeps_in_a_loop_of_their_own() {
    for sleep in [in_the_users_loop, in_a_loop_that_prepares_twice] {
        every_message_is_seen(1, 2, sleep);
        every_message_is_seen(2, 1, sleep);
    }
}

/// Its own mail is in no shared queue, and another sender may be claiming the wake-up just then.
#[test]
fn the_reactors_own_thread_can_send_after_it_has_prepared_to_sleep() {
    check(|| {
        let mailbox = Arc::new(Mailbox::default());
        let for_sender = mailbox.clone();
        thread::spawn(move || for_sender.post());
        mailbox.asleep.raise();
        mailbox.wake();
        mailbox.wait_for_bell();
    });
}
