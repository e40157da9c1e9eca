//! HAProxy, as an HTTP/2 gateway to an HTTP/1.1 server.

use moorline::{Delivery, ErrorKind, Upload};
use moorline_tests::{
    AUTHORITY, Daemon, Fetch, MIB, Scratch, assert_same, block_on, eventually, noise, read_all,
    scenario, text,
};

use super::{Way, next_bytes, send_all};
use crate::node;

/// HAProxy in front of Node, which echoes bodies and their lengths.
struct Gateway {
    url: String,
    _haproxy: Daemon,
    node: Daemon,
}

fn start(way: Way, idle_timeout: &str) -> Gateway {
    let (node, upstream) = node::start(
        "server.keepAliveTimeout = 0;
        server.prependListener('request', (request, response) =>
            response.setHeader('content-length', request.headers['content-length'] ?? 0))",
    );
    let upstream = upstream.trim_start_matches("http://").trim_end_matches('/');
    let (mut scratch, identity) = (Scratch::new(), AUTHORITY.server());
    let address = scratch.reserve();
    scratch.write("identity.pem", format!("{}{}", identity.certificate_pem, identity.key_pem));
    let security = match way {
        Way::Alpn => "ssl crt identity.pem alpn h2,http/1.1",
        Way::PriorKnowledge => "proto h2",
    };
    let configuration = format!(
        "global
            maxconn 200
        listen gateway
            mode http
            bind {address} {security}
            timeout connect 60s
            timeout server 60s
            timeout client 60s
            timeout http-keep-alive {idle_timeout}
            server node {upstream}\n"
    );
    scratch.write("haproxy.cfg", configuration);
    let haproxy = Daemon::start(scratch, "haproxy", &["-db", "-f", "haproxy.cfg"]);
    Gateway { url: format!("{}://{address}/", way.scheme()), _haproxy: haproxy, node }
}

#[test]
#[ignore = "needs HAProxy and Node"]
fn small_posts_and_large_ones_each_get_their_own_answer() {
    scenario(|| {
        let bytes = noise(4 * MIB);
        let body =
            |n: usize| if n.is_multiple_of(100) { bytes.slice(n..) } else { bytes.slice(n..2 * n) };
        for way in Way::BOTH {
            let (gateway, client) = (start(way, "60s"), way.client());
            let posts = (0..500).map(|number| client.post(&gateway.url).body(body(number)));
            send_all(posts, |number, answer| assert_same(answer.body(), &body(number)));
        }
    });
}

#[test]
#[ignore = "needs HAProxy and Node"]
fn no_post_fails_after_the_gateway_has_closed_an_idle_connection() {
    scenario(|| {
        for way in Way::BOTH {
            let (gateway, client) = (start(way, "200ms"), way.client());
            for _ in 0..3 {
                assert_eq!(text(client.post(&gateway.url).body("order").send()), "order");
                eventually(|| client.stats().connections == 0);
            }
        }
    });
}

#[test]
#[ignore = "needs HAProxy and Node"]
fn a_response_whose_server_dies_behind_the_gateway_ends_in_an_error() {
    scenario(|| {
        let (gateway, client) = (start(Way::Alpn, "60s"), Way::Alpn.client());
        // Without a length, HAProxy 2.6 passes the part off as the whole.
        let (mut sender, upload) = Upload::channel(Some(100));
        block_on(sender.send("part")).unwrap();
        let mut body = client.post(&gateway.url).body(upload).stream();
        assert_eq!(next_bytes(&mut body, 4), b"part");

        drop(gateway.node);
        let error = read_all(&mut body).1.unwrap_err();
        // HAProxy either resets the stream, or ends it short of its length.
        assert!(matches!(error.kind(), ErrorKind::Reset | ErrorKind::Protocol), "{error}");
        assert_eq!(error.delivery(), Delivery::ResponseBegun);
    });
}
