//! Compares what the servers saw with what the callers were told, once both have stopped.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use moorline::{Delivery, ErrorKind};
use moorline_tests::Protocol;

use crate::ledger::{Entry, Ledger, Outcome};
use crate::plan::{Fault, Mischief, Plan, Site, Source, Way};

/// Checks every request, and counts what happened.
pub(crate) fn audit(ledger: &Ledger) -> Tally {
    let mut tally = Tally::default();
    for id in 0..ledger.requests() {
        let (plan, entry) = (ledger.plan(id), ledger.entry(id));
        if let Err(breach) = check(&plan, entry) {
            panic!("{breach}\n{plan:?}\n{entry:?}");
        }
        tally.add(&plan, entry);
    }
    tally
}

fn check(plan: &Plan, entry: Entry) -> Result<(), &'static str> {
    let [redirected, answered] = entry.arrivals;
    let repeats = redirected.saturating_sub(1) + answered.saturating_sub(1);
    // Each try may go once more with new credentials, and that may be replayed.
    let renewals = if plan.is_challenged { 1 + plan.retries } else { 0 };
    let replays_and_retries = 1 + 2 * plan.retries + 2 * renewals;
    // Each of those may have a copy, and so may the first attempt of each hop.
    let copies = plan.hedge.map_or(0, |_| replays_and_retries + 1 + u8::from(plan.is_redirected));
    let allowed = replays_and_retries + copies;
    // The hops of a redirect share the retries, but each has a replay of its own, with its copy.
    let for_second_hop = u8::from(plan.is_redirected) * (1 + u8::from(plan.hedge.is_some()));
    let is_too_often = repeats > allowed + for_second_hop || redirected.max(answered) > 1 + allowed;
    match entry.outcome {
        None => Err("it never completed"),
        _ if repeats > renewals.min(1) && plan.source.is_some() => Err("a POST arrived twice"),
        _ if repeats > 0 && plan.way == Way::Lease => Err("it was replayed off its lease"),
        _ if is_too_often => Err("a GET was sent too often"),
        _ if entry.was_unsent == Some(true) && redirected + answered > 0 => {
            Err("it arrived although it was cancelled as unsent")
        }
        Some(Outcome::Failed(_, delivery))
            if entry.was_unsent == Some(true) && delivery != Delivery::NotSent =>
        {
            Err("it was cancelled as unsent, and its error says otherwise")
        }
        Some(Outcome::Failed(ErrorKind::Cancelled, _)) if entry.was_unsent == Some(false) => {
            Err("it was cancelled although it was found to be sent")
        }
        Some(Outcome::Failed(_, Delivery::NotSent)) if redirected + answered > 0 => {
            Err("it arrived although it was reported as not sent")
        }
        Some(Outcome::Answered | Outcome::Failed(_, Delivery::ResponseBegun))
            if redirected + answered == 0 =>
        {
            Err("it had a response although it never arrived")
        }
        Some(_) => Ok(()),
    }
}

