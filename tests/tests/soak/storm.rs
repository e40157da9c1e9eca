//! Runs the callers against the servers, while limits change and servers restart or sicken.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

use fastrand::Rng;
use moorline::tls::TlsConfig;
use moorline::{Client, Proxy, ReuseOrder, Stats};
use moorline_tests::{Authority, Launch, ms};

use crate::caller::Caller;
use crate::ledger::Ledger;
use crate::origin::{Condition, Origin, Replica};
use crate::plan::{BATCH, Site, Weather};
use crate::{DRAIN_TIMEOUT, PROTOCOL, hooks};

pub(crate) struct Storm {
    ledger: &'static Ledger,
    origins: [Origin; Site::ALL.len()],
    urls: Arc<[String]>,
    tls: TlsConfig,
    pub(crate) restarts: AtomicUsize,
    pub(crate) squeezes: AtomicUsize,
}

impl Storm {
    pub(crate) fn new(ledger: &'static Ledger) -> Self {
        let authority = Authority::new();
        let identity = authority.server();
        let origins = Site::ALL.map(|site| Origin::new(ledger, site, &identity));
        let tls = TlsConfig::builder().system_roots(false).add_roots_pem(authority.pem());
        Self {
            ledger,
            urls: origins.iter().map(Origin::url).collect(),
            origins,
            tls: tls.build().unwrap(),
            restarts: AtomicUsize::new(0),
            squeezes: AtomicUsize::new(0),
        }
    }

    /// Connections expire soon enough to race with their use.
    pub(crate) fn client(&self, random: &mut Rng) -> Client {
        let order = if random.bool() { ReuseOrder::NewestFirst } else { ReuseOrder::OldestFirst };
        let (ratio, reserve) = match self.ledger.weather {
            Weather::Crowd | Weather::Hooks => (0.05, 2),
            Weather::Races => (1.0, 16),
        };
        let mut builder = PROTOCOL
            .client()
            .http2_max_streams(usize::MAX)
            .io_threads(random.usize(2..4))
            .max_total(MOST_CONNECTIONS)
            .max_per_route(12)
            .reuse_order(order)
            .idle_timeout(ms(50))
            .connection_ttl(ms(500))
            .validate_after_inactivity(ms(5))
            .drain_timeout(DRAIN_TIMEOUT)
            .retry_budget(ratio, reserve)
            .tls(self.tls.clone())
            .proxy(Proxy::none());
        for (site, origin) in Site::ALL.iter().zip(&self.origins) {
            if let Some(name) = site.name() {
                builder =
                    builder.resolve_to_addrs(name, origin.replicas.iter().map(Replica::address));
            }
        }
        if self.ledger.weather == Weather::Hooks {
            builder = hooks::install(builder, self.ledger);
        }
        builder.launch()
    }

    /// Sends the requests with these ids, and runs `meanwhile`. The earlier ones must have ended.
    pub(crate) fn rage(&self, client: &Client, ids: Range<usize>, meanwhile: impl FnOnce()) {
        self.rage_among(client, |client, _| client.clone(), ids, meanwhile);
    }

    /// As `rage`, with each batch in the lane that `lane_of` gives for its first id.
    pub(crate) fn rage_among(
        &self,
        client: &Client,
        lane_of: fn(&Client, usize) -> Client,
        ids: Range<usize>,
        meanwhile: impl FnOnce(),
    ) {
        let caller = |id| Caller {
            ledger: self.ledger,
            client: lane_of(client, id),
            urls: self.urls.clone(),
        };
        let next = AtomicUsize::new(ids.start);
        let callers = if self.ledger.weather == Weather::Races { 1 } else { CALLERS };
        thread::scope(|scope| {
            for _ in 0..callers {
                scope.spawn(|| {
                    let batches = std::iter::repeat_with(|| next.fetch_add(BATCH, Relaxed));
                    batches
                        .take_while(|id| ids.contains(id))
                        .for_each(|id| caller(id).send_batch(id));
                });
            }
            scope.spawn(|| self.operate(client, ids.end));
            scope.spawn(|| self.restart_servers(ids.clone()));
            scope.spawn(|| self.sicken_replicas(ids.clone()));
            meanwhile();
        });
        self.ledger.sweep_cancels();
    }

