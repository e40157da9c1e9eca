//! HTTP proxies: absolute form, tunnels, authentication and pooling.

use moorline::{Client, Delivery, Error, ErrorKind, Phase, Proxy, ResponseExt, Url};
use moorline_tests::{
    AUTHORITY, Authority, Fetch, Launch, Protocol, Refusing, Server, builder, client, echo,
    last_login, last_request, ms, ok, proxy, redirect_as_asked, response, scenario, secure_echo,
    settled, trusting,
};

/// `user:pass`.
const CREDENTIALS: &str = "Basic dXNlcjpwYXNz";

fn logged_in(proxy: &Server) -> Proxy {
    Proxy::all(&format!("http://user:pass@{}/", proxy.address())).unwrap()
}

fn through(proxy: Proxy) -> Client {
    builder().proxy(proxy).user_agent("agent").decompress(false).launch()
}

/// Answers CONNECT with `answer`, a byte at a time, and then plays the origin.
fn answering(answer: &'static str) -> Server {
    let tls = AUTHORITY.server_named(&["other.test"]).tls();
    Server::start(move |mut peer| {
        peer.request()?;
        peer.drip(answer, ms(1))?;
        peer.start_tls(&tls)?;
        peer.serve(|_| ok("tunnelled"))
    })
}

fn failed_tunnel(proxy: &Server, client: Client) -> Error {
    let error = client.post("https://other.test/").proxy(logged_in(proxy)).body("x").fail();
    assert_eq!((error.phase(), error.delivery()), (Phase::Tunnel, Delivery::NotSent));
    assert_eq!((proxy.accepts(), settled(&client).connecting), (1, 0));
    error
}

#[test]
fn an_ipv6_origin_keeps_its_brackets() {
    let (proxy, origin) = (proxy(), Refusing::at("[::1]:0".parse().unwrap()));
    let (client, origin) = (through(logged_in(&proxy)), origin.address());
    client.get(format!("http://{origin}/")).fetch();
    client.get(format!("https://{origin}/")).fetch();
    let tunnelled = vec![origin.to_string(), "/".into()];
    let plain = Protocol::either(vec![format!("http://{origin}/")], tunnelled.clone());
    assert_eq!(proxy.targets(), [plain, tunnelled].concat());
}

#[test]
fn any_success_opens_the_tunnel_even_byte_by_byte() {
    scenario(|| {
        for answer in [
            "HTTP/1.1 200 OK\r\n\r\n",
            "HTTP/1.1 201 Created\r\n\r\n",
            "HTTP/1.0 200 Connection established\r\nProxy-agent: old\r\n\r\n",
            // RFC 9110 9.3.6 has the client ignore these.
            "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\n",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
        ] {
            let proxy = answering(answer);
            let client = through(logged_in(&proxy));
            assert_eq!(client.get("https://other.test/").fetch().body(), "tunnelled", "{answer}");
            assert_eq!(last_request(&proxy).header("proxy-authorization"), None);
            assert_eq!(settled(&client).available, 1);
        }
    });
}

#[test]
fn any_other_answer_to_connect_is_an_error_that_says_which() {
    scenario(|| {
        for (answer, kind, status) in [
            ("HTTP/1.1 2000 OK\r\n\r\n", ErrorKind::Protocol, None),
            ("SSH-2.0-OpenSSH\r\n\r\n", ErrorKind::Protocol, None),
            ("HTTP/1.1 407 Who?\r\nContent-Length: 99\r\n\r\n", ErrorKind::ProxyAuth, Some(407)),
            ("HTTP/1.1 403 Forbidden\r\n\r\n", ErrorKind::Proxy, Some(403)),
            ("HTTP/1.1 302 Found\r\nLocation: /login\r\n\r\n", ErrorKind::Proxy, Some(302)),
        ] {
            let error = failed_tunnel(&answering(answer), client());
            assert_eq!((error.kind(), error.status().map(u16::from)), (kind, status), "{error}");
        }
    });
}

