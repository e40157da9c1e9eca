//! A response after which its request waits, for a retry or for credentials, is read aside, and the recipient sees none of it.
//!
//! That keeps its connection, and the request has it to fall back on. The wait follows however the reading ends.

use std::time::{Duration, Instant};

use crate::message::{Head, OwnedHead};
use crate::policy::next::Resend;
use crate::request::KeptResponse;

pub(super) struct Keeping {
    pub(super) response: KeptResponse,
    pub(super) resend: Resend,
    /// When to stop waiting for the rest of the body.
    pub(super) until: Instant,
}

impl Keeping {
    pub(super) fn new(
        head: &Head<'_>,
        resend: Resend,
        deadline: Option<Instant>,
        now: Instant,
    ) -> Box<Self> {
        let half_time = deadline.map(|deadline| now + deadline.saturating_duration_since(now) / 2);
        let patience_ends = half_time.map_or(now + PATIENCE, |half| half.min(now + PATIENCE));
        let until = match resend {
            Resend::Retry(not_before) => patience_ends.max(not_before),
            _ => patience_ends,
        };
        let response =
            KeptResponse { head: OwnedHead::new(head), body: Vec::new(), trailers: None };
        Box::new(Self { response, resend, until })
    }
}

/// Far more than an error page has. A longer body is given up.
pub(super) const MOST_KEPT: u64 = 1024 * 1024;
/// The longest that a slow body holds a retry up. It is a few round trips between continents.
const PATIENCE: Duration = Duration::from_millis(250);
