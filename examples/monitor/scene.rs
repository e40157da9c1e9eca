//! The outages, and how each is brought about.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use moorline::{Client, Lease, Pending, Proxy};
use moorline_examples::{Exchange, Outcome, Server};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scene {
    Healthy,
    Leak,
    Surge,
    Slow,
    Churn,
    Dead,
    Down,
    Flood,
    Silent,
    Hole,
    Crowd,
    Replica,
}

impl Scene {
    pub(crate) const ALL: [Self; 12] = [
        Self::Healthy,
        Self::Leak,
        Self::Surge,
        Self::Slow,
        Self::Churn,
        Self::Dead,
        Self::Down,
        Self::Flood,
        Self::Silent,
        Self::Hole,
        Self::Crowd,
        Self::Replica,
    ];

    pub(crate) fn name(self) -> &'static str {
        self.caption().0
    }

    pub(crate) fn story(self) -> &'static str {
        self.caption().1
    }

    fn caption(self) -> (&'static str, &'static str) {
        match self {
            Self::Healthy => ("healthy", "100 requests a second of 30 ms each, at a limit of 8"),
            Self::Leak => ("leak", "the program takes leases and forgets them"),
            Self::Surge => ("surge", "eight times as many requests come"),
            Self::Slow => ("slow", "the server takes ten times as long"),
            Self::Churn => ("churn", "the server turns keep-alive off"),
            Self::Dead => ("dead", "lulls, and a firewall that forgets a flow after 300 ms"),
            Self::Down => ("down", "the server goes away, and its name with it"),
            Self::Flood => ("flood", "eight times as many requests come, each with 500 ms to live"),
            Self::Silent => {
                ("silent", "a lull, and a NAT that drops the idle flows without a word")
            }
            Self::Hole => ("hole", "a second host never answers a dial"),
            Self::Crowd => ("crowd", "the requests go to sixteen hosts, with room for eight"),
            Self::Replica => ("replica", "one of the host's three addresses answers 503 at once"),
        }
    }
}

impl FromStr for Scene {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|scene| scene.name() == name).ok_or("there is no such scene")
    }
}

/// A client and a server for one scene.
pub(crate) struct Stage {
    pub(crate) client: Client,
    url: String,
    scene: Scene,
    /// The scene, once its trouble has begun.
    trouble: Arc<OnceLock<Scene>>,
    forgotten: Vec<Pending<Lease>>,
}

impl Stage {
    pub(crate) fn new(scene: Scene) -> Outcome<Self> {
        let trouble = Arc::new(OnceLock::new());
        let (at_server, at_resolver) = (trouble.clone(), trouble.clone());
        let server = Server::start(move |exchange| answer(exchange, at_server.get()))?;
        let mut client = Client::builder();
        if scene == Scene::Replica {
            let healthy = || Server::start(|exchange| answer(exchange, None));
            let ports = [server.port(), healthy()?.port(), healthy()?.port()];
            client =
                client.resolve_to_addrs("backend.test", ports.map(|it| (Ipv4Addr::LOCALHOST, it)));
        }
        let client = client
            .max_per_route(LIMIT)
            .max_total(if scene == Scene::Crowd { LIMIT } else { 2 * LIMIT })
            .proxy(Proxy::none())
            .dns_cache_time(Duration::ZERO)
            .resolver(move |host: &str| match at_resolver.get() {
                _ if host == HOLE => loop {
                    thread::park();
                },
                Some(Scene::Down) => Err(io::Error::other("no such name")),
                _ => Ok(vec![IpAddr::from(Ipv4Addr::LOCALHOST)]),
            })
            .build()?;
        let url = format!("http://backend.test:{}/", server.port());
        Ok(Self { client, url, scene, trouble, forgotten: Vec::new() })
    }

    pub(crate) fn start_trouble(&self) {
        self.trouble.get_or_init(|| self.scene);
    }

    pub(crate) fn apply_load(&mut self, step: u32) {
        let requests = match self.trouble.get() {
            Some(Scene::Leak) if self.forgotten.len() < LIMIT => {
                return self.forgotten.push(self.client.lease(self.url.as_str()).acquire());
            }
            Some(Scene::Hole) => {
                self.send(&format!("http://{HOLE}/"), SHORT_TIMEOUT);
                1
            }
            Some(Scene::Crowd) => {
                let host = format!("host{}", step as usize % (2 * LIMIT));
                return self.send(&self.url.replace("backend", &host), LONG_TIMEOUT);
            }
            Some(Scene::Flood) => {
                return (0..8).for_each(|_| self.send(&self.url, 5 * SHORT_TIMEOUT));
            }
            Some(Scene::Silent) if step > 150 && step.is_multiple_of(20) => {
                return self.send(&self.url, SHORT_TIMEOUT);
            }
            Some(Scene::Silent) => 0,
            Some(Scene::Surge) => 8,
            Some(Scene::Dead) => usize::from(step % 60 < 10),
            _ => 1,
        };
        (0..requests).for_each(|_| self.send(&self.url, LONG_TIMEOUT));
    }

    fn send(&self, url: &str, timeout: Duration) {
        // Failures are the point here, and the pool's counters have them.
        _ = self.client.get(url).timeout(timeout).send_then(drop);
    }
}

fn answer(mut exchange: Exchange<'_>, trouble: Option<&Scene>) -> io::Result<()> {
    let is_forgotten = exchange.idle_for > Duration::from_millis(300);
    let (time, headers) = match trouble {
        Some(Scene::Dead) if is_forgotten => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Scene::Silent) if is_forgotten => (LONG_TIMEOUT, ""),
        Some(Scene::Down) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Scene::Replica) => return exchange.stream.write_all(UNAVAILABLE),
        Some(Scene::Slow) => (ANSWER_TIME * 10, ""),
        Some(Scene::Churn) => (ANSWER_TIME, "Connection: close\r\n"),
        _ => (ANSWER_TIME, ""),
    };
    thread::sleep(time);
    exchange.ok_with(headers, "done\n")
}

pub(crate) const LIMIT: usize = 8;
const UNAVAILABLE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";
const HOLE: &str = "hole.test";
const SHORT_TIMEOUT: Duration = Duration::from_millis(100);
const LONG_TIMEOUT: Duration = Duration::from_secs(60);
const ANSWER_TIME: Duration = Duration::from_millis(30);
