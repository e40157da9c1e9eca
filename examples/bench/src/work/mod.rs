//! The kinds of work in the matrix, and the samples of each that are drawn from a seed.
//!
//! The servers and every contestant of a round draw the same sample, and the next round has
//! another, so that nothing can be tuned to one input.

mod order;
mod service;

use std::io::{self, Write};
use std::ops::RangeInclusive;

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

pub(crate) use self::order::Order;
pub(crate) use self::service::{Calls, Field};
use crate::payload::long_letters;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Work {
    /// A GET of a URL that was parsed ahead.
    Tiny,
    /// A POST that is built from text each time.
    Service,
    /// An [`Order`] is sent, and another is parsed from the answer.
    Json,
    Chunked,
    Gzip,
    Mebibyte,
    Upload(Source),
    /// A tiny GET, after which the server closes the connection.
    Connect,
}

impl Work {
    /// Whether reading the answer piece by piece differs from collecting it.
    pub(crate) fn has_long_answer(self) -> bool {
        matches!(self, Self::Chunked | Self::Gzip | Self::Mebibyte)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Tiny => "tiny",
            Self::Service => "service",
            Self::Json => "json",
            Self::Chunked => "chunked",
            Self::Gzip => "gzip",
            Self::Mebibyte => "mebibyte",
            Self::Upload(_) => "upload",
            Self::Connect => "connect",
        }
    }
}

/// Where an upload's bytes come from.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    Bytes,
    /// Pieces that the caller sends as there is room, with no length stated.
    Channel,
    /// A file that is opened for each request.
    File,
}

/// One kind of work, with the sizes and the text that one seed gives it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) work: Work,
    pub(crate) seed: u64,
}

impl Sample {
    /// The URL's path, less its slash, and the name of the answer's file.
    pub(crate) fn name(self) -> String {
        format!("{}-{}", self.work.name(), self.seed)
    }

    pub(crate) fn request_body(self) -> Vec<u8> {
        let mut random = self.random(Part::RequestBody);
        match self.work {
            Work::Service => word(&mut random, 1024..=2048).into(),
            Work::Json => Order::draw(&mut random, 8..=16).to_json(),
            Work::Upload(_) => long_letters(random.usize(3 * MIB..=5 * MIB)),
            _ => Vec::new(),
        }
    }

    /// The answer's body as the caller must get it.
    pub(crate) fn answer_body(self) -> Vec<u8> {
        let mut random = self.random(Part::AnswerBody);
        match self.work {
            Work::Tiny | Work::Upload(_) | Work::Connect => word(&mut random, 64..=192).into(),
            Work::Service => word(&mut random, 256..=1024).into(),
            Work::Json => Order::draw(&mut random, 8..=16).to_json(),
            Work::Chunked | Work::Gzip => Order::draw(&mut random, 100..=200).to_json(),
            Work::Mebibyte => long_letters(random.usize(MIB - MIB / 16..=MIB + MIB / 16)),
        }
    }

    /// The answer's body as the server sends it.
    pub(crate) fn encoded_answer_body(self) -> io::Result<Vec<u8>> {
        if self.work != Work::Gzip {
            return Ok(self.answer_body());
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&self.answer_body())?;
        encoder.finish()
    }

    /// The fields that the answer has beside the server's own five.
    pub(crate) fn answer_fields(self) -> Vec<Field> {
        match self.work {
            Work::Service => service::answer_fields(&mut self.random(Part::AnswerFields)),
            _ => Vec::new(),
        }
    }

    /// The length of a chunked answer's chunks, or of the pieces that an upload's channel is sent.
    pub(crate) fn piece_length(self) -> usize {
        let lengths = if self.work == Work::Chunked { 2048..=4096 } else { 48 << 10..=80 << 10 };
        self.random(Part::Pieces).usize(lengths)
    }

    pub(crate) fn calls(self, url: &str) -> Calls {
        Calls::draw(&mut self.random(Part::Calls), url)
    }

    /// Each part has a generator of its own, so that it can be drawn without the others.
    fn random(self, part: Part) -> Rng {
        let mut seeds = Rng::with_seed(self.seed);
        (0..part as usize).for_each(|_| _ = seeds.fork());
        seeds.fork()
    }
}

#[derive(Clone, Copy)]
enum Part {
    RequestBody,
    AnswerBody,
    AnswerFields,
    Pieces,
    Calls,
}

/// Letters and digits, which need no escape in a URL, a header, JSON or nginx's configuration.
fn word(random: &mut Rng, lengths: RangeInclusive<usize>) -> String {
    (0..random.usize(lengths)).map(|_| random.alphanumeric()).collect()
}

const MIB: usize = 1 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_seed_gives_one_sample_and_the_next_gives_another() {
        let parts = |seed| {
            let sample = Sample { work: Work::Service, seed };
            let call = format!("{:?}", sample.calls("http://host/").next());
            let fields = format!("{:?}", sample.answer_fields());
            [sample.request_body(), sample.answer_body(), call.into(), fields.into()]
        };
        assert_eq!(parts(7), parts(7));
        for (this, next) in parts(7).into_iter().zip(parts(8)) {
            assert_ne!(this.len(), next.len());
        }
    }
}
