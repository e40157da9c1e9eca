//! A host has several addresses, and one of them sickens. The pool's simulation has the figures, and
//! these tests show that what really happens to a request reaches the pool.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use moorline::{
    AddressState, Client, ClientBuilder, ErrorKind, FindingKind, Hedge, Info, Proxy,
    RequestBuilder, ResponseExt, Retry,
};
use moorline_tests::{
    AUTHORITY, Audited, Fetch, KIB, Peer, Refusing, Server, ServerBuilder, beginning, builder,
    dawdle, eventually, https, ms, outlast, read_all, response,
};
use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Condition {
    Healthy,
    Answering(u16),
    Slow,
    Resetting,
    Hanging,
}

struct Replica {
    server: Server,
    condition: Arc<Mutex<Condition>>,
}

impl Replica {
    fn start(server: ServerBuilder) -> Self {
        let condition = Arc::new(Mutex::new(Condition::Healthy));
        let shared = condition.clone();
        Self { server: server.start(move |peer| serve(peer, &shared)), condition }
    }

    fn set(&self, condition: Condition) {
        *self.condition.lock() = condition;
    }
}

fn serve(mut peer: Peer, condition: &Mutex<Condition>) -> io::Result<()> {
    loop {
        let request = peer.request()?;
        let condition = *condition.lock();
        match (condition, request.target.as_str()) {
            (Condition::Answering(status), _) => peer.send(response(status, &[], ""))?,
            (Condition::Resetting, _) => return peer.reset(),
            (Condition::Hanging, _) | (_, "/never") => return peer.wait_for_close(),
            (Condition::Slow, _) | (_, "/poll") => {
                peer.delay(SLOW)?;
                peer.ok("")?;
            }
            (Condition::Healthy, "/large") => {
                // A steady wait and no work before the head, so that a busy machine's jitter is
                // small beside its time.
                peer.delay(ms(30))?;
                peer.send(beginning(1024 * KIB, ""))?;
                peer.more(vec![0; 1024 * KIB])?;
            }
            (Condition::Healthy, "/steady") => {
                peer.delay(ms(20))?;
                peer.ok("")?;
            }
            (Condition::Healthy, _) => peer.ok("")?,
        }
    }
}

/// Three replicas behind one name, each on a port of its own.
struct Service {
    client: Audited,
    replicas: [Replica; 3],
    url: &'static str,
}

impl Service {
    fn start() -> Self {
        Self::with(builder())
    }

    fn with(client: ClientBuilder) -> Self {
        Self::of(client, [(); 3].map(|()| Replica::start(Server::builder())), URL)
    }

    fn of(client: ClientBuilder, replicas: [Replica; 3], url: &'static str) -> Self {
        let addresses = replicas.each_ref().map(|replica| replica.server.address());
        Self {
            client: Audited::new(client.resolve_to_addrs("service.test", addresses)),
            replicas,
            url,
        }
    }