#[test]
fn a_proxy_that_cannot_reach_the_origin_is_not_named_as_the_setting_to_change() {
    for (answer, setting) in [
        ("HTTP/1.1 407 Who?\r\n\r\n", Some("proxy")),
        ("HTTP/1.1 403 Forbidden\r\n\r\n", Some("proxy")),
        ("HTTP/1.1 502 Bad Gateway\r\n\r\n", None),
    ] {
        assert_eq!(failed_tunnel(&answering(answer), client()).setting(), setting);
    }
}

#[test]
fn a_proxy_that_never_answers_is_a_connect_timeout() {
    scenario(|| {
        let proxy = Server::start(|mut peer| peer.wait_for_close());
        let error = failed_tunnel(&proxy, builder().connect_timeout(ms(500)).launch());
        assert_eq!(error.kind(), ErrorKind::ConnectTimeout);
    });
}

#[test]
fn a_proxy_that_hangs_up_is_blamed() {
    let proxy = Server::start(|mut peer| peer.request().map(drop));
    assert_eq!(failed_tunnel(&proxy, client()).kind(), ErrorKind::Proxy);
}

#[test]
fn a_proxy_cannot_answer_in_the_origins_name() {
    let proxy =
        Server::replying(|_| [&b"HTTP/1.1 200 OK\r\n\r\n"[..], &ok("forged").http1()].concat());
    assert_eq!(failed_tunnel(&proxy, client()).kind(), ErrorKind::Protocol);
}

#[test]
fn the_certificate_inside_a_tunnel_is_checked() {
    let proxy = proxy();
    let client = through(logged_in(&proxy));
    assert_eq!(client.get("https://unlisted.test/").fail().kind(), ErrorKind::Tls);
    let distrustful = trusting(&Authority::new()).build().unwrap();
    assert_eq!(client.get("https://other.test/").tls(distrustful).fail().kind(), ErrorKind::Tls);
}

#[test]
fn a_407_to_a_plain_request_is_its_response_unless_it_refuses_a_tunnel() {
    let proxy = Server::replying(|_| response(407, &[("Proxy-Authenticate", "Basic")], ""));
    let outcome = through(logged_in(&proxy)).get("http://other.test/").try_fetch();
    let outcome = outcome.map(|response| response.status().as_u16()).map_err(|error| error.kind());
    assert_eq!(outcome, Protocol::either(Ok(407), Err(ErrorKind::ProxyAuth)));
}

#[test]
fn credentials_can_be_escaped_in_the_url_or_given_apart() {
    let proxy = proxy();
    let escaped = Proxy::all(&format!("us%65r:p%61ss@{}", proxy.address())).unwrap();
    let apart = Proxy::all(&format!("old:old@{}", proxy.address())).unwrap();
    for settings in [escaped, apart.basic_auth("user", "pass").unwrap()] {
        through(settings).get("http://other.test/").fetch();
        assert_eq!(last_login(&proxy), CREDENTIALS);
    }
}

#[test]
fn tunnels_are_pooled_for_each_origin() {
    let proxy = proxy();
    let client = through(logged_in(&proxy));
    for _ in 0..3 {
        client.get("https://origin.test/").fetch();
        client.get("https://other.test/").fetch();
    }
    let connects = Vec::from_iter(proxy.targets().into_iter().filter(|target| target != "/"));
    assert_eq!(connects, ["origin.test:443", "other.test:443"]);
}

#[test]
fn the_proxy_and_its_credentials_are_part_of_the_route() {
    let (origin, one, other, client) = (echo(), proxy(), proxy(), client());
    let as_another_user = logged_in(&one).basic_auth("another", "pass").unwrap();
    for _ in 0..2 {
        client.get(origin.url("/")).fetch();
        for proxy in [logged_in(&one), as_another_user.clone(), logged_in(&other)] {
            client.get(origin.url("/")).proxy(proxy).fetch();
        }
    }
    assert_eq!([&origin, &one, &other].map(Server::accepts), [1, 2, 1]);
    let requests = Protocol::either([2, 4, 2], [2, 6, 3]);
    assert_eq!([&origin, &one, &other].map(|server| server.requests().len()), requests);
}

