//! Which of two attempts at one request gets its recipient.
//!
//! The attempts may be on different reactors. The prize lies under a lock, and whoever takes it out
//! completes the request. This decides a race, so the model check compiles it.

use std::sync::Arc;

use crate::sync::Mutex;

/// One attempt's place in a race. It must end in a prize, or in [`leave`](Self::leave).
pub(super) struct Entrant<Prize, R> {
    race: Arc<Mutex<State<Prize>>>,
    rival: R,
}

/// How one attempt reaches the other, which may have ended. Neither call is made under the lock.
pub(super) trait Rival {
    /// It has lost, and must give up.
    fn dismiss(&self);

    /// If it holds a poor answer, it must call [`Entrant::claim_if_alone`].
    fn wake(&self);
}

struct State<Prize> {
    prize: Option<Prize>,
    field: Field,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    BothRun,
    /// One has a poor answer, and waits to see whether the other does better.
    OneHolds,
    OneHasLeft,
}

impl<Prize, R: Rival> Entrant<Prize, R> {
    /// The entrants of the two `runners`, in that order.
    pub(super) fn pair(prize: Prize, [first, second]: [R; 2]) -> [Self; 2] {
        let race = Arc::new(Mutex::new(State { prize: Some(prize), field: Field::BothRun }));
        [Self { race: race.clone(), rival: second }, Self { race, rival: first }]
    }

    /// Takes the prize, unless the rival has. Then a dismissal is on its way.
    pub(super) fn claim(&self) -> Option<Prize> {
        let prize = self.race.lock().prize.take()?;
        self.rival.dismiss();
        Some(prize)
    }

    /// Claims with a poor answer, unless the rival may yet do better. Then the attempt must hold its
    /// answer until it is woken or dismissed.
    pub(super) fn claim_or_hold(&self) -> Option<Prize> {
        let mut state = self.race.lock();
        if state.field == Field::BothRun {
            state.field = Field::OneHolds;
            return None;
        }
        drop(state);
        self.claim()
    }

    pub(super) fn claim_if_alone(&self) -> Option<Prize> {
        let mut state = self.race.lock();
        if state.field == Field::OneHasLeft { state.prize.take() } else { None }
    }

    pub(super) fn has_lost(&self) -> bool {
        self.race.lock().prize.is_none()
    }

    /// The attempt has failed. `note` adds what it knows to the prize, which goes to the last to fail.
    pub(super) fn leave(self, note: impl FnOnce(&mut Prize)) -> Option<Prize> {
        let mut state = self.race.lock();
        note(state.prize.as_mut()?);
        match std::mem::replace(&mut state.field, Field::OneHasLeft) {
            Field::OneHasLeft => return state.prize.take(),
            Field::BothRun => {}
            Field::OneHolds => {
                drop(state);
                self.rival.wake();
            }
        }
        None
    }
}
