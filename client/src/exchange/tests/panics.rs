//! A panic in the user's code fails its own request, which still gets its end.

use super::fakes::Reaction::{Continue, Panic};
use super::rig::{get, upload};
use crate::message::ErrorKind::Panicked;

#[test]
fn a_recipient_that_panics_is_told_so_and_gets_no_more() {
    for (reactions, body) in [(vec![Panic], ""), (vec![Continue, Panic], "a")] {
        let mut rig = upload(None).reacting(reactions).start();
        rig.head(200).data("a").data("b").end();
        assert_eq!((rig.error().kind(), rig.body()), (Panicked, body.into()));
        assert!(rig.source.is_let_go());
    }
}

#[test]
fn a_source_that_panics_does_not_complete_its_body() {
    let mut rig = upload(Some(4)).start();
    rig.feed("ab").feed("cd").feed_step(Box::new(|| panic!("the source panics, as asked")));
    assert_eq!((rig.error().kind(), rig.uploaded()), (Panicked, "ab"));
}

#[test]
fn an_exchange_that_a_panic_takes_with_it_still_ends_its_request() {
    let mut rig = get().start();
    rig.exchange = None;
    assert_eq!(rig.error().kind(), Panicked);
}
