//! A hedge forks a request in two, and the one that goes on gets the user's recipient back.
//!
//! A request that may be hedged has a [`Racer`] for its recipient. While two attempts run, the real
//! recipient lies in their `race`, and neither can call it. An attempt takes it before its head or its
//! failure goes to the rules. So redirects, replays and retries only ever see a request that is alone.

use std::mem;
use std::time::Instant;

use moorline_pool::LeaseId;

use super::fallback::Fallback;
use super::race::{Entrant, Rival};
use super::signals::Signal;
use super::{
    Arrival, BufferCache, Common, Finished, Flow, Handle, ReaderProbe, Recipient, Request,
};
use crate::message::{Delivery, Error, ResponseHead};
use crate::meters::RequestMeter;
use crate::policy::history::Binding;
use crate::policy::replay::is_safe_to_repeat;
use crate::sync::contain;

pub(crate) struct Racer {
    standing: Standing,
    collects: bool,
}

enum Standing {
    Alone(Box<dyn Recipient>),
    Racing(Entrant<Prize, Handle>, Role),
    /// The rival completes the request.
    Out,
}

#[derive(Clone, Copy)]
enum Role {
    Original,
    Copy(LeaseId),
}

/// What a request has only once, however many attempts it has.
struct Prize {
    recipient: Box<dyn Recipient>,
    meter: RequestMeter,
    fallback: Option<Box<Fallback>>,
    /// How far the attempts came that have failed.
    delivery: Delivery,
}

/// On what terms an attempt with a head asks for the recipient.
#[derive(Clone, Copy)]
pub(crate) enum Bid {
    /// Whatever the rival might bring.
    Firm,
    /// Unless the rival might do better.
    Poor,
    /// As before, now that the rival may have failed.
    Renewed,
}

impl Racer {
    pub(crate) fn new(recipient: impl Recipient + 'static) -> Self {
        Self { collects: recipient.collects(), standing: Standing::Alone(Box::new(recipient)) }
    }

    fn recipient(&mut self) -> &mut dyn Recipient {
        match &mut self.standing {
            Standing::Alone(recipient) => &mut **recipient,
            Standing::Racing(..) | Standing::Out => unreachable!("only a winner is delivered"),
        }
    }
}

impl Request {
    /// Makes the copy that is to be sent on `lease`. It is for a request that
    /// [`may_fork`](Self::may_fork), whose owner has counted the copy in.
    pub(crate) fn fork(&mut self, lease: LeaseId, now: Instant) -> Box<Self> {
        let message = self.message.try_clone().expect("only a body that can be copied is hedged");
        let original = &mut self.common;
        contain("the metrics recorder", || original.meter.count_hedge());
        let copy = Common {
            handle: original.handle.sibling(),
            options: original.options.clone(),
            deadline: original.deadline,
            trace: original.trace.fork(now),
            meter: RequestMeter::default(),
        };

        let racer = self.recipient.as_racer().expect("only a racer is watched");
        let Standing::Alone(recipient) = mem::replace(&mut racer.standing, Standing::Out) else {
            unreachable!("an attempt begins alone, and has one copy");
        };
        let meter = mem::take(&mut original.meter);
        let prize =
            Prize { recipient, meter, fallback: self.fallback.take(), delivery: Delivery::NotSent };
        let [first, second] = Entrant::pair(prize, [original.handle.clone(), copy.handle.clone()]);
        racer.standing = Standing::Racing(first, Role::Original);
        original.handle.pass_signals_to(&copy.handle);

        let standing = Standing::Racing(second, Role::Copy(lease));
        let mut copy = Self::new(copy, message, Racer { standing, collects: racer.collects });
        copy.history = self.history;
        copy
    }

    /// Whether the attempt that the request is about to make may have a copy. A copy has none.
    pub(crate) fn may_fork(&mut self) -> bool {
        let is_alone = |racer: &mut Racer| matches!(racer.standing, Standing::Alone(_));
        self.recipient.as_racer().is_some_and(is_alone)
            && self.history.binding == Binding::Pool
            && is_safe_to_repeat(&self.message.method, self.common.options.replay)
            && self.message.body.can_be_copied()
    }

    #[cfg(feature = "cookies")]
    pub(super) fn is_racing(&mut self) -> bool {
        self.recipient.as_racer().is_some_and(|it| matches!(it.standing, Standing::Racing(..)))
    }

    pub(crate) fn has_lost_race(&mut self) -> bool {
        let standing = self.recipient.as_racer().map(|racer| &racer.standing);
        matches!(standing, Some(Standing::Racing(entrant, _)) if entrant.has_lost())
    }

    /// Returns whether the request has its recipient now. If not, a signal will follow.
    pub(crate) fn bid(&mut self, bid: Bid) -> bool {
        let Some(racer) = self.recipient.as_racer() else { return true };
        let Standing::Racing(entrant, role) = &racer.standing else { return true };
        let role = *role;
        let prize = match bid {
            Bid::Firm => entrant.claim(),
            Bid::Poor => entrant.claim_or_hold(),
            Bid::Renewed => entrant.claim_if_alone(),
        };
        let Some(prize) = prize else { return false };
        racer.standing = prize.award(&mut self.common, &mut self.fallback);
        if let Role::Copy(lease) = role {
            self.common.trace.info.hedge_won = true;
            self.common.handle.owner().note_hedge_won(lease);
            contain("the metrics recorder", || self.common.meter.count_hedge_won());
        }
        true
    }
}

impl<R: Recipient + ?Sized> Request<R> {
    /// The attempt has failed. Returns whether that is the end of it, as its rival goes on.
    pub(super) fn yields_to_rival(&mut self) -> bool {
        let Some(racer) = self.recipient.as_racer() else { return false };
        let delivery = self.common.trace.delivery();
        racer.standing = match mem::replace(&mut racer.standing, Standing::Out) {
            Standing::Racing(entrant, _) => entrant
                .leave(|prize| prize.delivery = prize.delivery.max(delivery))
                .map_or(Standing::Out, |prize| prize.award(&mut self.common, &mut self.fallback)),
            settled => settled,
        };
        matches!(racer.standing, Standing::Out)
    }
}

impl Prize {
    fn award(self, winner: &mut Common, fallback: &mut Option<Box<Fallback>>) -> Standing {
        *fallback = self.fallback;
        winner.meter = self.meter;
        winner.trace.reach(self.delivery);
        Standing::Alone(self.recipient)
    }
}

impl Rival for Handle {
    fn dismiss(&self) {
        self.raise_here(Signal::Cancel);
    }

    fn wake(&self) {
        self.raise_here(Signal::Wake);
    }
}

impl Recipient for Racer {
    fn collects(&self) -> bool {
        self.collects
    }

    fn head(&mut self, head: &ResponseHead<'_>, arrival: Arrival<'_>) -> Result<Flow, Error> {
        self.recipient().head(head, arrival)
    }

    fn data(&mut self, data: &[u8], buffers: &mut BufferCache) -> Flow {
        self.recipient().data(data, buffers)
    }

    fn last_read(&self) -> Option<Instant> {
        let Standing::Alone(recipient) = &self.standing else { return None };
        recipient.last_read()
    }

    fn probe_reader(&self) -> Option<ReaderProbe> {
        let Standing::Alone(recipient) = &self.standing else { return None };
        recipient.probe_reader()
    }

    fn end(&mut self, result: Result<Finished, Error>) {
        self.recipient().end(result);
    }

    fn as_racer(&mut self) -> Option<&mut Racer> {
        Some(self)
    }
}
