//! Feeding a consumer by hand.

use std::sync::mpsc::{self, Receiver, Sender};

use moorline::testing::{self, Feed};
use moorline::{Consumer, Delivery, Error, ErrorKind, Finished, Flow, Handle, Phase, ResponseHead};

/// Does what each piece of data says.
struct Obedient {
    length: Option<u64>,
    handle: Option<Handle>,
    end: Sender<Result<Finished, Error>>,
}

impl Consumer for Obedient {
    fn head(&mut self, head: &ResponseHead<'_>, handle: &Handle) -> Flow {
        (self.length, self.handle) = (head.body_length(), Some(handle.clone()));
        Flow::Continue
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        match data {
            b"pause" => Flow::Pause,
            b"resume and pause" => {
                self.handle.as_ref().map(Handle::resume).map_or(Flow::Cancel, |()| Flow::Pause)
            }
            b"cancel" => Flow::Cancel,
            _ => Flow::Continue,
        }
    }

    fn end(self, result: Result<Finished, Error>) {
        self.end.send(result).unwrap();
    }
}

fn after_head() -> (Feed<Obedient>, Receiver<Result<Finished, Error>>) {
    let (end, ended) = mpsc::channel();
    let mut feed = Feed::new(Obedient { length: None, handle: None, end });
    assert_eq!(feed.head(200, &[("Content-Length", "21")]), Flow::Continue);
    (feed, ended)
}

#[test]
fn a_feed_follows_pauses_and_resumes_as_a_reactor_does() {
    let (mut feed, ended) = after_head();
    assert_eq!(feed.consumer().length, Some(21));
    assert!(!feed.handle().cancel_if_unsent());
    // A resume before the call that pauses is spent.
    feed.handle().resume();
    feed.data("pause");
    assert!(feed.is_paused());
    feed.consumer().handle.as_ref().unwrap().resume();
    assert_eq!(feed.data("resume and pause"), Flow::Pause);
    assert!(!feed.is_paused());
    feed.finish_with_trailers([("sum".parse().unwrap(), 4.into())].into_iter().collect());
    assert_eq!(ended.recv().unwrap().unwrap().trailers.unwrap()["sum"], "4");
}

#[test]
fn a_feed_ends_with_a_cancel_or_a_given_error() {
    let (mut feed, ended) = after_head();
    feed.data("cancel");
    assert!(feed.is_cancelled());
    feed.finish();
    assert_eq!(ended.recv().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);

    let (feed, ended) = after_head();
    feed.fail(testing::error(ErrorKind::ReadTimeout, Delivery::ResponseBegun));
    let verdict = moorline_tests::verdict(&ended.recv().unwrap().unwrap_err());
    assert_eq!(verdict, (ErrorKind::ReadTimeout, Phase::Body, Delivery::ResponseBegun));
}

#[test]
#[should_panic = "gets no data until `resume`"]
fn a_feed_refuses_data_during_a_pause() {
    let (mut feed, _ended) = after_head();
    feed.data("pause");
    feed.data("more");
}
