//! Requests that are tried again after a failure.

mod backoff;
mod budget;
mod classifier;
mod last_answer;
mod rules;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use moorline::{Client, Retry};
use moorline_tests::{Launch, Reply, Server, builder, eventually, ok, response};

/// Retries with no backoff.
fn at_once(times: u32) -> Retry {
    Retry::times(times).backoff(Duration::ZERO, Duration::ZERO)
}

/// A client whose budget never runs out.
fn retrying(retry: Retry) -> Client {
    builder().retry(retry).retry_budget(1.0, 1000).launch()
}

/// Answers with each of `replies` in turn, and then with `fine`.
fn scripted(replies: impl IntoIterator<Item = Reply>) -> Server {
    let (replies, next) = (Vec::from_iter(replies), AtomicUsize::new(0));
    Server::replying(move |_| {
        replies.get(next.fetch_add(1, Relaxed)).cloned().unwrap_or(ok("fine"))
    })
}

fn busy() -> Reply {
    response(503, &[], "busy")
}

fn come_back(after: &str) -> Reply {
    response(503, &[("Retry-After", after)], "busy")
}

#[track_caller]
fn wait_for_backoff(client: &Client) {
    eventually(|| client.stats().backing_off == 1);
}