    fn address(&self, replica: usize) -> SocketAddr {
        self.replicas[replica].server.address()
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    fn state(&self, replica: usize) -> Option<AddressState> {
        state(&self.client, self.address(replica))
    }

    /// Sends rounds of requests until the replica is in the `wanted` state.
    #[track_caller]
    fn drive_until(
        &self,
        replica: usize,
        wanted: AddressState,
        request: impl Fn() -> RequestBuilder,
    ) {
        eventually(|| {
            (0..10).for_each(|_| _ = request().try_fetch());
            self.state(replica) == Some(wanted)
        });
    }

    /// How many of `count` requests go to the replica.
    fn share(&self, replica: usize, count: usize) -> usize {
        let peers = (0..count).map(|_| info(self.get("/").read_timeout(ms(500))).peer);
        peers.filter(|&peer| peer == Some(self.address(replica))).count()
    }

    fn sick_findings(&self) -> Vec<String> {
        let earlier = self.client.snapshot();
        _ = self.get("/").read_timeout(ms(500)).try_fetch();
        let findings = self.client.snapshot().diagnose(&earlier).into_iter();
        findings.filter(|it| it.kind == FindingKind::SickAddress).map(|it| it.to_string()).collect()
    }
}

fn info(request: RequestBuilder) -> Info {
    request.try_fetch().map_or_else(|error| error.info().clone(), |it| it.info().clone())
}

fn state(client: &Client, address: SocketAddr) -> Option<AddressState> {
    let addresses = client.snapshot().routes.into_iter().flat_map(|route| route.stats.addresses);
    addresses.filter(|it| it.address == address).map(|it| it.state).next()
}

#[test]
fn a_sick_address_is_named_and_avoided_and_gets_its_share_back() {
    use AddressState::{Failing, Healthy, Slow};
    let cases = [
        (Condition::Answering(503), Failing),
        (Condition::Resetting, Failing),
        (Condition::Hanging, Failing),
        (Condition::Slow, Slow),
    ];
    for (condition, sickness) in cases {
        let service = Service::start();
        let patience = if condition == Condition::Hanging { ms(200) } else { ms(5000) };
        let request = || service.get("/").read_timeout(patience);
        // The first connection goes to the sick one, and nothing is known of the others.
        service.replicas[0].set(condition);
        service.drive_until(0, sickness, request);

        assert!(service.share(0, 200) <= 5, "{condition:?}");
        let [finding] = &service.sick_findings()[..] else { panic!("not one finding") };
        assert!(
            finding.contains(&format!("{} has been {sickness}", service.address(0))),
            "{finding}"
        );

        service.replicas[0].set(Condition::Healthy);
        service.drive_until(0, Healthy, request);
        eventually(|| service.share(0, 200) > 40);
        eventually(|| service.sick_findings().is_empty());
    }
}

#[test]
fn an_address_that_refuses_fails_no_request_and_is_found_when_it_listens() {
    let (closed, open) = (Refusing::new(), Replica::start(https()));
    let addresses = [closed.address(), open.server.address()];
    let client = Audited::new(builder().resolve_to_addrs("localhost", addresses));
    let (earlier, send) = (client.snapshot(), || client.get("https://localhost/").succeed());

    eventually(|| {
        send();
        client.stats().counters.aborted_dials > 0
    });
    assert_eq!(state(&client, closed.address()), Some(AddressState::Unreachable));
    let findings = client.snapshot().diagnose(&earlier);
    assert_eq!(Vec::from_iter(findings.iter().map(|it| it.kind)), [FindingKind::SickAddress]);
    assert_eq!((open.server.accepts(), client.stats().counters.failed_dials), (1, 0));

    let _revived = Replica::start(https().at(closed.address()));
    eventually(|| send().peer == Some(closed.address()));
}

#[test]
fn waiters_at_the_limit_are_not_handed_the_connections_that_fail_first() {
    let service = Service::with(builder().max_per_route(6));
    service.client.warm_up(URL, 6).wait().unwrap();
    eventually(|| service.replicas.iter().map(|it| it.server.accepts()).sum::<usize>() == 6);
    service.replicas[1].set(Condition::Answering(503));

    let requests = Vec::from_iter((0..600).map(|_| service.get("/").send()));
    let statuses = requests.into_iter().map(|request| request.wait().unwrap().status());
    let failed = statuses.filter(|&status| status == 503).count();
    assert!((1..18).contains(&failed), "{failed}");
    assert_eq!(service.state(1), Some(AddressState::Failing));
}

#[test]
fn when_all_addresses_are_sick_every_request_is_still_sent() {
    let service = Service::start();
    service.replicas.iter().for_each(|replica| replica.set(Condition::Answering(502)));
    (0..3).for_each(|it| service.drive_until(it, AddressState::Failing, || service.get("/")));

    assert!((0..3).all(|replica| service.share(replica, 150) > 20));
    assert_eq!(service.get("/").fetch().status(), 502);
    assert!(service.sick_findings()[0].contains("every address is sick"));
}

#[test]
fn what_the_caller_or_the_endpoint_does_makes_no_address_sick() {
    let service = Service::start();
    service.client.warm_up(URL, 3).wait().unwrap();
    // Every path takes a while, or a busy machine would make some answers five times slower.
    service.replicas[2].set(Condition::Answering(500));
    (0..60).for_each(|_| _ = service.get("/steady").succeed());
    service.replicas[2].set(Condition::Healthy);
    service.get("/large").succeed();

    let steady = format!("{URL}/steady");
    // With the others leased, all that follows goes to one address.
    let mut leases =
        Vec::from_iter((0..3).map(|_| service.client.lease(URL).acquire().wait().unwrap()));
    leases.sort_by_key(|lease| info(lease.get(&steady)).peer != Some(service.address(0)));
    drop(leases.remove(0));
    // The large answer would be slow if the reader's pause counted.
    for (path, pause) in [("/poll", ms(50)), ("/large", ms(250))] {
        for _ in 0..8 {
            // A reactor takes the connection back, and a request that came sooner would dial.
            eventually(|| service.client.stats().leased == 2);
            let response = service.get(path).send_streaming().wait().unwrap();
            assert_eq!(response.info().peer, Some(service.address(0)));
            outlast(pause);
            read_all(&mut response.into_body()).1.unwrap();
            // The others are seen to answer quickly meanwhile.
            leases.iter().for_each(|lease| _ = lease.get(&steady).succeed());
        }
    }
    for _ in 0..12 {
        assert_eq!(
            service.get("/never").read_timeout(ms(20)).fail().kind(),
            ErrorKind::ReadTimeout
        );
    }
    assert_eq!(service.client.stats().counters.sick_addresses, 0);
}

#[test]
fn answers_that_wait_for_a_busy_reactor_make_no_address_slow() {
    let service = Service::with(builder().io_threads(1).before_attempt(|attempt| {
        if attempt.url().path() == "/heavy" {
            dawdle(ms(30));
        }
        Ok(())
    }));
    service.client.warm_up(URL, 3).wait().unwrap();
    (0..30).for_each(|_| _ = service.get("/").succeed());
    let leases =
        Vec::from_iter((0..3).map(|_| service.client.lease(URL).acquire().wait().unwrap()));

    for _ in 0..16 {
        // Both begin in one turn, so the first one's answer comes during the second one's hook.
        let requests = [leases[0].get(URL), leases[1].get(format!("{URL}/heavy"))];
        let (sender, sent) = mpsc::channel();
        let send = move |_| _ = sender.send(requests.map(RequestBuilder::send));
        leases[2].get(URL).send_then(send).unwrap();
        sent.recv().unwrap().into_iter().for_each(|pending| _ = pending.wait().unwrap());
        _ = leases[2].get(URL).succeed();
    }
    assert_eq!(service.client.stats().counters.sick_addresses, 0);
}

#[test]
fn a_retry_goes_to_another_address() {
    let service = Service::with(builder().retry(Retry::times(1).backoff(ms(1), ms(1))));
    service.replicas[0].set(Condition::Answering(429));
    service.client.warm_up(URL, 3).wait().unwrap();
    let mut retried = 0;
    while retried < 6 {
        let response = service.get("/").fetch();
        assert_eq!(response.status(), 200);
        retried += response.info().retries;
    }

    // Here the retry finds an idle connection only to the address that has failed.
    let service = Service::with(builder().retry(Retry::times(1)));
    service.replicas[0].set(Condition::Answering(503));
    let response = service.get("/").fetch();
    assert_eq!((response.status().as_u16(), response.info().retries), (200, 1));
}

#[test]
fn hedges_do_not_hide_a_slow_address() {
    let service = Service::with(builder().hedge(Hedge::after(ms(30))).retry_budget(1.0, 100));
    service.client.warm_up(URL, 6).wait().unwrap();
    (0..30).for_each(|_| _ = service.get("/").succeed());
    // A quick answer ends any run of slow ones that a busy machine has begun.
    eventually(|| {
        let info = service.get("/").succeed();
        info.peer == Some(service.address(0)) && info.timings.first_byte < ms(2)
    });
    service.replicas[0].set(Condition::Slow);
    service.drive_until(0, AddressState::Slow, || service.get("/"));
    assert!(service.client.stats().counters.hedges_won >= 4);
}

#[test]
fn a_state_token_keeps_its_connection_to_a_sick_address() {
    let service = Service::start();
    let tagged = || service.get("/").state_token("session").succeed().connection_id;
    let first = tagged();
    service.replicas[0].set(Condition::Answering(503));
    service.drive_until(0, AddressState::Failing, || service.get("/"));
    assert_eq!(tagged(), first);
}

#[test]
fn fixed_addresses_have_their_own_ports_and_the_url_still_gives_the_name() {
    let identity = AUTHORITY.server_named(&["service.test"]);
    let replicas = [(); 3].map(|()| Replica::start(Server::builder().tls(identity.tls())));
    let service = Service::of(builder(), replicas, "https://service.test:444");
    eventually(|| service.get("/").succeed().peer == Some(service.address(2)));
    assert_eq!(service.replicas[2].server.requests()[0].header("host"), Some("service.test:444"));

    let server = &Replica::start(Server::builder()).server;
    let client = Audited::new(builder().resolve_to_addrs("one.test", [([127, 0, 0, 1], 0)]));
    assert_eq!(client.get(server.url_at("one.test", "/")).succeed().peer, Some(server.address()));

    let error = builder().resolve_to_addrs("one.test:80", [server.address()]).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(error.to_string().contains("resolve_to_addrs"), "{error}");
}

#[test]
fn the_only_address_of_a_host_is_shown_and_not_watched() {
    let (replica, client) = (Replica::start(Server::builder()), Audited::new(builder()));
    replica.set(Condition::Answering(503));
    (0..20).for_each(|_| _ = client.get(replica.server.url("/")).succeed());
    let [only] = &client.snapshot().routes[0].stats.addresses[..] else { panic!("not one") };
    assert_eq!((only.address, only.state), (replica.server.address(), AddressState::Unjudged));
    assert_eq!((only.connections, only.requests, only.sick_for), (1, 0, None));
}

mod http1 {
    use super::*;

    #[test]
    fn a_route_through_a_proxy_is_steered_over_the_proxys_addresses() {
        let mut service = Service::with(builder().proxy(Proxy::all(URL).unwrap()));
        service.url = "http://far.test";
        service.replicas[0].set(Condition::Answering(504));
        service.drive_until(0, AddressState::Failing, || service.get("/"));
        assert!(service.share(0, 200) <= 5);
    }
}

const URL: &str = "http://service.test";
/// Far over what a busy machine adds to a healthy answer.
const SLOW: Duration = ms(150);
