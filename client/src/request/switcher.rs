//! The recipient of a request that asks for its connection to leave HTTP.

use std::time::Instant;

use super::{Finished, Request};
use crate::message::{Error, Payload};
use crate::policy::upgrade;
use crate::sync::catch;

/// What a [`Recipient`](super::Recipient) does beyond taking a response, if it is one end of a
/// stream. After a switch, its `data` is what the server sends, and its `end` that of both directions.
pub(crate) trait Switcher {
    /// The head that follows is a switch.
    fn expect_switch(&mut self) {}

    /// What is to be sent from now on. This is called once, after the head.
    fn take_outgoing(&mut self) -> Payload;

    /// The wire has taken `bytes` more of that. If `is_flushed`, the kernel has all that it took.
    fn note_sent(&mut self, _bytes: u64, _is_flushed: bool) {}

    /// Nothing more can be sent.
    fn fail_writing(&mut self, _error: &Error) {}

    /// Nothing more will be delivered, although the end may be a while.
    fn fail_reading(&mut self, _error: &Error) {}

    /// The server has ended its direction. Returns whether ours is to stay open.
    fn half_closed(&mut self, finished: Finished) -> bool;

    /// Whether the user has let go of both directions. `Signal::Unread` follows when that happens.
    fn is_dropped(&self) -> bool {
        false
    }
}

impl Request {
    /// Whether a response of this status takes the connection out of HTTP, as was asked.
    #[inline]
    pub(crate) fn is_switched_by(&mut self, status: u16) -> bool {
        upgrade::is_consent(&self.message.method, status) && self.recipient.as_switcher().is_some()
    }

    pub(crate) fn switcher(&mut self) -> &mut dyn Switcher {
        self.recipient.as_switcher().expect("only a request that has one is switched")
    }

    /// To its deadline and to the metrics, the request is over.
    pub(crate) fn begin_switch(&mut self) {
        self.common.deadline = None;
        self.finish_meter(None);
        self.switcher().expect_switch();
    }

    /// Returns whether our direction is to stay open.
    pub(crate) fn deliver_half_close(&mut self, now: Instant) -> Result<bool, Error> {
        let info = self.common.trace.report(self.message.url.clone(), now);
        let finished = Finished { info, trailers: None };
        catch("a response's recipient", || self.switcher().half_closed(finished))
    }
}
