//! A result, and the pieces of a body, on their way between two threads.

use std::sync::Arc;
use std::task::{Poll, Waker};

use bytes::Bytes;
use loom::{model, thread};

use crate::oneshot::{self, Abandoned};
use crate::pipe::{self, Item};
use crate::{Bell, block_on};

#[test]
fn a_result_wakes_whoever_polled_last() {
    for earlier_polls in 0..3 {
        model(move || {
            let (sender, receiver) = oneshot::channel();
            thread::spawn(move || sender.send(7));
            let early =
                (0..earlier_polls).map(|_| receiver.poll(Waker::noop())).find(Poll::is_ready);
            let polled = early.unwrap_or_else(|| block_on(|waker| receiver.poll(waker)).into());
            assert_eq!(polled, Poll::Ready(Ok(7)));
            assert_eq!(receiver.poll(Waker::noop()), Poll::Pending);
        });
    }
}

/// The result may be a lease or a body, which holds a connection until it is dropped.
#[test]
fn a_result_that_nobody_takes_is_dropped_with_its_waker() {
    model(|| {
        let (value, bell) = (Arc::new(()), Arc::new(Bell::default()));
        let ((sender, receiver), sent) = (oneshot::channel(), value.clone());
        let reactor = thread::spawn(move || sender.send(sent));
        drop(receiver.poll(&bell.clone().into()));
        drop(receiver);
        reactor.join().unwrap();
        assert_eq!((Arc::strong_count(&value), Arc::strong_count(&bell)), (1, 1));
    });
}

#[test]
fn nobody_waits_for_a_result_that_will_never_come() {
    model(|| {
        let (sender, receiver) = oneshot::channel::<()>();
        thread::spawn(move || drop(sender));
        assert_eq!(block_on(|waker| receiver.poll(waker)), Err(Abandoned));
    });
}

#[test]
fn a_full_pipe_hands_on_every_piece_in_order_and_then_its_end() {
    model(|| {
        let (writer, reader) = pipe::pipe();
        thread::spawn(move || {
            for length in [LARGE.len(), 1] {
                assert!(block_on(|waker| writer.poll_room(waker)).is_ok());
                writer.push(Bytes::from_static(&LARGE[..length]));
            }
            writer.end("whole");
        });
        let mut lengths = Vec::new();
        let end = loop {
            match block_on(|waker| reader.poll(usize::MAX, waker)) {
                Item::Chunk(piece) => lengths.push(piece.len()),
                Item::End(end) => break end,
                Item::PastEnd => panic!("the end was lost"),
            }
        };
        assert_eq!((lengths, end), (vec![LARGE.len(), 1], "whole"));
    });
}

#[test]
fn a_writer_that_waits_learns_that_the_reader_has_gone() {
    for waits_for_room in [true, false] {
        model(move || {
            let (writer, reader) = pipe::pipe::<()>();
            thread::spawn(move || drop(reader));
            writer.push(Bytes::from_static(&LARGE));
            match waits_for_room {
                true => assert!(block_on(|waker| writer.poll_room(waker)).is_err()),
                false => block_on(|waker| writer.poll_closed(waker)),
            }
        });
    }
}

/// More than a pipe holds.
static LARGE: [u8; 1 << 20] = [0; 1 << 20];
