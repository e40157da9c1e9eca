//! A panic in the user's code fails at most the request that it ran for.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use moorline::{Client, ClientBuilder, ErrorKind, Upload};
use moorline_tests::{
    Audited, Fetch, Gate, PollWith, Protocol, ReadWith, Refusing, Server, arrival, block_reactor,
    builder, consume, eventually, holding, scenario, text,
};

/// Runs `provoke` while another request is in flight on the same reactor. That one must succeed,
/// and so must a later one.
fn beside_a_bystander(builder: ClientBuilder, provoke: impl FnOnce(&Client, &Server)) {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (Server::start(holding(&gate)), Audited::new(builder.io_threads(1)));
        let bystander = client.get(server.url("/held")).send();
        arrival(&server, "/held");
        provoke(&client, &server);
        gate.open();
        assert_eq!(text(bystander), "/held");
        assert_eq!(text(client.get(server.url("/later")).send()), "/later");
    });
}

#[test]
fn in_a_callback() {
    beside_a_bystander(builder(), |client, server| {
        let refusing = Refusing::new();
        for url in [server.url("/"), refusing.url("/")] {
            let reached = Gate::new();
            let inner = reached.clone();
            let callback = move |_| {
                inner.open();
                panic!("in a callback");
            };
            client.get(url).send_then(callback).unwrap();
            reached.wait();
        }
        assert_eq!(client.stats().available, 1, "the connection had been released already");
    });
}

#[test]
fn in_a_waker() {
    struct Panicking(Gate);

    impl Wake for Panicking {
        fn wake(self: Arc<Self>) {
            self.0.open();
            panic!("in a waker");
        }
    }

    beside_a_bystander(builder(), |client, server| {
        let (woken, release) = (Gate::new(), block_reactor(client));
        let mut pending = client.get(server.url("/woken")).send();
        let waker = Waker::from(Arc::new(Panicking(woken.clone())));
        assert!(Pin::new(&mut pending).poll(&mut Context::from_waker(&waker)).is_pending());
        release.open();
        woken.wait();
        assert_eq!(text(pending), "/woken");
    });
}

#[test]
fn in_a_resolver() {
    let resolver = |host: &str| {
        assert_eq!(host, "good.test");
        Ok(vec![IpAddr::from([127, 0, 0, 1])])
    };
    beside_a_bystander(builder().resolver(resolver), |client, server| {
        let error = client.get(server.url_at("bad.test", "/")).fail();
        assert_eq!(error.kind(), ErrorKind::Resolve);
        assert_eq!(text(client.get(server.url_at("good.test", "/good")).send()), "/good");
    });
}

#[test]
fn in_a_keep_alive_strategy() {
    let builder = builder().keep_alive(|head| {
        assert_ne!(head.body_length(), Some("/provocation".len() as u64));
        None
    });
    beside_a_bystander(builder, |client, server| {
        let error = client.get(server.url("/provocation")).fail();
        assert_eq!(error.kind(), ErrorKind::Panicked);
    });
}

#[test]
fn in_a_consumer() {
    beside_a_bystander(builder(), |client, server| {
        let (_, end) = consume(client.get(server.url("/")), || panic!("in a consumer"));
        assert_eq!(end.get().unwrap_err().kind(), ErrorKind::Panicked);
    });
}

#[test]
fn in_the_source_of_a_body() {
    beside_a_bystander(builder(), |client, server| {
        let reader = ReadWith(|_: &mut [u8]| panic!("in a reader"));
        let body = PollWith(|| panic!("in a body"));
        for (earlier, source) in
            [Upload::from_reader(reader, None), Upload::from_body(body)].into_iter().enumerate()
        {
            let error = client.post(server.url("/")).body(source).fail();
            assert!(matches!(error.kind(), ErrorKind::Panicked | ErrorKind::Upload), "{error:?}");
            // Half a request must be broken off, which in HTTP/1 costs its connection.
            let broken_off = Protocol::either((1, 0), (2, earlier + 1));
            eventually(|| (server.open(), server.resets()) == broken_off);
        }
    });
}
