//! Work on the reactors of a client.

use std::sync::mpsc;
use std::thread;

use moorline::{Client, Consumer, Error, Finished, Flow, Handle, RequestBuilder};

use crate::{Gate, Outcome, PATIENCE, Server, ok};

/// Sends `request`, and has its callback report what `look` returns on the callback's thread.
pub fn in_callback<T: Send + 'static>(
    request: RequestBuilder,
    look: impl FnOnce(Outcome) -> T + Send + 'static,
) -> (Handle, Report<T>) {
    let (sender, receiver) = mpsc::channel();
    let handle = request.send_then(move |outcome| _ = sender.send(look(outcome))).unwrap();
    (handle, Report(receiver))
}

/// What callbacks have returned.
#[derive(Debug)]
pub struct Report<T>(pub mpsc::Receiver<T>);

impl<T> Report<T> {
    /// Waits for the next one.
    #[track_caller]
    pub fn get(&self) -> T {
        self.0.recv_timeout(PATIENCE).expect("the callback should run")
    }
}

/// Sends `request` to a consumer that answers all data with `flow`, and reports the end.
pub fn consume(
    request: RequestBuilder,
    flow: fn() -> Flow,
) -> (Handle, Report<Result<Finished, Error>>) {
    struct Discard(fn() -> Flow, mpsc::Sender<Result<Finished, Error>>);

    impl Consumer for Discard {
        fn data(&mut self, _: &[u8]) -> Flow {
            self.0()
        }

        fn end(self, result: Result<Finished, Error>) {
            _ = self.1.send(result);
        }
    }

    let (sender, receiver) = mpsc::channel();
    (request.send_to(Discard(flow, sender)).unwrap(), Report(receiver))
}

/// Blocks a reactor in a callback until the returned gate is opened, so that events and messages
/// pile up in a known order. It leaves no connection in the pool.
pub fn block_reactor(client: &Client) -> Gate {
    let server = Server::replying(|_| ok("").closing());
    let (entered, release) = (Gate::new(), Gate::new());
    let gates = (entered.clone(), release.clone());
    let block = move |_| {
        gates.0.open();
        gates.1.wait();
    };
    client.get(server.url("/")).send_then(block).unwrap();
    entered.wait();
    release
}

/// Returns once the only reactor of `client` has handled all that had reached it before.
pub fn catch_up(client: &Client) {
    block_reactor(client).open();
}

/// The name of this thread.
pub fn thread_name() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}
