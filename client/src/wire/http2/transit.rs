//! Which streams a slow link or a slow reader is still taking from the kernel.
//!
//! All streams share one send queue. Its progress counts for those that are in it or wait for their
//! turn, and for no other, so that an upload cannot keep a neighbour from timing out.

use std::time::Instant;

use moorline_http2::PROBE_TIMEOUT;
use moorline_reactor::Transport;

use super::Http2;
use super::stream::Stream;
use crate::wire::send_queue::{Look, SendQueue};

#[derive(Default)]
pub(super) struct Transit {
    send_queue: SendQueue,
    /// The bytes of bodies since the queue was last found empty. Heads alone are not watched.
    uploaded: u64,
    /// The server had taken at least this much of the connection's output at the last look.
    taken: u64,
}

impl Transit {
    pub(super) fn handle_upload(&mut self, bytes: usize) {
        self.uploaded += bytes as u64;
    }

    /// When to look for the sake of `stream`.
    pub(super) fn next_look(&self, stream: &Stream) -> Option<Instant> {
        if !self.is_watched() {
            return None;
        }
        let limit = stream.exchange.server_patience()?;
        Some(self.send_queue.next_look(stream.exchange.last_activity(), limit))
    }

    /// Whether the last look found some of `stream` not yet taken.
    pub(super) fn holds(&self, stream: &Stream) -> bool {
        self.send_queue.held_bytes() && stream.queued_until() > self.taken
    }

    fn is_watched(&self) -> bool {
        self.send_queue.may_hold_bytes(self.uploaded)
    }
}

impl Http2 {
    /// When to look for the sake of a probe, whose question may be behind an upload.
    pub(super) fn next_look_for_probe(&self) -> Option<Instant> {
        let transit = &self.output.transit;
        (transit.is_watched() && self.connection.is_probing())
            .then(|| transit.send_queue.next_look(self.quiet_since, PROBE_TIMEOUT))
    }

    pub(super) fn look_at_send_queue(&mut self, transport: &Transport, now: Instant) {
        if !self.output.transit.is_watched() {
            return;
        }
        // Where the system does not tell, a byte counts as taken once it is written.
        let queued = transport.send_queue_length().unwrap_or(0);
        let written = self.output.flushed();
        let is_backed_up =
            self.connection.poll_transmit().is_some() || written < self.output.written();
        let transit = &mut self.output.transit;
        // TLS and Unix sockets count more than our bytes, so this errs on the side of patience.
        let taken = transit.taken.max(written.saturating_sub(queued as u64));
        let taken_before = if transit.send_queue.held_bytes() { transit.taken } else { taken };
        transit.taken = taken;

        if transit.send_queue.handle_look(Look { at: now, queued, written }, is_backed_up) {
            self.connection.handle_send_progress(now);
            for (_, stream) in &mut self.streams {
                let is_on_its_way = stream.queued_until() > taken_before
                    || self.connection.awaits_turn(stream.id());
                if is_on_its_way && stream.exchange.server_patience().is_some() {
                    stream.exchange.handle_activity(now);
                }
            }
        }
        if !transit.is_watched() {
            *transit = Transit { taken, ..Transit::default() };
        }
    }
}
