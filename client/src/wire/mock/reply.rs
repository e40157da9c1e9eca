//! What a mock answers.

use std::collections::VecDeque;
use std::fmt;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::fields::{OwnedFields, append_header, final_status};
use super::gate::Gate;
use crate::message::{Delivery, Error, ErrorKind};

/// What a [`Mock`](super::Mock) does with a request: a response, an error, or a response that breaks
/// off. Its parts come in the order in which they are added.
///
/// ```
/// use moorline::testing::{self, Gate, Reply};
/// use moorline::{Delivery, ErrorKind};
///
/// let gate = Gate::new();
/// let plain = Reply::new(200).header("content-type", "text/plain").body("hello");
/// let late = Reply::new(204).after(&gate);
/// let stream = Reply::new(200).piece("one").hold(&gate).piece("two").trailer("checksum", "7");
/// let refused = Reply::error(testing::error(ErrorKind::Connect, Delivery::NotSent));
/// ```
///
/// A status or a header that HTTP does not allow is a mistake in the test, and panics.
#[derive(Clone)]
#[must_use = "a reply does nothing until a mock has it"]
pub struct Reply {
    steps: VecDeque<Step>,
    trailers: HeaderMap,
    states_length: bool,
    pub(super) is_early: bool,
}

#[derive(Clone)]
pub(super) enum Step {
    Hold(Gate),
    Head(StatusCode, HeaderMap),
    Data(Bytes),
    /// With these trailers, which may be none.
    End(HeaderMap),
    Fail(Error),
}

impl Reply {
    /// A response with this status, of 200 or more or the 101 of an upgrade, and so far no header or body.
    #[track_caller]
    pub fn new(status: impl TryInto<StatusCode>) -> Self {
        Self::starting_with(Step::Head(final_status(status), HeaderMap::new()))
    }

    /// No response: the attempt fails with `error`, as from [`error`](crate::testing::error).
    ///
    /// If its delivery is [`Delivery::NotSent`], the request does not arrive, and is not recorded.
    /// [`Retry`](crate::Retry) treats the error as a real one, but no replay follows from it.
    pub fn error(error: Error) -> Self {
        Self::starting_with(Step::Fail(error))
    }

    /// Adds a header to the response. `Connection: close` closes the connection after it. A body is
    /// cut at its `Content-Length`, and one that is shorter fails as if the connection had closed.
    #[track_caller]
    pub fn header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        let Some(headers) = self.headers() else { panic!("`Reply::error` can have no header") };
        append_header(headers, name, value);
        self
    }

    /// Adds `data` to the body, and has `Content-Length` state the body's whole length.
    pub fn body(self, data: impl Into<Bytes>) -> Self {
        Self { states_length: true, ..self.piece(data) }
    }

    /// Adds a piece to the body, which a [`Consumer`](crate::Consumer) gets in a call of its own.
    pub fn piece(self, data: impl Into<Bytes>) -> Self {
        self.then(Step::Data(data.into()))
    }

    /// Adds a field after the body.
    #[track_caller]
    pub fn trailer(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        append_header(&mut self.trailers, name, value);
        self
    }

    /// Holds the whole reply until `gate` is open. The request's timeouts run meanwhile.
    pub fn after(mut self, gate: &Gate) -> Self {
        self.steps.push_front(Step::Hold(gate.clone()));
        self
    }

    /// Holds whatever is added next, or else the end of the body, until `gate` is open.
    pub fn hold(self, gate: &Gate) -> Self {
        self.then(Step::Hold(gate.clone()))
    }

    /// Has the response break off here with `error`.
    pub fn then_fail(self, error: Error) -> Self {
        self.then(Step::Fail(error))
    }

    /// Begins the reply without waiting for the end of the request's body.
    pub fn early(self) -> Self {
        Self { is_early: true, ..self }
    }

    pub(super) fn lets_request_arrive(&self) -> bool {
        let first = self.steps.iter().find(|step| !matches!(step, Step::Hold(_)));
        !matches!(first, Some(Step::Fail(error)) if error.delivery() == Delivery::NotSent)
    }

    pub(super) fn into_steps(mut self) -> VecDeque<Step> {
        let lengths = self.steps.iter().map(|step| match step {
            Step::Data(data) => data.len(),
            _ => 0,
        });
        let length = lengths.sum::<usize>();
        if (self.states_length || self.is_only_head())
            && let Some(headers) = self.headers()
        {
            headers.entry(CONTENT_LENGTH).or_insert(length.into());
        }
        let stated = self.headers().and_then(|headers| OwnedFields::new(headers).body_length());
        let last = match stated.map(|stated| self.cut_to(stated)) {
            None | Some(0) => Step::End(self.trailers),
            Some(missing) => {
                let message = format!("the mock's body ends {missing} bytes before its length");
                Step::Fail(Error::new(ErrorKind::ConnectionClosed, message))
            }
        };
        // No wire hands on an empty piece.
        self.steps.retain(|step| !matches!(step, Step::Data(data) if data.is_empty()));
        self.steps.push_back(last);
        self.steps
    }

    /// Drops what the body has beyond `length`, and returns how much it lacks.
    fn cut_to(&mut self, length: u64) -> u64 {
        let mut left = length;
        for step in &mut self.steps {
            if let Step::Data(data) = step {
                data.truncate(usize::try_from(left).unwrap_or(usize::MAX));
                left -= data.len() as u64;
            }
        }
        left
    }

    fn is_only_head(&self) -> bool {
        matches!(self.steps.back(), Some(Step::Head(status, _)) if !matches!(status.as_u16(), 204 | 304))
    }

    fn starting_with(step: Step) -> Self {
        let (steps, trailers) = ([step].into(), HeaderMap::new());
        Self { steps, trailers, states_length: false, is_early: false }
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push_back(step);
        self
    }

    fn headers(&mut self) -> Option<&mut HeaderMap> {
        self.steps.iter_mut().find_map(|step| match step {
            Step::Head(_, headers) => Some(headers),
            _ => None,
        })
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("steps", &self.steps.len()).finish_non_exhaustive()
    }
}
