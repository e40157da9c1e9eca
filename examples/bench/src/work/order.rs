//! A document for the work that needs JSON.

use std::ops::RangeInclusive;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::word;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    id: u64,
    customer: String,
    lines: Vec<Line>,
}

impl Order {
    /// A line is about 110 bytes of JSON.
    pub(super) fn draw(random: &mut Rng, lines: RangeInclusive<usize>) -> Self {
        let line = |random: &mut Rng| Line {
            article: word(random, 8..=12),
            description: word(random, 8..=24),
            quantity: random.u32(1..100),
            price_in_cents: random.u32(1..100_000),
            in_stock: random.bool(),
        };
        Self {
            id: random.u64(..1 << 48),
            customer: word(random, 8..=32),
            lines: (0..random.usize(lines)).map(|_| line(random)).collect(),
        }
    }

    pub(crate) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an order has no map whose keys could fail")
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Line {
    article: String,
    description: String,
    quantity: u32,
    price_in_cents: u32,
    in_stock: bool,
}
