//! reqwest, on a current-thread tokio runtime.

use anyhow::Result;
use http::{Method, StatusCode, header};
use reqwest::{Body, Client, Request, Response, Url, retry};

use super::rotation::Rotation;
use super::{Contestant, RETRIES, Submit, streams, tasks, tls_config};
use crate::payload::USER_AGENT;
use crate::server::Replicas;
use crate::trial::{Ask, Job, Turn};

pub(super) fn collecting(job: &'static Job) -> Result<Submit> {
    let caller = Caller::new(job)?;
    tasks::start_peer(job, move |turn| async move {
        let response = caller.send(turn).await?;
        job.expected.head(response.status(), response.headers())?;
        // For JSON this is all that `Response::json` does.
        job.expected.body(&response.bytes().await?)
    })
}

pub(super) fn streaming(job: &'static Job) -> Result<Submit> {
    let caller = Caller::new(job)?;
    tasks::start_peer(job, move |turn| async move {
        tasks::read_to_end::<Body>(job, caller.send(turn).await?.into()).await
    })
}

struct Caller {
    job: &'static Job,
    client: Client,
    urls: Vec<Url>,
}

impl Caller {
    fn new(job: &'static Job) -> Result<&'static Self> {
        let builder = Client::builder()
            .tls_backend_preconfigured(tls_config(job)?)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .gzip(job.accepts_gzip())
            .tcp_nodelay(true)
            .pool_max_idle_per_host(job.trial.peer_limit())
            .user_agent(USER_AGENT);
        let mut builder =
            if job.trial.http2 { builder.http2_prior_knowledge() } else { builder.http1_only() };
        if let Some(rotation) = Rotation::of(job.replicas()) {
            builder = builder.dns_resolver(rotation);
        }
        if job.trial.contestant == Contestant::ReqwestRetry {
            builder = builder.retry(retry_503s());
        }
        let urls = job.uris().map(|uri| Url::parse(&uri.to_string())).collect::<Result<_, _>>()?;
        Ok(Box::leak(Box::new(Self { job, client: builder.build()?, urls })))
    }

    async fn send(&self, turn: Turn) -> Result<Response> {
        let request = self.request(turn)?;
        Ok(self.client.execute(request).await?)
    }

    fn request(&self, turn: Turn) -> Result<Request> {
        let url = || self.urls[turn.host()].clone();
        let post = || self.client.post(url());
        let builder = match &self.job.ask {
            Ask::Get => return Ok(Request::new(Method::GET, url())),
            Ask::Post(fixed) => {
                let mut request = Request::new(Method::POST, url());
                *request.headers_mut() = fixed.headers.clone();
                *request.body_mut() = Some(fixed.body.into());
                return Ok(request);
            }
            Ask::Service(calls, body) => {
                let call = calls.next();
                let builder = self.client.post(&call.url).body(body.clone());
                call.fields().fold(builder, |builder, (name, value)| builder.header(name, value))
            }
            Ask::Json(order) => post().json(order),
            Ask::Bytes(body) => post().body(body.clone()),
            Ask::Channel(pieces) => post().body(Body::wrap_stream(streams::channel(pieces))),
            Ask::File(path) => {
                let (stream, length) = streams::file(path)?;
                post().header(header::CONTENT_LENGTH, length).body(Body::wrap_stream(stream))
            }
        };
        Ok(builder.build()?)
    }
}

fn retry_503s() -> retry::Builder {
    retry::for_host(Replicas::HOST).max_retries_per_request(RETRIES).classify_fn(|exchange| {
        match exchange.status() {
            Some(StatusCode::SERVICE_UNAVAILABLE) => exchange.retryable(),
            _ => exchange.success(),
        }
    })
}
