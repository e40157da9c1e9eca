//! The user's code around each attempt.

mod attempts;
#[cfg(feature = "cookies")]
mod cookies;
#[cfg(feature = "digest")]
mod digest;
mod heads;
mod origins;
mod refreshing;
mod waiting;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};

use moorline::{Client, ClientBuilder, Refresh};
use moorline_tests::{Reply, Report, Request, Server, builder, eventually, ok, response};

/// What hooks have seen, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn add(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// The values of `name` in each request that `server` has had, joined by commas.
fn values(server: &Server, name: &str) -> Vec<String> {
    let of = |request: &Request| {
        let values = request.headers.get_all(name).iter();
        Vec::from_iter(values.map(|value| value.to_str().unwrap())).join(",")
    };
    server.requests().iter().map(of).collect()
}

/// A client whose attempts carry their number, from 0, in `x-attempt`.
fn numbering() -> ClientBuilder {
    let count = AtomicUsize::new(0);
    builder().before_attempt(move |it| Ok(it.add_header("x-attempt", count.fetch_add(1, Relaxed))?))
}

/// Takes the token `good`, and answers with the request's body.
fn guard(request: &Request) -> Reply {
    match request.header("authorization") {
        Some("Bearer good") => ok(&request.body),
        _ => response(401, &[("WWW-Authenticate", "Bearer")], "who are you"),
    }
}

/// A client whose hook hands each refresh to the test.
fn asking() -> (ClientBuilder, Report<Refresh>) {
    let (sender, receiver) = mpsc::channel();
    (builder().on_unauthorized(move |_, _, refresh| _ = sender.send(refresh)), Report(receiver))
}

#[track_caller]
fn wait_until_parked(client: &Client, count: usize) {
    eventually(|| client.stats().backing_off == count);
}
