//! Two attempts at one request, on two reactors, against each other and against the caller.
//!
//! The race and the signals are the real code. An attempt sleeps until it is told of a signal, as it
//! would on its reactor, so a signal that is lost shows as a deadlock.

use std::sync::Arc;
use std::task::Wake;

use loom::thread;

use crate::race::{Entrant, Rival};
use crate::signals::{Place, Signal, Signals};
use crate::{Bell, outcomes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Meets {
    Good,
    Poor,
    Error,
    Silence,
}

/// Which attempt has completed the request, and with what. `Silence` stands for a cancel.
type End = (usize, Meets);

#[test]
fn of_two_good_heads_one_wins() {
    assert_eq!(outcomes(|| race([Meets::Good; 2], false)), [(0, Meets::Good), (1, Meets::Good)]);
}

#[test]
fn a_good_head_beats_whatever_else_comes_first() {
    assert_eq!(outcomes(|| race([Meets::Poor, Meets::Good], false)), [(1, Meets::Good)]);
    assert_eq!(outcomes(|| race([Meets::Good, Meets::Error], false)), [(0, Meets::Good)]);
    assert_eq!(outcomes(|| race([Meets::Silence, Meets::Good], false)), [(1, Meets::Good)]);
    assert_eq!(outcomes(|| race([Meets::Good, Meets::Silence], false)), [(0, Meets::Good)]);
}

#[test]
fn a_poor_head_beats_an_error() {
    assert_eq!(outcomes(|| race([Meets::Poor, Meets::Error], false)), [(0, Meets::Poor)]);
    assert_eq!(outcomes(|| race([Meets::Error, Meets::Poor], false)), [(1, Meets::Poor)]);
}

#[test]
fn of_two_that_fare_badly_the_last_completes() {
    assert_eq!(outcomes(|| race([Meets::Poor; 2], false)), [(0, Meets::Poor), (1, Meets::Poor)]);
    assert_eq!(outcomes(|| race([Meets::Error; 2], false)), [(0, Meets::Error), (1, Meets::Error)]);
}

#[test]
fn a_cancel_at_any_time_reaches_both() {
    let cancelled = [(0, Meets::Silence), (1, Meets::Silence)];
    assert_eq!(outcomes(|| race([Meets::Silence; 2], true)), cancelled);
    assert!(outcomes(|| race([Meets::Error, Meets::Silence], true)).contains(&cancelled[1]));
}

/// Forks an attempt that is on a connection, and lets each of the two meet its fate.
fn race(fates: [Meets; 2], is_cancelled: bool) -> End {
    let [original, copy] = [(); 2].map(|()| Attempt::new());
    assert!(original.0.signals.move_to(Place::On(())));
    let caller = is_cancelled.then(|| {
        let handle = original.clone();
        thread::spawn(move || handle.raise(Signal::Cancel))
    });

    let [first, second] = Entrant::pair((), [original.clone(), copy.clone()]);
    if !original.0.signals.pass_to(copy.clone()) {
        copy.dismiss();
    }
    let other_reactor = thread::spawn(move || {
        let is_wanted = copy.0.signals.move_to(Place::On(()));
        if is_wanted { copy.run(second, fates[1]) } else { leave(second, Meets::Silence) }
    });
    let ends = [original.run(first, fates[0]), other_reactor.join().unwrap()];
    caller.into_iter().for_each(|caller| caller.join().unwrap());
    match ends {
        [Some(end), None] => (0, end),
        [None, Some(end)] => (1, end),
        _ => panic!("the request must end once, and its ends are {ends:?}"),
    }
}

fn leave(entrant: Entrant<(), Attempt>, end: Meets) -> Option<Meets> {
    entrant.leave(|()| {}).map(|()| end)
}

#[derive(Clone)]
struct Attempt(Arc<Control>);

struct Control {
    signals: Signals<(), (), Attempt>,
    mail: Arc<Bell>,
}

impl Attempt {
    fn new() -> Self {
        Self(Arc::new(Control { signals: Signals::new(), mail: Arc::default() }))
    }

    /// Returns how this attempt has completed the request, if it has.
    fn run(&self, entrant: Entrant<(), Self>, fate: Meets) -> Option<Meets> {
        let prize = match fate {
            Meets::Good => entrant.claim(),
            Meets::Poor => entrant.claim_or_hold(),
            Meets::Error => return leave(entrant, fate),
            Meets::Silence => None,
        };
        if prize.is_some() {
            return Some(fate);
        }
        loop {
            self.0.mail.wait();
            *self.0.mail.is_rung.lock() = false;
            if self.0.signals.take().cancel {
                return leave(entrant, Meets::Silence);
            }
            if fate != Meets::Silence && entrant.claim_if_alone().is_some() {
                return Some(fate);
            }
        }
    }

    fn raise(&self, signal: Signal) {
        let (place, follower) = self.0.signals.raise_and_pass(signal);
        if let Some(follower) = follower {
            follower.raise(signal);
        }
        self.tell(place);
    }

    fn tell(&self, place: Option<Place<(), ()>>) {
        if place.is_some() {
            self.0.mail.wake_by_ref();
        }
    }
}

impl Rival for Attempt {
    fn dismiss(&self) {
        self.tell(self.0.signals.raise(Signal::Cancel));
    }

    fn wake(&self) {
        self.tell(self.0.signals.raise(Signal::Wake));
    }
}
