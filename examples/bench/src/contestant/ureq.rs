//! ureq, the blocking client that people really use.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::{Response, Uri};
use rustls::pki_types::CertificateDer;
use ureq::config::{AutoHeaderValue, ConfigBuilder};
use ureq::tls::{Certificate, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body};

use super::{Submit, threads};
use crate::payload::{ACCEPT, JSON, USER_AGENT};
use crate::trial::{Ask, Job, Outcome, Turn};

pub(super) fn start(job: &'static Job) -> Result<Submit> {
    let config = config(&job.roots)
        .max_idle_connections(job.trial.size)
        .max_idle_connections_per_host(job.trial.size)
        // A global timeout would make ureq start a resolver thread for every request.
        .timeout_recv_response(job.trial.load.timeout());
    let config = if job.accepts_gzip() { config.accept_encoding("gzip") } else { config };
    let agent = config.build().new_agent();
    let fetch = move |_: &Turn| {
        let response = match send(job, &agent)? {
            Err(ureq::Error::Timeout(_)) => return Ok(Outcome::TimedOut),
            response => response?,
        };
        let (head, body) = response.into_parts();
        // `read_to_vec` would grow its buffer step by step.
        let mut bytes = Vec::with_capacity(job.expected.length().unwrap_or(0));
        job.expected.head(head.status, &head.headers)?;
        body.into_reader().read_to_end(&mut bytes)?;
        job.expected.body(&bytes)
    };
    threads::start(job, move || Ok(fetch.clone()))
}

/// The outer error is the benchmark's, and the inner one ureq's.
fn send(job: &Job, agent: &Agent) -> Result<Result<Response<Body>, ureq::Error>> {
    let post = || agent.post(job.uri.clone());
    Ok(match &job.ask {
        Ask::Get => agent.get(job.uri.clone()).call(),
        Ask::Service(calls, body) => {
            let call = calls.next();
            let request = agent.post(&call.url);
            let request =
                call.fields().fold(request, |request, (name, value)| request.header(name, value));
            request.send(&body[..])
        }
        Ask::Json(order) => post().content_type(JSON).send(order.to_json()),
        Ask::Bytes(body) => post().send(&body[..]),
        Ask::File(path) => post().send(File::open(path)?),
        Ask::Post(_) | Ask::Channel(_) => bail!("ureq takes no part in this work"),
    })
}

/// A request of the benchmark's own, outside any measurement.
pub(crate) fn fetch_once(uri: &Uri, roots: &[CertificateDer<'_>]) -> Result<Vec<u8>> {
    let agent = config(roots).timeout_global(Some(Duration::from_secs(30))).build().new_agent();
    let body = agent.get(uri).call().and_then(|mut response| response.body_mut().read_to_vec());
    body.with_context(|| format!("cannot fetch {uri}"))
}

fn config(roots: &[CertificateDer<'_>]) -> ConfigBuilder<AgentScope> {
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    let tls = TlsConfig::builder()
        .root_certs(roots.into())
        .unversioned_rustls_crypto_provider(super::tls_provider());
    Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .max_redirects(0)
        .no_delay(true)
        .user_agent(USER_AGENT)
        .accept(ACCEPT)
        .accept_encoding(AutoHeaderValue::None)
}
