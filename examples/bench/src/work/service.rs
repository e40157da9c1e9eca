//! The text of one service's calls to another, and the fields of the answer.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::word;

/// A header's name and value.
pub(crate) type Field = (String, String);

/// Calls that differ as a real service's do: in the query, and in the fields that trace them.
pub(crate) struct Calls {
    calls: Vec<Call>,
    made: AtomicUsize,
}

impl Calls {
    pub(super) fn draw(random: &mut Rng, url: &str) -> Self {
        let steady = [
            field("content-type", "text/plain"),
            field("authorization", format!("Bearer {}", word(random, 40..=160))),
            field("accept-language", "en-GB,en;q=0.8"),
            field("cache-control", "no-cache"),
            field("x-forwarded-for", format!("192.0.2.{}", random.u8(..))),
            custom_field(random),
            custom_field(random),
            custom_field(random),
        ];
        let call = |_| {
            let (account, limit) = (word(random, 8..=16), random.u32(1..500));
            let trace = format!("00-{:032x}-{:016x}-01", random.u128(..), random.u64(..));
            let traces =
                [field("traceparent", trace), field("x-request-id", word(random, 32..=32))];
            Call {
                url: format!("{url}?account={account}&limit={limit}&expand=lines"),
                fields: [&steady[..], &traces].concat(),
            }
        };
        Self { calls: (0..DISTINCT_CALLS).map(call).collect(), made: AtomicUsize::new(0) }
    }

    pub(crate) fn next(&self) -> &Call {
        &self.calls[self.made.fetch_add(1, Relaxed) % DISTINCT_CALLS]
    }
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) url: String,
    fields: Vec<Field>,
}

impl Call {
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// Ten fields, of which the first has a standard name and the last has not.
pub(super) fn answer_fields(random: &mut Rng) -> Vec<Field> {
    vec![
        field("etag", format!("\"{}\"", word(random, 16..=40))),
        field("cache-control", format!("private, max-age={}", random.u32(..3600))),
        field("vary", "accept-language, authorization"),
        field("strict-transport-security", "max-age=31536000; includeSubDomains"),
        field("x-content-type-options", "nosniff"),
        field("x-ratelimit-remaining", random.u32(..10_000).to_string()),
        field("x-request-id", word(random, 32..=32)),
        custom_field(random),
        custom_field(random),
        custom_field(random),
    ]
}

fn custom_field(random: &mut Rng) -> Field {
    (format!("x-{}", word(random, 6..=18).to_ascii_lowercase()), word(random, 4..=40))
}

fn field(name: &str, value: impl Into<String>) -> Field {
    (name.to_owned(), value.into())
}

/// More than HPACK's table can hold the traces of, and few enough to stay in the processor's cache.
const DISTINCT_CALLS: usize = 64;
