//! Carries out what the pool has decided.

use std::cell::Cell;
use std::sync::Arc;

use moorline_pool::{Action, Capacity, Grant, LaneId, Pool, Types, WaiterId};
use moorline_reactor::Token;

use super::dials::DialFailure;
use super::shared_pool::Driver;
use super::{Engine, Mail, Waiter, pool_errors};
use crate::config::{Protocol, StateToken};
use crate::message::Error;
use crate::policy::route::Route;
use crate::request::signals::Place;
use crate::wire::ASSUMED_STREAMS;

#[derive(Debug)]
pub(in crate::engine) struct PoolTypes;

impl Types for PoolTypes {
    type Route = Arc<Route>;
    type Tag = StateToken;
    type Waiter = Waiter;
    type Handle = Token;
    type Error = DialFailure;

    fn expected_capacity(route: &Arc<Route>) -> Capacity {
        match route.protocol {
            _ if route.max_streams == 1 => Capacity::Single,
            Protocol::Negotiated => Capacity::Unknown,
            Protocol::Http1 => Capacity::Single,
            Protocol::Http2 => Capacity::Shared(ASSUMED_STREAMS.min(route.max_streams)),
        }
    }

    fn lane_of(route: &Arc<Route>) -> Option<LaneId> {
        route.lane.as_ref().map(|lane| lane.id)
    }
}

type Actions = Vec<Action<PoolTypes>>;

impl Engine {
    /// Makes one call on the pool, under its lock, and then carries out what follows from it.
    pub(in crate::engine) fn change_pool<R>(
        &self,
        change: impl FnOnce(&mut Pool<PoolTypes>, &mut Actions) -> R,
    ) -> R {
        self.pool.change(self, change)
    }

    fn perform(&self, actions: &mut Actions) {
        let mut closing_on = None;
        for action in actions.drain(..) {
            match action {
                Action::Grant(grant, waiter) => self.handle_granted(grant, waiter),
                Action::Warm(waiter) => self.mailboxes.post_to_any(Mail::Warm(waiter)),
                Action::Due(waiter) => self.mailboxes.post_to_any(Mail::Retry(waiter)),
                Action::Fail(failure, mut waiter) => {
                    let error = pool_errors::failed(failure, waiter.common_mut(), &self.dials);
                    self.mailboxes.post_failure(waiter, error);
                }
                Action::Close(home, reason) => {
                    closing_on = Some(home.owner);
                    self.mailboxes.post(home.owner, Mail::Close(home.handle, reason));
                }
                Action::Dial(id, route, aim) => self.begin_dial(id, route, aim, closing_on),
                Action::Abort(id) => self.abort_dial(id),
                Action::Timer(time) => self.dials.timer_by(time),
                Action::DropRoute(_) | Action::DropError(_) => {}
            }
        }
        actions.shrink_to(KEPT_CAPACITY);
    }
}

impl Driver<PoolTypes> for Engine {
    fn perform_after<R>(&self, decide: impl FnOnce(&mut Actions) -> R) -> R {
        // A client may be dropped by a thread-local's destructor, after ours has run.
        let mut actions = KEPT_ACTIONS.try_with(Cell::take).unwrap_or_default();
        let result = decide(&mut actions);
        if !actions.is_empty() {
            self.perform(&mut actions);
        }
        _ = KEPT_ACTIONS.try_with(|kept| kept.set(actions));
        result
    }

    fn note_queued(&self, waiter: &Waiter, id: WaiterId) -> bool {
        waiter.common().handle.signals().move_to(Place::Queued(id))
    }

    fn handle_granted(&self, grant: Grant<Token>, waiter: Waiter) {
        self.mailboxes.post(grant.home.owner, Mail::Grant(grant, waiter));
    }

    fn handle_withdrawn(&self, waiter: Waiter) {
        self.mailboxes.post_failure(waiter, Error::cancelled());
    }
}

thread_local! {
    /// An empty list, kept so that a release that serves a waiter allocates nothing.
    static KEPT_ACTIONS: Cell<Actions> = const { Cell::new(Vec::new()) };
}

const KEPT_CAPACITY: usize = 16;
