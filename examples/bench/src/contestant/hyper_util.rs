//! hyper-util's pooled client, on a current-thread tokio runtime.

use std::io::{self, Read};

use anyhow::Result;
use bytes::Bytes;
use flate2::bufread::GzDecoder;
use futures_util::{Stream, TryStreamExt};
use http::{HeaderMap, HeaderValue, Method, Request, Uri, header};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::dns::GaiResolver;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::TokioExecutor;

use super::rotation::Rotation;
use super::{Contestant, Submit, streams, tasks, threads, tls_config, tower_hedge};
use crate::payload::{ACCEPT, JSON, USER_AGENT};
use crate::trial::{Ask, Job, Outcome, Turn, authority};

pub(super) fn start(job: &'static Job) -> Result<Submit> {
    if let Some(rotation) = Rotation::of(job.replicas()) {
        return start_over(job, tcp(rotation));
    }
    let tcp = tcp(GaiResolver::new());
    if job.is_https() {
        start_over(job, HttpsConnector::from((tcp, tls_config(job)?)))
    } else {
        start_over(job, tcp)
    }
}

fn tcp<R>(resolver: R) -> HttpConnector<R> {
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.set_nodelay(true);
    tcp.enforce_http(false);
    tcp
}

fn start_over<C>(job: &'static Job, connector: C) -> Result<Submit>
where
    C: Connect + Clone + Send + Sync + 'static,
{
    let caller = Caller::new(job, connector);
    match job.trial.contestant {
        Contestant::HyperUtilStreaming => tasks::start_peer(job, move |turn| async move {
            let request = caller.request(turn)?;
            tasks::read_to_end(job, caller.client.request(request).await?).await
        }),
        Contestant::HyperUtilBlocking => {
            let runtime = &*Box::leak(Box::new(tasks::runtime()?));
            threads::start(job, move || {
                Ok(move |turn: &Turn| runtime.block_on(caller.fetch(*turn)))
            })
        }
        Contestant::HyperUtilHedge => tower_hedge::start(job, move |turn| caller.fetch(turn)),
        _ => tasks::start_peer(job, move |turn| caller.fetch(turn)),
    }
}

struct Caller<C> {
    job: &'static Job,
    client: Client<C, Body>,
    /// Each host's URI, and the fields that all its requests have.
    hosts: Vec<(&'static Uri, HeaderMap)>,
}

impl<C: Connect + Clone + Send + Sync + 'static> Caller<C> {
    fn new(job: &'static Job, connector: C) -> &'static Self {
        let client = Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(job.trial.peer_limit())
            // A ready-made `Host` saves it formatting one for every request.
            .set_host(false)
            .http2_only(job.trial.http2)
            .build(connector);
        let hosts = job.uris().map(|uri| (uri, steady_fields(job, uri))).collect();
        Box::leak(Box::new(Self { job, client, hosts }))
    }

    async fn fetch(&self, turn: Turn) -> Result<Outcome> {
        let request = self.request(turn)?;
        let (head, body) = self.client.request(request).await?.into_parts();
        let expected = &self.job.expected;
        expected.head(head.status, &head.headers)?;
        let body = body.collect().await?.to_bytes();
        if !self.job.accepts_gzip() {
            return expected.body(&body);
        }
        // A caller who knows the usual length saves the buffer its growth.
        let mut decoded = Vec::with_capacity(expected.length().unwrap_or(0));
        GzDecoder::new(&body[..]).read_to_end(&mut decoded)?;
        expected.body(&decoded)
    }

    fn request(&self, turn: Turn) -> Result<Request<Body>> {
        let (uri, fields) = &self.hosts[turn.host()];
        let request = |method, body| {
            let mut request = Request::new(body);
            *request.method_mut() = method;
            *request.uri_mut() = (*uri).clone();
            *request.headers_mut() = fields.clone();
            request
        };
        Ok(match &self.job.ask {
            Ask::Get => request(Method::GET, full(Bytes::new())),
            Ask::Post(fixed) => request(Method::POST, full(fixed.body)),
            Ask::Service(calls, body) => {
                let call = calls.next();
                let mut builder = Request::post(&call.url);
                if let Some(headers) = builder.headers_mut() {
                    headers.clone_from(fields);
                }
                let fields = call.fields();
                let builder =
                    fields.fold(builder, |builder, (name, value)| builder.header(name, value));
                builder.body(full(body.clone()))?
            }
            Ask::Json(order) => request(Method::POST, full(order.to_json())),
            Ask::Bytes(body) => request(Method::POST, full(body.clone())),
            Ask::Channel(pieces) => request(Method::POST, streamed(streams::channel(pieces))),
            Ask::File(path) => {
                let (stream, length) = streams::file(path)?;
                let mut request = request(Method::POST, streamed(stream));
                request.headers_mut().insert(header::CONTENT_LENGTH, length.into());
                request
            }
        })
    }
}

fn steady_fields(job: &Job, uri: &'static Uri) -> HeaderMap {
    let mut fields = HeaderMap::new();
    // HTTP/2 takes `:authority` from the URI.
    if !job.trial.http2 {
        fields.insert(header::HOST, HeaderValue::from_static(authority(uri)));
    }
    fields.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
    fields.insert(header::ACCEPT, HeaderValue::from_static(ACCEPT));
    if job.accepts_gzip() {
        fields.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    }
    match &job.ask {
        Ask::Post(fixed) => fields.extend(fixed.headers.clone()),
        Ask::Json(_) => _ = fields.insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON)),
        _ => {}
    }
    fields
}

/// Only a stream is boxed.
type Body = Either<Full<Bytes>, UnsyncBoxBody<Bytes, io::Error>>;

fn full(bytes: impl Into<Bytes>) -> Body {
    Either::Left(Full::new(bytes.into()))
}

fn streamed(stream: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    Either::Right(StreamBody::new(stream.map_ok(Frame::data)).boxed_unsync())
}
