//! gRPC's own server, from Python. `grpc.py` has its methods.

#[allow(dead_code, reason = "the example's `main` is not called")]
#[path = "../../../../examples/grpc.rs"]
mod example;

use moorline::{Client, ErrorKind, RequestBuilder, Upload};
use moorline_tests::{
    Daemon, Fetch, MIB, Scratch, assert_same, block_on, eventually, ms, noise, read_all, scenario,
    success,
};

use self::example::{check_health, frame};
use super::{Way, next_bytes, send_all};
use crate::header;

/// The server, and its URL.
fn start() -> (Daemon, String) {
    let mut scratch = Scratch::new();
    let address = scratch.reserve().to_string();
    scratch.write("server.py", include_str!("grpc.py"));
    // Another Python on the `PATH` would not see Debian's packages.
    let daemon = Daemon::start(scratch, "/usr/bin/python3", &["server.py", &address]);
    (daemon, format!("http://{address}"))
}

fn call(client: &Client, url: &str, method: &str) -> RequestBuilder {
    example::request(client, url, &format!("Test/{method}"))
}

fn framed(message: impl AsRef<[u8]>) -> Vec<u8> {
    frame(message.as_ref()).unwrap()
}

#[test]
#[ignore = "needs python3-grpcio"]
fn a_unary_call_gets_its_message_and_its_status() {
    scenario(|| {
        let ((_server, url), client) = (start(), Way::PriorKnowledge.client());
        for length in [0, 5, 3 * MIB] {
            let mut message = noise(length).to_vec();
            let mut body = call(&client, &url, "Reverse").body(framed(&message)).stream();
            message.reverse();
            assert_same(&read_all(&mut body).0, &framed(message));
            let trailers = body.trailers().unwrap();
            assert_eq!(trailers["grpc-status"], "0");
            assert_eq!(trailers["length"], length.to_string());
        }

        let calls = (0..500).map(|n| call(&client, &url, "Reverse").body(framed(n.to_string())));
        send_all(calls, |n, answer| {
            assert_eq!(*answer.body(), framed(String::from_iter(n.to_string().chars().rev())));
        });
    });
}

#[test]
#[ignore = "needs python3-grpcio"]
fn a_bidirectional_call_answers_each_message_before_the_next_is_sent() {
    scenario(|| {
        let ((_server, url), client) = (start(), Way::PriorKnowledge.client());
        let (mut sender, upload) = Upload::channel(None);
        // The server sends its head with its first message.
        block_on(sender.send(framed("hello"))).unwrap();
        let mut body = call(&client, &url, "Chat").body(upload).stream();
        assert_eq!(next_bytes(&mut body, 10), framed("HELLO"));
        for number in 0..100 {
            block_on(sender.send(framed(format!("line {number}")))).unwrap();
            let expected = framed(format!("LINE {number}"));
            assert_eq!(next_bytes(&mut body, expected.len()), expected);
        }
        sender.finish();
        assert!(matches!(read_all(&mut body), (rest, Ok(())) if rest.is_empty()));
        assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
    });
}

#[test]
#[ignore = "needs python3-grpcio"]
fn an_error_status_ends_a_call_whose_upload_is_still_open() {
    scenario(|| {
        let ((_server, url), client) = (start(), Way::PriorKnowledge.client());
        for (method, status) in [("Refuse", "7"), ("Missing", "12")] {
            let (_sender, upload) = Upload::channel(None);
            let answer = call(&client, &url, method).body(upload).fetch();
            assert_eq!((header(&answer, "grpc-status"), answer.body().len()), (status, 0));
        }
        assert_eq!(client.stats().counters.dials, 1);
    });
}

#[test]
#[ignore = "needs python3-grpcio"]
fn a_cancel_ends_its_call_on_the_server_and_no_other() {
    const CANCELS: usize = 10;
    scenario(|| {
        let ((server, url), client) = (start(), Way::PriorKnowledge.client());
        let (mut sender, upload) = Upload::channel(None);
        let bystander = call(&client, &url, "Chat").body(upload).send();
        for cancels in 1..=CANCELS {
            let (_sender, upload) = Upload::channel(None);
            let watch = call(&client, &url, "Watch").body(upload).send_streaming();
            let handle = watch.handle().unwrap();
            let mut body = success(watch).into_body();
            assert_eq!(next_bytes(&mut body, 13), framed("watching"));
            handle.cancel();
            assert_eq!(read_all(&mut body).1.unwrap_err().kind(), ErrorKind::Cancelled);
            eventually(|| server.output().matches("the watch has ended").count() == cancels);
        }
        block_on(sender.send(framed("still here"))).unwrap();
        sender.finish();
        assert_eq!(*success(bystander).body(), framed("STILL HERE"));
    });
}

#[test]
#[ignore = "needs python3-grpcio"]
fn timeouts_on_a_quiet_connection_do_not_bring_too_many_pings() {
    scenario(|| {
        let ((_server, url), client) = (start(), Way::PriorKnowledge.client());
        let (mut sender, upload) = Upload::channel(None);
        let bystander = call(&client, &url, "Chat").body(upload).send();
        call(&client, &url, "Reverse").body(framed("the server is up")).fetch();
        for _ in 0..10 {
            let (_sender, upload) = Upload::channel(None);
            let error = call(&client, &url, "Chat").body(upload).timeout(ms(50)).fail();
            assert!(error.is_timeout(), "{error}");
        }
        block_on(sender.send(framed("still here"))).unwrap();
        sender.finish();
        assert_eq!(*success(bystander).body(), framed("STILL HERE"));
    });
}

#[test]
#[ignore = "needs python3-grpcio"]
fn the_example_checks_the_health_of_a_real_server() {
    scenario(|| {
        let ((_server, url), client) = (start(), Way::PriorKnowledge.client());
        assert_eq!(check_health(&client, &url, "").unwrap(), "SERVING");
        assert_eq!(check_health(&client, &format!("{url}/"), "orders").unwrap(), "NOT_SERVING");
        // The length of this name takes two bytes.
        let error = check_health(&client, &url, &"x".repeat(300)).unwrap_err();
        assert_eq!(error.to_string(), "gRPC status 5: no service in 303 bytes");
    });
}
