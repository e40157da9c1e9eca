//! What all exchanges of a reactor share: memory, so that a warm request allocates little, and the
//! bounds on their decoding.

use std::time::Instant;

use moorline_http1::Scratch;

use super::budget::Budget;
use super::decompress::Windows;
use super::exchange::Exchange;
use super::request::Request;
use super::spares::Spares;

#[derive(Default)]
pub(super) struct Tools {
    pub(super) scratch: Scratch,
    pub(super) request_bytes: Vec<u8>,
    pub(super) decompressed: Vec<u8>,
    pub(super) windows: Windows,
    pub(super) budget: Budget,
    pub(super) spares: Spares,
    #[expect(clippy::vec_box, reason = "it is the boxes that are kept")]
    exchanges: Vec<Box<Exchange>>,
}

impl Tools {
    #[inline]
    pub(super) fn exchange(&mut self, request: Box<Request>, now: Instant) -> Box<Exchange> {
        let Some(mut exchange) = self.exchanges.pop() else {
            return Box::new(Exchange::new(request, now));
        };
        *exchange = Exchange::new(request, now);
        exchange
    }

    #[inline]
    pub(super) fn recycle(&mut self, exchange: Box<Exchange>) {
        if self.exchanges.len() < SPARE_EXCHANGES {
            self.exchanges.push(exchange);
        }
    }
}

/// As many as can end in one turn.
const SPARE_EXCHANGES: usize = 256;
