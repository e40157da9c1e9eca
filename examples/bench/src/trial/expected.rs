//! The check that every response of every contestant goes through.

use std::fmt;

use anyhow::{Context, Result, ensure};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::Outcome;
use crate::work::{Field, Order, Sample, Work};

pub(crate) struct Expected {
    /// `None` when a user's server gave two different bodies, which leaves the status to check.
    body: Option<Vec<u8>>,
    /// The fields that the caller looks up. A service reads few of those that it is sent.
    fields: Vec<Field>,
    /// What the body must be parsed into, if it is to be parsed.
    order: Option<Order>,
}

impl Expected {
    pub(super) fn new(body: Option<Vec<u8>>) -> Self {
        Self { body, fields: Vec::new(), order: None }
    }

    pub(super) fn of_sample(sample: Sample) -> Result<Self> {
        let (body, fields) = (sample.answer_body(), sample.answer_fields());
        let order = (sample.work == Work::Json).then(|| serde_json::from_slice(&body));
        let fields = fields.first().into_iter().chain(fields.last()).cloned().collect();
        Ok(Self { body: Some(body), fields, order: order.transpose()? })
    }

    pub(crate) fn head(&self, status: StatusCode, headers: &HeaderMap) -> Result<()> {
        self.status(status.as_u16())?;
        self.fields(|name| headers.get(name).map(HeaderValue::as_bytes))
    }

    pub(crate) fn status(&self, status: u16) -> Result<()> {
        ensure!(status == 200, WrongStatus(status));
        Ok(())
    }

    pub(crate) fn fields<'a>(&self, look_up: impl Fn(&str) -> Option<&'a [u8]>) -> Result<()> {
        for (name, value) in &self.fields {
            ensure!(look_up(name) == Some(value.as_bytes()), "the answer's {name} is wrong");
        }
        Ok(())
    }

    /// Checks a collected body, by parsing it if the work says so.
    pub(crate) fn body(&self, body: &[u8]) -> Result<Outcome> {
        if self.is_json() {
            return self.order(&serde_json::from_slice(body).context("the body is no order")?);
        }
        self.piece(0, body)?;
        self.end(body.len())
    }

    pub(crate) fn order(&self, order: &Order) -> Result<Outcome> {
        ensure!(self.order.as_ref() == Some(order), "the order is wrong");
        Ok(Outcome::Answered)
    }

    pub(crate) fn piece(&self, offset: usize, piece: &[u8]) -> Result<()> {
        let fits = |body: &Vec<u8>| body.get(offset..).is_some_and(|rest| rest.starts_with(piece));
        ensure!(self.body.as_ref().is_none_or(fits), "the body is wrong after byte {offset}");
        Ok(())
    }

    pub(crate) fn end(&self, length: usize) -> Result<Outcome> {
        ensure!(self.length().is_none_or(|all| all == length), "the body ends at byte {length}");
        Ok(Outcome::Answered)
    }

    pub(crate) fn length(&self) -> Option<usize> {
        self.body.as_ref().map(Vec::len)
    }

    pub(crate) fn is_json(&self) -> bool {
        self.order.is_some()
    }
}

/// An error of its own type, since a load can expect some.
#[derive(Debug, PartialEq)]
pub(super) struct WrongStatus(pub(super) u16);

impl fmt::Display for WrongStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the status is {}, not 200", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_status_or_body_is_an_error() {
        let expected = Expected::new(Some(b"abc".to_vec()));
        assert!(expected.status(200).is_ok() && expected.body(b"abc").is_ok());
        assert!(expected.status(404).is_err());
        for body in ["ab", "abcd", "abd", ""] {
            assert!(expected.body(body.as_bytes()).is_err(), "{body:?}");
        }
    }

    #[test]
    fn the_fields_and_the_order_of_another_round_are_errors() {
        let passes = |work, seed| {
            let expected = Expected::of_sample(Sample { work, seed: 1 }).unwrap();
            let sent = Sample { work, seed };
            let fields = sent.answer_fields();
            let look_up = |name: &str| Some(fields.iter().find(|it| it.0 == name)?.1.as_bytes());
            match work {
                Work::Json => expected.body(&sent.answer_body()).is_ok(),
                _ => expected.fields(look_up).is_ok(),
            }
        };
        for work in [Work::Service, Work::Json] {
            assert!(passes(work, 1) && !passes(work, 2));
        }
    }
}
