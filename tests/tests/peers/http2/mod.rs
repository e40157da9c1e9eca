//! The client against real HTTP/2 servers.

mod grpc;
mod haproxy;
mod nghttpd;
mod nginx;
mod node;

use std::collections::VecDeque;

use bytes::Bytes;
use http::{Response, Version};
use moorline::{Body, Client, ClientBuilder, Proxy, RequestBuilder};
use moorline_tests::{AUTHORITY, Audited, block_on, success};

/// The two ways in which a connection comes to speak HTTP/2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Alpn,
    PriorKnowledge,
}

impl Way {
    const BOTH: [Self; 2] = [Self::Alpn, Self::PriorKnowledge];

    /// Default settings, but for trust and for room for [`IN_FLIGHT`] requests and their neighbours.
    fn builder(self) -> ClientBuilder {
        let builder = Client::builder()
            .tls(AUTHORITY.trust())
            .proxy(Proxy::none())
            .max_per_route(2 * IN_FLIGHT);
        match self {
            Self::Alpn => builder,
            Self::PriorKnowledge => builder.http2_prior_knowledge(),
        }
    }

    fn client(self) -> Audited {
        Audited::new(self.builder())
    }

    fn scheme(self) -> &'static str {
        match self {
            Self::Alpn => "https",
            Self::PriorKnowledge => "http",
        }
    }
}

/// Keeps [`IN_FLIGHT`] of `requests` going. Each must get a 200 over HTTP/2, which `check` is shown
/// with the request's number.
#[track_caller]
fn send_all(
    requests: impl Iterator<Item = RequestBuilder>,
    mut check: impl FnMut(usize, Response<Bytes>),
) {
    let mut unsent = requests.map(RequestBuilder::send).enumerate();
    let mut in_flight = VecDeque::from_iter(unsent.by_ref().take(IN_FLIGHT));
    while let Some((number, request)) = in_flight.pop_front() {
        let answer = success(request);
        assert_eq!((answer.version(), answer.status().as_u16()), (Version::HTTP_2, 200));
        check(number, answer);
        in_flight.extend(unsent.next());
    }
}

/// The next `length` bytes of `body`, after which the server must be waiting.
#[track_caller]
fn next_bytes(body: &mut Body, length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < length {
        bytes.extend(block_on(body.chunk()).unwrap().expect("more of the body"));
    }
    bytes
}

const IN_FLIGHT: usize = 64;
