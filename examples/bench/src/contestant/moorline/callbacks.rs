//! moorline by callback and by consumer, where the end of one request sends the next.

use anyhow::Result;
use moorline::{Consumer, Error, Finished, Flow, Handle, RequestBuilder, ResponseHead};

use super::caller::Caller;
use crate::contestant::Submit;
use crate::trial::Turn;

pub(super) fn by_callback(caller: &'static Caller) -> Submit {
    Box::new(move |turn| send_then(caller, turn))
}

pub(super) fn by_consumer(caller: &'static Caller) -> Submit {
    Box::new(move |turn| send_to_checker(caller, turn))
}

fn send_then(caller: &'static Caller, turn: Turn) {
    send(caller, turn, |request| {
        request.send_then(move |result| {
            if let Some(next) = turn.finish(caller.check(result)) {
                send_then(caller, next);
            }
        })
    });
}

fn send_to_checker(caller: &'static Caller, turn: Turn) {
    send(caller, turn, |request| request.send_to(Checker { caller, turn, received: 0 }));
}

/// A refusal is excused only under pressure, where no turn leads to another.
fn send(caller: &Caller, turn: Turn, submit: impl FnOnce(RequestBuilder) -> Result<Handle, Error>) {
    match caller.request(&turn).map(|(request, _)| submit(request)) {
        Ok(Ok(_)) => {}
        Ok(Err(refusal)) => _ = turn.finish(caller.excuse(refusal)),
        Err(error) => caller.job.fail(error),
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
        let expected = &self.caller.job.expected;
        let status = expected.status(head.status().into());
        self.go_on_if(status.and_then(|()| expected.fields(|name| head.header(name))))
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
            send_to_checker(caller, next);
        }
    }
}
