//! moorline, by callback, by `wait` and by consumer.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::{Response, header};
use moorline::tls::TlsConfig;
use moorline::{
    Client, Consumer, Error, ErrorKind, Finished, Flow, Handle, Proxy, RequestBuilder,
    ResponseHead, Url,
};

use super::{Contestant, Submit, threads};
use crate::payload::{ACCEPT, USER_AGENT};
use crate::trial::{Job, Outcome, Turn};

/// Default settings, but for the threads, the pool's size and what the workload calls for.
pub(crate) fn client(job: &Job) -> Result<Client> {
    let mut builder = Client::builder()
        .io_threads(1)
        .proxy(Proxy::none())
        .user_agent(USER_AGENT)
        .default_header(header::ACCEPT, ACCEPT);
    if !job.trial.load.is_pressure() {
        builder = builder
            .max_total(job.trial.size)
            .max_per_route(job.trial.size)
            // The peers' queues have no bound either.
            .max_pending(usize::MAX);
    }
    builder = match job.trial.contestant {
        Contestant::MoorlineBusy => builder.busy_poll(Duration::from_millis(1)),
        Contestant::MoorlineIo2 => builder.io_threads(2),
        Contestant::MoorlineIo4 => builder.io_threads(4),
        _ => builder,
    };
    if !job.trial.http2 {
        builder = builder.http1_only();
    } else if !job.is_https() {
        builder = builder.http2_prior_knowledge();
    }
    if let Some(timeout) = job.trial.load.timeout() {
        builder = builder.timeout(timeout);
    }
    if job.is_https() {
        let tls = TlsConfig::builder().system_roots(false);
        let tls = job.roots.iter().fold(tls, |tls, root| tls.add_root_der(root.to_vec()));
        builder = builder.tls(tls.build()?);
    }
    Ok(builder.build()?)
}

pub(crate) fn by_callback(job: &'static Job, client: Client) -> Result<Submit> {
    let caller = Caller::new(job, client)?;
    Ok(Box::new(move |turn| caller.send_then(turn)))
}

pub(super) fn by_consumer(job: &'static Job, client: Client) -> Result<Submit> {
    let caller = Caller::new(job, client)?;
    Ok(Box::new(move |turn| caller.send_to_checker(turn)))
}

pub(super) fn by_wait(job: &'static Job, client: Client) -> Result<Submit> {
    let caller = Caller::new(job, client)?;
    threads::start(job, || move |turn: &Turn| caller.check(caller.request(turn).send().wait()))
}

struct Caller {
    job: &'static Job,
    client: Client,
    urls: Vec<Url>,
}

impl Caller {
    fn new(job: &'static Job, client: Client) -> Result<&'static Self> {
        let urls = job.uris().map(|uri| uri.to_string().parse()).collect::<Result<_, _>>()?;
        Ok(Box::leak(Box::new(Self { job, client, urls })))
    }

    fn request(&self, turn: &Turn) -> RequestBuilder {
        let url = &self.urls[turn.host()];
        match &self.job.post {
            None => self.client.get(url),
            Some(post) => self
                .client
                .post(url)
                .headers(post.headers.clone())
                .body(Bytes::from_static(post.body)),
        }
    }

    fn send_then(&'static self, turn: Turn) {
        let sent = self.request(&turn).send_then(move |result| {
            if let Some(next) = turn.finish(self.check(result)) {
                self.send_then(next);
            }
        });
        sent.map_or_else(|refusal| self.refuse(turn, refusal), drop);
    }

    fn send_to_checker(&'static self, turn: Turn) {
        let sent = self.request(&turn).send_to(Checker { caller: self, turn, received: 0 });
        sent.map_or_else(|refusal| self.refuse(turn, refusal), drop);
    }

    /// A refusal is excused only under pressure, where no turn leads to another.
    fn refuse(&self, turn: Turn, refusal: Error) {
        let _ = turn.finish(self.excuse(refusal));
    }

    fn check(&self, result: Result<Response<Bytes>, Error>) -> Result<Outcome> {
        match result {
            Ok(response) => self.job.expected.whole(response.status().into(), response.body()),
            Err(error) => self.excuse(error),
        }
    }

    fn excuse(&self, error: Error) -> Result<Outcome> {
        let load = self.job.trial.load;
        match error.kind() {
            ErrorKind::Timeout if load.timeout().is_some() => Ok(Outcome::TimedOut),
            _ if load.is_pressure() => Ok(Outcome::Failed),
            _ => Err(error.into()),
        }
    }
}

/// Checks a response as it goes by.
struct Checker {
    caller: &'static Caller,
    turn: Turn,
    received: usize,
}

impl Checker {
    fn go_on_if(&self, checked: Result<()>) -> Flow {
        let Err(error) = checked else { return Flow::Continue };
        self.caller.job.fail(error);
        Flow::Cancel
    }
}

impl Consumer for Checker {
    fn head(&mut self, head: &ResponseHead<'_>, _: &Handle) -> Flow {
        self.go_on_if(self.caller.job.expected.status(head.status().into()))
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        let offset = self.received;
        self.received += data.len();
        self.go_on_if(self.caller.job.expected.piece(offset, data))
    }

    fn end(self, result: Result<Finished, Error>) {
        let Self { caller, turn, received } = self;
        let outcome = match result {
            Ok(_) => caller.job.expected.end(received),
            Err(error) => caller.excuse(error),
        };
        if let Some(next) = turn.finish(outcome) {
            caller.send_to_checker(next);
        }
    }
}
