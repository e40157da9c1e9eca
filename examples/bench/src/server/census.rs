//! The embedded server's own counts, which no client can flatter.

use std::fmt::Display;

use anyhow::{Context, Error, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Replicas, Trouble};
use crate::contestant;

/// Totals since the server started. The connections that asked for a census are left out.
#[derive(Serialize, Deserialize)]
pub(crate) struct Census {
    pub(crate) accepted: u64,
    pub(crate) closed: u64,
    pub(crate) replica_requests: [u64; Replicas::COUNT],
}

impl Census {
    pub(super) const PATH: &str = "/census";

    pub(crate) fn take(authority: impl Display) -> Result<Self> {
        Self::fetch(&format!("http://{authority}{}", Self::PATH))
    }

    /// Takes a census, and in the same step gives the replicas another trouble.
    pub(crate) fn start_trouble(
        authority: impl Display,
        trouble: Trouble,
        seed: u64,
    ) -> Result<Self> {
        let trouble = trouble.to_possible_value().expect("no variant is skipped");
        Self::fetch(&format!("http://{authority}{}?{}&{seed}", Self::PATH, trouble.get_name()))
    }

    /// Reads the query that [`start_trouble`](Self::start_trouble) sends.
    pub(super) fn parse_trouble(query: &str) -> Result<(Trouble, u64)> {
        let (trouble, seed) = query.split_once('&').context("the query has no seed")?;
        Ok((Trouble::from_str(trouble, false).map_err(Error::msg)?, seed.parse()?))
    }

    fn fetch(url: &str) -> Result<Self> {
        Ok(serde_json::from_slice(&contestant::fetch_once(&url.parse()?, &[])?)?)
    }
}
