//! The manual's recipe for server-sent events.

use moorline_tests::{Gate, Launch, SHORT, Server, builder, in_pieces, response};

include!("events_recipe.in");

#[test]
fn the_recipe_here_is_the_one_in_the_manual() {
    let manual = include_str!("../../../../docs/streams.md");
    assert!(manual.contains(&format!("```rust,no_run\n{}```", include_str!("events_recipe.in"))));
}

#[test]
fn the_recipe_gets_each_event_as_it_comes_and_once_across_a_break() {
    let got_first = Gate::new();
    let gate = got_first.clone();
    let server = Server::start(move |mut peer| {
        loop {
            match peer.request()?.header("last-event-id") {
                None => {
                    peer.send(in_pieces(200, &[], ["id: 1\ndata: o", "ne\n\n"]).unfinished())?;
                    peer.wait_for(&gate)?;
                    // Past the `timeout` of the client.
                    peer.delay(2 * SHORT)?;
                    peer.more(
                        ": heartbeat\n\nid: 2\r\ndata: two\r\ndata:lines\r\n\r\nid: 3\ndata: cu",
                    )?;
                    return peer.close();
                }
                Some("2") => peer.send(in_pieces(200, &[], ["id: 3\ndata: three\n\n"]))?,
                Some(_) => peer.send(response(204, &[], ""))?,
            }
        }
    });
    let (client, mut events) = (builder().timeout(SHORT).launch(), Vec::new());
    let handle = |event: &str| {
        events.push(event.to_owned());
        got_first.open();
    };
    follow(&lane_for_feeds(&client).unwrap(), &server.url("/"), handle).unwrap();
    assert_eq!(events, ["one", "two\nlines", "three"]);
}