#[derive(Default)]
pub(crate) struct Tally(HashMap<Event, usize>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Event {
    Sent,
    Answered,
    AnsweredBy(Way),
    AnsweredAt(Site),
    AnsweredPostFrom(Source),
    AnsweredAfterRedirect,
    AnsweredAfterReplay,
    AnsweredAfterRetry,
    AnsweredAmongOthers,
    AnsweredPostAfterDisowning,
    AnsweredAfterRefresh,
    FailedByRefresh(ErrorKind),
    FailedBy(Mischief),
    Dropped,
    CutOffByShutdown,
    FoundUnsent(bool),
    Failed(ErrorKind),
    FailedAs(Delivery),
    Met(Fault),
}

impl Tally {
    /// A soak in which little succeeds, or little goes wrong, proves little.
    pub(crate) fn assert_variety(&self) {
        use ErrorKind::{
            Cancelled, Connect, ConnectionClosed, LeaseTimeout, QueueFull, ReadTimeout, Reset,
            Timeout, Upload,
        };
        let kinds = [Cancelled, Timeout, LeaseTimeout, ReadTimeout, QueueFull];
        let kinds =
            kinds.into_iter().chain([Connect, ConnectionClosed, ErrorKind::Protocol, Upload]);
        let deliveries = [Delivery::NotSent, Delivery::MaybeSent, Delivery::ResponseBegun];
        let multiplexed =
            [Event::AnsweredAmongOthers, Event::AnsweredPostAfterDisowning, Event::Failed(Reset)];
        let expected = [Event::AnsweredAfterRedirect, Event::AnsweredAfterReplay, Event::Dropped]
            .into_iter()
            .chain([Event::AnsweredAfterRetry])
            .chain([false, true].map(Event::FoundUnsent))
            .chain(Way::ALL.map(Event::AnsweredBy))
            .chain(Site::ALL.map(Event::AnsweredAt))
            .chain(Source::SOUND.map(Event::AnsweredPostFrom))
            .chain(kinds.map(Event::Failed))
            .chain(deliveries.map(Event::FailedAs))
            .chain(Fault::all().iter().copied().map(Event::Met))
            .chain(Protocol::either(&[][..], &multiplexed).iter().copied());
        self.assert_happened(expected);
        self.assert_most_succeeded();
    }

    pub(crate) fn assert_hooks_had_their_say(&self) {
        let mischiefs = Mischief::ANYWHERE.into_iter().chain([Mischief::FailRedirect]);
        let refreshes = [ErrorKind::Hook, ErrorKind::Panicked].map(Event::FailedByRefresh);
        let expected = mischiefs.map(Event::FailedBy).chain(refreshes);
        self.assert_happened(expected.chain([Event::AnsweredAfterRefresh]));
        self.assert_most_succeeded();
    }

    fn assert_happened(&self, expected: impl Iterator<Item = Event>) {
        let missing: Vec<_> = expected.filter(|&event| self.count(event) == 0).collect();
        assert!(missing.is_empty(), "these never happened: {missing:?}");
    }

    pub(crate) fn assert_most_succeeded(&self) {
        assert!(3 * self.count(Event::Answered) > 2 * self.count(Event::Sent), "too few succeeded");
    }

    pub(crate) fn assert_shutdown_met_exchanges(&self) {
        assert_ne!(self.count(Event::CutOffByShutdown), 0, "no shutdown found a request written");
    }

    fn count(&self, event: Event) -> usize {
        self.0.get(&event).copied().unwrap_or(0)
    }

    fn add(&mut self, plan: &Plan, entry: Entry) {
        let mut events = vec![Event::Sent];
        events.extend(plan.fault.filter(|_| entry.met_its_fault).map(Event::Met));
        events.extend(entry.was_unsent.map(Event::FoundUnsent));
        match entry.outcome {
            Some(Outcome::Answered) => {
                events.extend([Event::AnsweredBy(plan.way), Event::AnsweredAt(plan.site)]);
                events.extend(plan.source.map(Event::AnsweredPostFrom));
                events.extend(plan.is_redirected.then_some(Event::AnsweredAfterRedirect));
                let was_repeated = entry.arrivals.iter().any(|&count| count > 1);
                if was_repeated && plan.hedge.is_none() {
                    events.push(if plan.retries == 0 {
                        Event::AnsweredAfterReplay
                    } else {
                        Event::AnsweredAfterRetry
                    });
                }
                events.extend(entry.had_neighbours.then_some(Event::AnsweredAmongOthers));
                if let (Some(_), Some(Fault::RefuseStream | Fault::LeaveOut)) =
                    (plan.source, plan.fault)
                {
                    events.push(Event::AnsweredPostAfterDisowning);
                }
                let was_refreshed = was_repeated && plan.is_challenged && plan.source.is_some();
                events.extend(was_refreshed.then_some(Event::AnsweredAfterRefresh));
                events.push(Event::Answered);
            }
            Some(Outcome::Failed(kind, delivery)) => {
                events.extend([Event::Failed(kind), Event::FailedAs(delivery)]);
                if matches!(kind, ErrorKind::Hook | ErrorKind::Panicked) {
                    events
                        .push(plan.mischief.map_or(Event::FailedByRefresh(kind), Event::FailedBy));
                }
                let is_cut_off = kind == ErrorKind::Shutdown && delivery > Delivery::NotSent;
                events.extend(is_cut_off.then_some(Event::CutOffByShutdown));
            }
            Some(Outcome::Dropped) | None => events.push(Event::Dropped),
        }
        events.into_iter().for_each(|event| *self.0.entry(event).or_default() += 1);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by_name = self.0.iter().map(|(event, count)| (format!("{event:?}"), count));
        BTreeMap::from_iter(by_name)
            .iter()
            .try_for_each(|(name, count)| writeln!(f, "{count:>9}  {name}"))
    }
}
