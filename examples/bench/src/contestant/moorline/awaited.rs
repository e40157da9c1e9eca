//! moorline's futures, in the tasks that hyper-util gets.

use anyhow::Result;
use http::{HeaderValue, Method, Request, header};
use moorline::Upload;
use tower::Service;

use super::caller::{Caller, Feed};
use crate::contestant::{Submit, tasks};
use crate::payload::JSON;
use crate::trial::{Ask, Outcome, Turn};

pub(super) fn by_await(caller: &'static Caller) -> Result<Submit> {
    tasks::start(move |turn| caller.fetch(turn))
}

pub(super) fn by_streaming(caller: &'static Caller) -> Result<Submit> {
    tasks::start(move |turn| stream(caller, turn))
}

pub(super) fn by_tower(caller: &'static Caller) -> Result<Submit> {
    tasks::start(move |_| async move {
        let (request, feed) = http_request(caller)?;
        // The service is always ready. It is cloned as hyper-util's client clones itself in a call.
        let pending = caller.client.clone().call(request);
        feed.send().await;
        tasks::read_to_end(caller.job, pending.await?).await
    })
}

async fn stream(caller: &Caller, turn: Turn) -> Result<Outcome> {
    let (request, feed) = caller.request(&turn)?;
    let pending = request.send_streaming();
    feed.send().await;
    let (head, mut body) = pending.await?.into_parts();
    let expected = &caller.job.expected;
    expected.head(head.status, &head.headers)?;
    let mut received = 0;
    while let Some(piece) = body.chunk().await? {
        expected.piece(received, &piece)?;
        received += piece.len();
    }
    expected.end(received)
}

fn http_request(caller: &Caller) -> Result<(Request<Upload>, Feed)> {
    let to_uri = |method| Request::builder().method(method).uri(caller.job.uri.clone());
    let builder = match &caller.job.ask {
        Ask::Get => to_uri(Method::GET),
        Ask::Service(calls, _) => {
            let call = calls.next();
            let builder = Request::post(&call.url);
            call.fields().fold(builder, |builder, (name, value)| builder.header(name, value))
        }
        Ask::Json(_) => {
            to_uri(Method::POST).header(header::CONTENT_TYPE, HeaderValue::from_static(JSON))
        }
        _ => to_uri(Method::POST),
    };
    let (upload, feed) = caller.upload()?;
    Ok((builder.body(upload)?, feed))
}
