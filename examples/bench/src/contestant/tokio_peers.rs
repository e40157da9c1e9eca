//! hyper-util and reqwest, each on a current-thread tokio runtime.

use std::{future, thread};

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, header};
use http_body_util::{BodyExt, Full};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{Submit, tls_config};
use crate::payload::{ACCEPT, USER_AGENT};
use crate::trial::{Job, Outcome, Turn, authority};
use crate::workload::Load;

pub(super) fn hyper_util(job: &'static Job) -> Result<Submit> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.enforce_http(false);
    if job.is_https() {
        hyper_util_over(job, HttpsConnector::from((tcp, tls_config(job)?)))
    } else {
        hyper_util_over(job, tcp)
    }
}

pub(super) fn reqwest(job: &'static Job) -> Result<Submit> {
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls_config(job)?)
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tcp_nodelay(true)
        .pool_max_idle_per_host(job.trial.peer_limit())
        .user_agent(USER_AGENT);
    let builder =
        if job.trial.http2 { builder.http2_prior_knowledge() } else { builder.http1_only() };
    let client = builder.build()?;
    let urls = job.uris().map(|uri| reqwest::Url::parse(&uri.to_string()));
    let urls: Vec<_> = urls.collect::<Result<_, _>>()?;
    let (client, urls) = &*Box::leak(Box::new((client, urls)));
    on_runtime(job, move |host| async move {
        let mut request = reqwest::Request::new(Method::GET, urls[host].clone());
        if let Some(post) = &job.post {
            *request.method_mut() = Method::POST;
            *request.headers_mut() = post.headers.clone();
            *request.body_mut() = Some(post.body.into());
        }
        let response = client.execute(request).await?;
        job.expected.whole(response.status().into(), &response.bytes().await?)
    })
}

fn hyper_util_over(
    job: &'static Job,
    connector: impl Connect + Clone + Send + Sync + 'static,
) -> Result<Submit> {
    let client = Client::builder(TokioExecutor::new())
        .pool_max_idle_per_host(job.trial.peer_limit())
        // A ready-made `Host` saves it formatting one for every request.
        .set_host(false)
        .http2_only(job.trial.http2)
        .build::<_, Full<Bytes>>(connector);
    let headers = |uri| {
        let mut headers = HeaderMap::new();
        // HTTP/2 takes `:authority` from the URI.
        if !job.trial.http2 {
            headers.insert(header::HOST, HeaderValue::from_static(authority(uri)));
        }
        headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        headers.insert(header::ACCEPT, HeaderValue::from_static(ACCEPT));
        if let Some(post) = &job.post {
            headers.extend(post.headers.clone());
        }
        headers
    };
    let hosts: Vec<_> = job.uris().map(|uri| (uri, headers(uri))).collect();
    let (client, hosts) = &*Box::leak(Box::new((client, hosts)));
    on_runtime(job, move |host| async move {
        let (uri, headers) = &hosts[host];
        let mut request = Request::new(Full::default());
        if let Some(post) = &job.post {
            *request.method_mut() = Method::POST;
            *request.body_mut() = Full::new(Bytes::from_static(post.body));
        }
        *request.uri_mut() = (*uri).clone();
        *request.headers_mut() = headers.clone();
        let (head, body) = client.request(request).await?.into_parts();
        job.expected.whole(head.status.as_u16(), &body.collect().await?.to_bytes())
    })
}

/// Runs each submitted turn, and those that follow from it, as one task.
fn on_runtime<F>(
    job: &'static Job,
    fetch: impl Fn(usize) -> F + Copy + Send + Sync + 'static,
) -> Result<Submit>
where
    F: Future<Output = Result<Outcome>> + Send,
{
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(future::pending::<()>()));

    // These pools have no upper limit. Fed at a fixed rate, they would turn any hiccup into a
    // storm of new connections, so they get the limit that the other contestants have.
    let is_fed = matches!(job.trial.load, Load::FixedRate { .. } | Load::Pressure(_));
    let limit = is_fed.then(|| &*Box::leak(Box::new(Semaphore::new(job.trial.peer_limit()))));
    let attempt = move |host| async move {
        let _permit = match limit {
            Some(limit) => Some(limit.acquire().await?),
            None => None,
        };
        fetch(host).await
    };
    Ok(Box::new(move |mut turn: Turn| {
        handle.spawn(async move {
            loop {
                let outcome = match job.trial.load.timeout() {
                    Some(time) => {
                        timeout(time, attempt(turn.host())).await.unwrap_or(Ok(Outcome::TimedOut))
                    }
                    None => attempt(turn.host()).await,
                };
                let Some(next) = turn.finish(outcome) else { break };
                turn = next;
            }
        });
    }))
}
