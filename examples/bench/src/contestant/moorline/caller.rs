//! Builds a trial's requests for moorline, and checks their answers.

use std::fs::File;

use anyhow::Result;
use bytes::Bytes;
use http::Response;
use moorline::{Client, Error, ErrorKind, RequestBuilder, ResponseExt, Upload, UploadSender, Url};

use crate::trial::{Ask, Job, Outcome, Turn};

pub(super) struct Caller {
    pub(super) job: &'static Job,
    pub(super) client: Client,
    urls: Vec<Url>,
}

impl Caller {
    pub(super) fn new(job: &'static Job, client: Client) -> Result<&'static Self> {
        let urls = job.uris().map(|uri| uri.to_string().parse()).collect::<Result<_, _>>()?;
        Ok(Box::leak(Box::new(Self { job, client, urls })))
    }

    /// `send().await`, on whatever polls it.
    pub(super) async fn fetch(&self, turn: Turn) -> Result<Outcome> {
        let (request, feed) = self.request(&turn)?;
        let pending = request.send();
        feed.send().await;
        self.check(pending.await)
    }

    #[inline]
    pub(super) fn request(&self, turn: &Turn) -> Result<(RequestBuilder, Feed)> {
        let url = &self.urls[turn.host()];
        let request = match &self.job.ask {
            Ask::Get => self.client.get(url),
            Ask::Post(fixed) => self
                .client
                .post(url)
                .headers(fixed.headers.clone())
                .body(Bytes::from_static(fixed.body)),
            Ask::Service(calls, body) => {
                let call = calls.next();
                let mut request = self.client.post(call.url.as_str());
                for (name, value) in call.fields() {
                    request = request.header(name, value);
                }
                request.body(body.clone())
            }
            Ask::Json(order) => self.client.post(url).json(order),
            Ask::Bytes(_) | Ask::Channel(_) | Ask::File(_) => {
                let (upload, feed) = self.upload()?;
                return Ok((self.client.post(url).body(upload), feed));
            }
        };
        Ok((request, Feed(None)))
    }

    pub(super) fn upload(&self) -> Result<(Upload, Feed)> {
        let upload = match &self.job.ask {
            Ask::Get => Upload::default(),
            Ask::Post(fixed) => Bytes::from_static(fixed.body).into(),
            Ask::Service(_, body) | Ask::Bytes(body) => body.clone().into(),
            Ask::Json(order) => order.to_json().into(),
            Ask::File(path) => Upload::from_file(File::open(path)?)?,
            Ask::Channel(pieces) => {
                let (sender, upload) = Upload::channel(None);
                return Ok((upload, Feed(Some((sender, pieces)))));
            }
        };
        Ok((upload, Feed(None)))
    }

    pub(super) fn check(&self, result: Result<Response<Bytes>, Error>) -> Result<Outcome> {
        let (response, expected) = match result {
            Ok(response) => (response, &self.job.expected),
            Err(error) => return self.excuse(error),
        };
        expected.head(response.status(), response.headers())?;
        if expected.is_json() {
            return expected.order(&response.json()?);
        }
        expected.body(response.body())
    }

    pub(super) fn excuse(&self, error: Error) -> Result<Outcome> {
        let load = self.job.trial.load;
        match error.kind() {
            ErrorKind::Timeout if load.timeout().is_some() => Ok(Outcome::TimedOut),
            _ if load.is_pressure() => Ok(Outcome::Failed),
            _ => Err(error.into()),
        }
    }
}

/// What is left to do for a request's body once it is sent: nothing, unless that is a channel.
///
/// A piece is refused only if the request has ended, and then its result says why.
pub(super) struct Feed(Option<(UploadSender, &'static [Bytes])>);

impl Feed {
    pub(super) async fn send(self) {
        let Some((mut sender, pieces)) = self.0 else { return };
        for piece in pieces {
            if sender.send(piece.clone()).await.is_err() {
                break;
            }
        }
        sender.finish();
    }

    pub(super) fn send_blocking(self) {
        let Some((mut sender, pieces)) = self.0 else { return };
        let _ = pieces.iter().try_for_each(|piece| sender.send_blocking(piece.clone()));
        sender.finish();
    }
}
