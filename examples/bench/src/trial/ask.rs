//! What a trial's requests carry.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytes::Bytes;

use super::Trial;
use crate::payload::{Post, Resource};
use crate::server::Endpoint;
use crate::work::{Calls, Order, Sample, Source, Work};

/// All but `Get` are POSTs. Bodies are static, so that no contestant pays to copy or share one.
pub(crate) enum Ask {
    Get,
    /// The same ready-made fields and body each time.
    Post(Post),
    Service(Calls, Bytes),
    Json(Order),
    Bytes(Bytes),
    Channel(Vec<Bytes>),
    File(PathBuf),
}

impl Ask {
    pub(super) fn new(trial: &Trial) -> Result<Self> {
        match trial.sample {
            Some(sample) => Self::of_sample(sample, &trial.endpoint),
            None if trial.resource == Resource::Receipt => Ok(Self::Post(Post::new())),
            None => Ok(Self::Get),
        }
    }

    fn of_sample(sample: Sample, endpoint: &Endpoint) -> Result<Self> {
        let body: &'static [u8] = sample.request_body().leak();
        Ok(match sample.work {
            Work::Tiny | Work::Chunked | Work::Gzip | Work::Mebibyte | Work::Connect => Self::Get,
            Work::Service => Self::Service(sample.calls(&endpoint.url), body.into()),
            Work::Json => Self::Json(serde_json::from_slice(body)?),
            Work::Upload(Source::Bytes) => Self::Bytes(body.into()),
            Work::Upload(Source::Channel) => {
                Self::Channel(body.chunks(sample.piece_length()).map(Bytes::from).collect())
            }
            Work::Upload(Source::File) => {
                let directory = endpoint.scratch.as_ref().context("there is no room for a file")?;
                let file = directory.join("upload");
                fs::write(&file, body)?;
                Self::File(file)
            }
        })
    }
}