#[test]
fn a_proxy_for_one_scheme_leaves_the_other_direct() {
    let (plain, secure, proxy) = (echo(), secure_echo(), proxy());
    through(Proxy::https(&proxy.url("")).unwrap()).get(plain.url("/")).fetch();
    through(Proxy::http(&proxy.url("")).unwrap()).get(secure.url("/")).fetch();
    assert_eq!([&plain, &secure, &proxy].map(Server::accepts), [1, 1, 0]);
}

#[test]
fn each_hop_of_a_redirect_chooses_its_own_route() {
    let (origin, proxy) = (Server::replying(redirect_as_asked), proxy());
    let client = through(logged_in(&proxy).except("origin.test"));
    let direct = origin.url_at("origin.test", "/302?http://other.test/end");
    assert_eq!(client.get(format!("http://other.test/302?{direct}")).fetch().body(), "arrived");

    assert_eq!(last_request(&origin).header("proxy-authorization"), None);
    assert_eq!(last_request(&proxy).target, Protocol::either("http://other.test/end", "/end"));
    assert_eq!(last_login(&proxy), CREDENTIALS);
}

#[test]
fn a_proxy_that_is_down_is_named_and_not_bypassed() {
    let (origin, down) = (echo(), Refusing::new());
    let proxy = Proxy::all(&format!("user:hunter2@{}", down.address())).unwrap();
    let client = through(proxy.clone());
    let error = client.get(origin.url("/")).fail();
    assert_eq!((error.kind(), origin.accepts()), (ErrorKind::Connect, 0));
    assert!(error.to_string().contains(&format!("proxy {}", down.address())), "{error}");

    let shown = format!("{error} {error:?} {proxy:?} {:?}", client.snapshot());
    assert!(!shown.contains("hunter2") && !shown.contains("dXNlcjpodW50ZXIy"), "{shown}");
}

#[test]
fn another_authentication_scheme_reaches_the_proxy_and_only_the_proxy() {
    let proxy = proxy();
    let settings = logged_in(&proxy).authorization("Bearer hunter2").unwrap();
    assert!(!format!("{settings:?}").contains("hunter2"));
    assert!(settings.clone().authorization("Bearer a\r\nX-Injected: 1").is_err());

    let client = through(settings);
    client.get("http://other.test/").fetch();
    client.get("https://other.test/").fetch();
    let requests = proxy.requests();
    let seen = Vec::from_iter(requests.iter().map(|it| it.header("proxy-authorization")));
    let tunnelled = [Some("Bearer hunter2"), None];
    assert_eq!(seen, [Protocol::either(&tunnelled[..1], &tunnelled), &tunnelled].concat());
}

mod http1 {
    use super::*;

    #[test]
    fn a_proxys_headers_reach_it_once_and_never_go_through_a_tunnel_or_past_it() {
        let (proxy, bypassed) = (proxy(), echo());
        let headers = [("X-Session", "old"), ("x-session", "hunter2"), ("User-Agent", "egress")];
        let add = |settings: Proxy, (name, value)| settings.header(name, value).unwrap();
        let settings = headers.into_iter().fold(logged_in(&proxy), add).except("127.0.0.1");
        assert!(!format!("{settings:?}").contains("hunter2"));

        let client = through(settings);
        client.get("http://other.test/").fetch();
        client.get("http://other.test/").header("X-Session", "own").fetch();
        client.get("https://other.test/").fetch();
        client.get(bypassed.url("/")).fetch();
        let requests = [proxy.requests(), bypassed.requests()].concat();
        let seen = Vec::from_iter(requests.iter().map(|request| {
            let values = |name| request.head.lines().filter_map(move |it| it.strip_prefix(name));
            Vec::from_iter(values("x-session: ").chain(values("user-agent: "))).join(" ")
        }));
        assert_eq!(seen, ["hunter2 agent", "own agent", "hunter2 egress", "agent", "agent"]);
        assert_eq!(requests[2].header("proxy-authorization"), Some(CREDENTIALS));
    }

