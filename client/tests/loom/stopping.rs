//! A send, a last completion and a close, all at once.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread;

use crate::lifecycle::{Caller, Lifecycle};
use crate::outcomes;

#[test]
fn the_threads_end_once_and_never_under_a_request() {
    let admitted = outcomes(|| {
        let engine = Arc::new(Engine::default());
        assert!(engine.lifecycle.enlist(Caller::Client, || engine.stop()));
        let reactor = engine.spawn(Engine::retire);
        let caller = engine.spawn(|engine| engine.send(Caller::Client));
        engine.lifecycle.close(|| engine.stop());
        reactor.join().unwrap();
        let was_admitted = caller.join().unwrap();
        engine.assert_stopped_once();
        was_admitted
    });
    assert_eq!(admitted, [false, true]);
}

#[test]
fn a_lease_holder_sends_during_the_grace_and_not_after_it() {
    let admitted = outcomes(|| {
        let engine = Arc::new(Engine::default());
        engine.lifecycle.extend();
        engine.lifecycle.close(|| engine.stop());
        let holder = engine.spawn(|engine| {
            let was_admitted = engine.send(Caller::LeaseHolder);
            engine.retire();
            was_admitted
        });
        assert!(!engine.send(Caller::Client));
        engine.lifecycle.seal();
        assert!(!engine.send(Caller::LeaseHolder));
        let was_admitted = holder.join().unwrap();
        engine.assert_stopped_once();
        was_admitted
    });
    assert_eq!(admitted, [false, true]);
}

#[derive(Default)]
struct Engine {
    lifecycle: Lifecycle,
    stops: AtomicUsize,
}

impl Engine {
    /// One request from start to end. Returns whether it was admitted.
    fn send(&self, caller: Caller) -> bool {
        let is_admitted = self.lifecycle.enlist(caller, || self.stop());
        if is_admitted {
            assert!(!self.lifecycle.has_stopped(), "no thread is left to serve the request");
            self.retire();
        }
        is_admitted
    }

    fn retire(&self) {
        self.lifecycle.retire(|| self.stop());
    }

    fn stop(&self) {
        self.stops.fetch_add(1, Relaxed);
    }

    fn assert_stopped_once(&self) {
        assert!(!self.send(Caller::Client) && !self.send(Caller::LeaseHolder));
        assert_eq!((self.lifecycle.has_stopped(), self.stops.load(Relaxed)), (true, 1));
    }

    fn spawn<T: 'static>(self: &Arc<Self>, work: fn(&Self) -> T) -> thread::JoinHandle<T> {
        let engine = self.clone();
        thread::spawn(move || work(&engine))
    }
}
