//! Responses that lead to another request, and not to the caller.

use moorline_http1::Head;
use moorline_pool::Entry;

use super::Engine;
use super::request::{Request, Waiter};
use crate::message::{Delivery, Error};
use crate::policy::redirect::{self, Hop};
use crate::policy::replay::{self, Attempt};

/// What a request does next, once its connection has been released.
pub(super) enum FollowUp {
    Redirect(Box<Hop>),
    /// The server, or a proxy, cannot do `100 Continue` (RFC 9110 10.1.1).
    WithoutExpect,
    /// The 408 was the server's goodbye to an idle connection (RFC 9110 15.5.9).
    Replay,
}

/// What had happened on the connection when the head came.
#[derive(Clone, Copy)]
pub(super) struct Circumstances {
    pub(super) expected_continue: bool,
    /// The body was still waiting for `100 Continue`.
    pub(super) body_was_held_back: bool,
    /// A 1xx has shown that the server was reading this request.
    pub(super) had_interim: bool,
    /// The server has closed the connection behind the response, or says that it will.
    pub(super) is_closing: bool,
}

impl FollowUp {
    /// `None` if `head` is that of the caller's response.
    #[inline]
    pub(super) fn after(
        head: &Head<'_>,
        request: &Request,
        circumstances: Circumstances,
    ) -> Result<Option<Self>, Error> {
        let (message, options) = (&request.message, &request.ticket.options);
        let info = &request.ticket.trace.info;
        Ok(match head.status {
            _ if request.is_pinned => None,
            status if redirect::is_redirect(status) => {
                let locations = head.fields.values("location");
                let hop = redirect::next_hop(message, status, locations, info.redirects, options)?;
                hop.map(|hop| Self::Redirect(Box::new(hop)))
            }
            408 if circumstances.is_closing && !circumstances.had_interim => {
                let attempt = Attempt {
                    delivery: Delivery::MaybeSent,
                    reused: info.reused,
                    was_replayed: request.was_replayed,
                };
                replay::retry(message, options.replay, attempt).map(|_| Self::Replay)
            }
            417 if circumstances.expected_continue && message.body.can_be_sent_again() => {
                let may_go_again = circumstances.body_was_held_back
                    || replay::may_repeat_on_request(&message.method, options.replay);
                may_go_again.then_some(Self::WithoutExpect)
            }
            _ => None,
        })
    }
}

impl Engine {
    pub(super) fn follow_up(&self, mut request: Box<Request>, follow_up: FollowUp) {
        request.ticket.trace.info.upload_cut = false;
        let entry = match follow_up {
            FollowUp::Redirect(hop) => {
                hop.apply(&mut request.message);
                request.begin_hop();
                Entry::FollowUp
            }
            FollowUp::WithoutExpect => {
                request.message.expectation_failed = true;
                Entry::FollowUp
            }
            FollowUp::Replay => Entry::Replay,
        };
        self.send_again(request, entry);
    }

    pub(super) fn send_again(&self, mut request: Box<Request>, entry: Entry) {
        let Request { ticket, message, .. } = &mut *request;
        match entry {
            Entry::Replay => ticket.meter.count_replay(),
            Entry::FollowUp => ticket.meter.follow_up(&self.meters, &mut ticket.trace, message),
            _ => {}
        }
        ticket.trace.status = None;
        request.was_replayed |= entry == Entry::Replay;
        self.lease_again(Waiter::Request(request), entry);
    }
}

impl Request {
    /// Each hop of a redirect has its own connection, attempts and replay.
    fn begin_hop(&mut self) {
        self.was_replayed = false;
        let info = &mut self.ticket.trace.info;
        info.redirects += 1;
        info.attempts = 0;
        (info.connection_id, info.peer, info.reused) = (None, None, false);
    }
}
