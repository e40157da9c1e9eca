//! One deadline for several requests, and beside a timeout.

use std::time::Instant;

use moorline::{Delivery, ErrorKind};
use moorline_tests::{Backend, Fetch, Launch, PATIENCE, at_rest, block_on, builder, client, ms};

#[test]
fn a_fan_out_shares_one_deadline_and_keeps_every_connection() {
    let backends = [(); 6].map(|()| Backend::start());
    let client = builder().drain_timeout(PATIENCE).launch();
    let deadline = Instant::now() + ms(700);
    let paths = ["/", "/hold"].into_iter().cycle();
    let requests =
        Vec::from_iter(backends.iter().zip(paths).map(|(backend, path)| {
            (path, client.get(backend.url(path)).deadline(deadline).send())
        }));

    for (path, request) in requests {
        match block_on(request) {
            Ok(_) => assert_eq!(path, "/"),
            Err(error) => {
                assert_eq!((path, error.setting()), ("/hold", Some("deadline")));
                assert!(Instant::now() >= deadline);
            }
        }
    }
    backends.iter().for_each(Backend::release);
    at_rest(&client);
    assert!(backends.iter().all(|backend| client.get(backend.url("/")).succeed().reused));
}

#[test]
fn the_earlier_of_timeout_and_deadline_wins_and_is_named() {
    let (backend, client) = (Backend::start(), client());
    let (soon, late) = (ms(30), PATIENCE * 2);
    for (timeout, deadline, setting) in [(soon, late, "timeout"), (late, soon, "deadline")] {
        let request = client.get(backend.url("/hold")).timeout(timeout);
        assert_eq!(request.deadline(Instant::now() + deadline).fail().setting(), Some(setting));
    }
}

#[test]
fn a_request_whose_deadline_has_passed_is_not_written_even_to_a_warm_connection() {
    let backend = Backend::start();
    let client = builder().max_per_route(1).launch();
    block_on(client.warm_up(backend.url("/"), 1)).unwrap();
    let error = client.post(backend.url("/too-late")).deadline(Instant::now()).fail();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Timeout, Delivery::NotSent));
    assert!(client.get(backend.url("/next")).succeed().reused);
    assert_eq!(backend.targets(), ["/next"]);
}