    #[test]
    fn a_proxys_header_gives_way_only_to_one_that_is_really_sent() {
        let proxy = proxy();
        let settings = logged_in(&proxy).header("X-Key", "proxy").unwrap();
        let settings = settings.header("Accept-Encoding", "identity").unwrap();
        let home = builder().base_url("http://home.test/").secret_default_header("X-Key", "home");
        let abroad: Url = "http://other.test/".parse().unwrap();
        home.proxy(settings).launch().get(abroad).fetch();
        let request = last_request(&proxy);
        assert_eq!(request.header("x-key"), Some("proxy"));
        assert_eq!(request.head.matches("accept-encoding").count(), 1);
    }

    #[test]
    fn a_proxys_header_cannot_address_frame_or_split_a_request() {
        for (name, value) in [("Host", "a"), ("Content-Length", "5"), ("X-A", "b\r\nHost: c")] {
            assert!(Proxy::all("proxy.test").unwrap().header(name, value).is_err(), "{name}");
        }
    }

    #[test]
    fn plain_http_goes_in_absolute_form_and_its_name_is_left_to_the_proxy() {
        let proxy = proxy();
        let client = through(Proxy::all(&proxy.address().to_string()).unwrap());
        let response = client.get("http://me:secret@Other.Test:80/a b?q#fragment").fetch();
        assert_eq!(response.info().peer, Some(proxy.address()));
        assert_eq!(
            last_request(&proxy).head,
            "GET http://other.test/a%20b?q HTTP/1.1\r\nhost: other.test\r\nuser-agent: agent\r\n\
             accept: */*\r\nconnection: keep-alive\r\nauthorization: Basic bWU6c2VjcmV0\r\n\r\n"
        );
    }

    #[test]
    fn a_tunnel_keeps_the_proxys_secrets_and_the_origins_apart() {
        let proxy = proxy();
        let request =
            through(logged_in(&proxy)).get("https://other.test/private").bearer_auth("token");
        assert_eq!(request.header("Proxy-Authorization", "Basic mine").fetch().body(), "arrived");

        let [connect, inside] = &proxy.requests()[..] else { panic!("{:?}", proxy.targets()) };
        assert_eq!(
            connect.head,
            "CONNECT other.test:443 HTTP/1.1\r\nhost: other.test:443\r\nuser-agent: agent\r\n\
             proxy-authorization: Basic dXNlcjpwYXNz\r\n\r\n"
        );
        assert_eq!(
            inside.head,
            "GET /private HTTP/1.1\r\nhost: other.test\r\nuser-agent: agent\r\n\
             accept: */*\r\nconnection: keep-alive\r\nauthorization: Bearer token\r\n\r\n"
        );
        assert_eq!(inside.tls.as_ref().unwrap().server_name.as_deref(), Some("other.test"));
    }
}

#[test]
fn each_hop_takes_the_proxy_that_is_for_its_host() {
    let [general, special] = [proxy(), proxy()];
    let only = Proxy::all(&special.url("")).unwrap().only("other.test").unwrap();
    let client = builder().proxy(logged_in(&general)).proxy(only).launch();
    let info = client.get("http://origin.test/302?http://other.test/end").succeed();
    assert_eq!((info.redirects, info.peer), (1, Some(special.address())));
    assert_eq!([general.accepts(), special.accepts()], [1, 1]);
    assert_eq!(last_login(&general), CREDENTIALS);
    assert!(special.requests().iter().all(|it| it.header("proxy-authorization").is_none()));
}

#[test]
fn a_login_that_could_be_for_either_of_two_proxies_goes_to_neither() {
    let [general, special] = [proxy(), proxy()];
    let only = Proxy::all(&special.url("")).unwrap().only("other.test").unwrap();
    let settings = builder().proxy(Proxy::all(&general.url("")).unwrap()).proxy(only);
    let client = settings.default_header("Proxy-Authorization", "mine").launch();
    client.get("http://origin.test/302?http://other.test/end").fetch();
    for request in [general.requests(), special.requests()].concat() {
        assert_eq!(request.header("proxy-authorization"), None);
    }
}