    pub(crate) fn wait_for_completions(&self, count: usize) {
        while self.ledger.completed() < count {
            thread::sleep(ms(1));
        }
    }

    pub(crate) fn urls(&self) -> &[String] {
        &self.urls
    }

    pub(crate) fn tls(&self) -> TlsConfig {
        self.tls.clone()
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.origins.iter().map(Origin::open_connections).sum()
    }

    /// Makes one setting after another tight for a while, and then loose again.
    fn operate(&self, client: &Client, end: usize) {
        let mut random = Rng::with_seed(self.ledger.seed() ^ end as u64);
        while self.ledger.completed() < end {
            let url = &self.urls[random.usize(..self.urls.len())];
            let squeezed = match self.squeezes.fetch_add(1, Relaxed) % 7 {
                0 => client.set_max_pending(random.usize(1..8)),
                1 => client.set_max_total(random.usize(2..12)),
                2 => client.set_route_limit(url, Some(random.usize(1..4))),
                3 => client.set_min_idle(url, random.usize(1..4)),
                4 => client.set_max_per_route(random.usize(1..4)),
                5 => Ok(_ = client.close_idle(ms(0))),
                _ => Ok(_ = client.warm_up(url, 4).wait()),
            };
            squeezed.unwrap();
            self.watch(client, end.min(self.ledger.completed() + 100));

            client.set_max_pending(10_000).unwrap();
            client.set_max_total(MOST_CONNECTIONS).unwrap();
            client.set_route_limit(url, None).unwrap();
            client.set_min_idle(url, 0).unwrap();
            client.set_max_per_route(random.usize(8..16)).unwrap();
            self.watch(client, end.min(self.ledger.completed() + 600));
        }
    }

    /// Cancels and checks until `count` requests have ended. The time is bounded too, since
    /// callers with unread bodies can hold all that a tight limit allows.
    fn watch(&self, client: &Client, count: usize) {
        let start = Instant::now();
        while self.ledger.completed() < count && start.elapsed() < ms(250) {
            thread::sleep(ms(2));
            self.ledger.sweep_cancels();
            let stats @ Stats { leased, available, connecting, .. } = client.stats();
            if leased + available + connecting > MOST_CONNECTIONS {
                self.ledger.breach(format_args!("the pool is over its limit: {stats:?}"));
            }
        }
    }

    fn restart_servers(&self, ids: Range<usize>) {
        let moments = ids.clone().filter(|id| id % 2_000 == 1_000);
        for (moment, site) in moments.zip(Site::ALL.iter().filter(|it| it.restarts()).cycle()) {
            self.wait_for_completions(moment);
            // One replica goes first, so that the others serve alone for a while.
            let replicas = &self.origins[*site as usize].replicas;
            let (first, others) = replicas.split_first().expect("an origin has a replica");
            let wait =
                |count| self.wait_for_completions(ids.end.min(self.ledger.completed() + count));
            first.stop();
            if !others.is_empty() {
                wait(200);
            }
            others.iter().for_each(Replica::stop);
            wait(100);
            replicas.iter().for_each(Replica::start);
            self.restarts.fetch_add(1, Relaxed);
        }
    }

    /// Each replica has spells of its own, so that at times none, some or all of a host's are sick.
    fn sicken_replicas(&self, ids: Range<usize>) {
        use Condition::{Busy, Healthy, Slow};
        let mut random = Rng::with_seed(!self.ledger.seed() ^ ids.end as u64);
        let origins = self.origins.iter().filter(|origin| origin.replicas.len() > 1);
        for moment in ids.step_by(1_500) {
            self.wait_for_completions(moment);
            for replica in origins.clone().flat_map(|origin| &origin.replicas) {
                replica.set([Busy, Slow, Healthy, Healthy, Healthy, Healthy][random.usize(..6)]);
            }
        }
    }
}

const CALLERS: usize = 12;
/// Fewer than the requests in flight, so that some always queue.
const MOST_CONNECTIONS: usize = 48;
