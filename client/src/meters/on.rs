//! Publishes through the `metrics` facade, under OpenTelemetry's names where it has one.
//!
//! Handles are registered once for each server, so a warm request allocates nothing for them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use metrics::{Gauge, Histogram, Label, Unit, counter, describe_histogram, gauge, histogram};
use moorline_pool::{AddressState, CloseReason};
use parking_lot::RwLock;

use crate::config::{Lane, Options};
use crate::message::{ErrorKind, Message, Timings};
use crate::policy::route::Route;
use crate::sync::contain;

#[derive(Default)]
pub(crate) struct Meters {
    servers: RwLock<Servers>,
    /// They are apart, so that a crowd of lanes leaves the client its own series.
    in_lanes: RwLock<Servers>,
}

/// By host. Few hosts have more than one port, scheme and lane.
type Servers = HashMap<String, Vec<Arc<Server>>>;

impl Meters {
    /// `earlier` is what the hops before this one took.
    pub(crate) fn request(
        &self,
        message: &Message,
        options: &Options,
        earlier: Timings,
    ) -> RequestMeter {
        RequestMeter { hop: Some(self.begin_hop(message, options.lane.as_deref(), earlier)) }
    }

    pub(crate) fn connection(&self, route: &Route) -> ConnectionMeter {
        let server = self.server_of(route);
        counter!("moorline.connections.opened", server.labels.iter()).increment(1);
        server.idle.increment(1);
        ConnectionMeter { open: Some((server, Instant::now())), is_active: false }
    }

    pub(crate) fn dial_failed(&self, route: &Route, kind: ErrorKind) {
        let labels = self.server_of(route).labels_with([("error.type", format!("{kind:?}"))]);
        counter!("moorline.dials.failed", labels).increment(1);
    }

    pub(crate) fn address_changed(&self, route: &Route, state: AddressState) {
        let labels = self.server_of(route).labels_with([("state", state.to_string())]);
        counter!("moorline.addresses.changed", labels).increment(1);
    }

    fn begin_hop(
        &self,
        Message { url, method, .. }: &Message,
        lane: Option<&Lane>,
        earlier: Timings,
    ) -> Hop {
        let server = self.server(url.scheme(), url.host(), url.port(), lane);
        server.active_requests.increment(1);
        let known = KNOWN_METHODS.into_iter().find(|known| *known == method.as_str());
        Hop { server, method: known.unwrap_or(OTHER), is_waiting: false, earlier }
    }

    fn server_of(&self, route: &Route) -> Arc<Server> {
        self.server(route.scheme(), route.host(), route.port, route.lane.as_deref())
    }

    fn server(
        &self,
        scheme: &'static str,
        host: &str,
        port: u16,
        lane: Option<&Lane>,
    ) -> Arc<Server> {
        let find = |servers: &Servers, (host, port, lane): (&str, u16, Option<&str>)| {
            let mut of_host = servers.get(host)?.iter();
            of_host
                .find(|it| (it.scheme, it.port, it.lane.as_deref()) == (scheme, port, lane))
                .cloned()
        };
        let (table, most) = match lane {
            Some(_) => (&self.in_lanes, MOST_IN_LANES),
            None => (&self.servers, MOST_SERVERS),
        };
        let (own, other) =
            ((host, port, lane.map(|it| &*it.name)), (OTHER, 0, lane.map(|_| OTHER)));
        let servers = table.read();
        // `OTHER` has entries only once the table is full.
        if let Some(server) = find(&servers, own).or_else(|| find(&servers, other)) {
            return server;
        }
        let has_room = servers.values().map(Vec::len).sum::<usize>() < most;
        let key @ (host, port, lane) = if has_room { own } else { other };
        drop(servers);
        // The recorder is the user's code, so it is called with no lock held.
        let server = Arc::new(Server::new(scheme, host, port, lane));
        let mut servers = table.write();
        find(&servers, key).unwrap_or_else(|| {
            servers.entry(host.to_owned()).or_default().push(server.clone());
            server
        })
    }
}

#[derive(Default)]
pub(crate) struct RequestMeter {
    hop: Option<Hop>,
}

impl RequestMeter {
    pub(crate) fn set_waiting(&mut self, is_waiting: bool) {
        if let Some(hop) = &mut self.hop {
            hop.set_waiting(is_waiting);
        }
    }

    pub(crate) fn count_replay(&self) {
        self.count("moorline.requests.replayed");
    }

    pub(crate) fn count_retry(&self) {
        self.count("moorline.requests.retried");
    }

    pub(crate) fn count_refused_retry(&self) {
        self.count("moorline.retries.refused");
    }

    fn count(&self, name: &'static str) {
        if let Some(hop) = &self.hop {
            counter!(name, hop.server.labels.iter()).increment(1);
        }
    }

    pub(crate) fn count_hedge(&self) {
        self.count("moorline.requests.hedged");
    }

    pub(crate) fn count_hedge_won(&self) {
        self.count("moorline.hedges.won");
    }

    pub(crate) fn finish(
        &mut self,
        timings: &Timings,
        status: Option<u16>,
        error: Option<ErrorKind>,
    ) {
        let Some(hop) = self.hop.take() else { return };
        // To OpenTelemetry, what the caller chose to cancel has not failed.
        let error = error.filter(|&kind| kind != ErrorKind::Cancelled);
        let earlier = &hop.earlier;
        hop.server.queue_time.record(timings.queue.saturating_sub(earlier.queue));
        let duration = timings.total().saturating_sub(earlier.total());
        hop.server.duration((hop.method, status, error)).record(duration);
    }
}

/// A request to one server: OpenTelemetry counts each retry, and each step of a redirect, as a
/// request of its own.
///
/// A hop is in its server's gauges for as long as it exists, however its request ends.
struct Hop {
    server: Arc<Server>,
    method: &'static str,
    is_waiting: bool,
    /// What the hops before this one took.
    earlier: Timings,
}

impl Hop {
    fn set_waiting(&mut self, is_waiting: bool) {
        if std::mem::replace(&mut self.is_waiting, is_waiting) != is_waiting {
            self.server.pending.increment(if is_waiting { 1 } else { -1 });
        }
    }
}

impl Drop for Hop {
    fn drop(&mut self) {
        // A recorder's panic here could be a second one, which would abort the process.
        contain("the metrics recorder", || {
            self.set_waiting(false);
            self.server.active_requests.decrement(1);
        });
    }
}

#[derive(Default)]
pub(crate) struct ConnectionMeter {
    open: Option<(Arc<Server>, Instant)>,
    is_active: bool,
}

impl ConnectionMeter {
    pub(crate) fn set_active(&mut self, is_active: bool) {
        if let Some((server, _)) = &self.open {
            server.open(std::mem::replace(&mut self.is_active, is_active)).decrement(1);
            server.open(is_active).increment(1);
        }
    }

    pub(crate) fn close(self, reason: CloseReason) {
        let Some((server, opened)) = &self.open else { return };
        histogram!(CONNECTION_DURATION, server.labels.iter()).record(opened.elapsed());
        let labels = server.labels_with([("reason", format!("{reason:?}"))]);
        counter!("moorline.connections.closed", labels).increment(1);
    }
}

impl Drop for ConnectionMeter {
    fn drop(&mut self) {
        if let Some((server, _)) = &self.open {
            contain("the metrics recorder", || server.open(self.is_active).decrement(1));
        }
    }
}

struct Server {
    scheme: &'static str,
    port: u16,
    lane: Option<String>,
    labels: Vec<Label>,
    active_requests: Gauge,
    pending: Gauge,
    active: Gauge,
    idle: Gauge,
    queue_time: Histogram,
    durations: RwLock<HashMap<Outcome, Histogram>>,
}

/// The method, the status and the error.
type Outcome = (&'static str, Option<u16>, Option<ErrorKind>);

impl Server {
    fn new(scheme: &'static str, host: &str, port: u16, lane: Option<&str>) -> Self {
        describe_histogram!(
            REQUEST_DURATION,
            Unit::Seconds,
            "The time of a request, or a hop of it"
        );
        describe_histogram!(CONNECTION_DURATION, Unit::Seconds, "How long connections were open");
        describe_histogram!(QUEUE_DURATION, Unit::Seconds, "The wait for a free connection");
        let mut labels = vec![
            Label::new("url.scheme", scheme),
            Label::new("server.address", host.to_owned()),
            Label::new("server.port", port.to_string()),
        ];
        labels.extend(lane.map(|name| Label::new("moorline.lane", name.to_owned())));
        let open = |state: &'static str| {
            let labels = [&labels[..], &[Label::new("http.connection.state", state)]].concat();
            gauge!("http.client.open_connections", labels)
        };
        Self {
            scheme,
            port,
            lane: lane.map(str::to_owned),
            active_requests: gauge!("http.client.active_requests", labels.iter()),
            pending: gauge!("moorline.requests.pending", labels.iter()),
            active: open("active"),
            idle: open("idle"),
            queue_time: histogram!(QUEUE_DURATION, labels.iter()),
            durations: RwLock::default(),
            labels,
        }
    }

    fn open(&self, is_active: bool) -> &Gauge {
        if is_active { &self.active } else { &self.idle }
    }

    fn duration(&self, outcome: Outcome) -> Histogram {
        if let Some(known) = self.durations.read().get(&outcome) {
            return known.clone();
        }
        let (method, status, error) = outcome;
        let failure = error.map(|kind| format!("{kind:?}"));
        let failure = failure.or(status.filter(|&code| code >= 400).map(|code| code.to_string()));
        let labels = [
            Some(("http.request.method", method.to_owned())),
            status.map(|code| ("http.response.status_code", code.to_string())),
            failure.map(|failure| ("error.type", failure)),
        ];
        let histogram =
            histogram!(REQUEST_DURATION, self.labels_with(labels.into_iter().flatten()));
        self.durations.write().insert(outcome, histogram.clone());
        histogram
    }

    fn labels_with(&self, more: impl IntoIterator<Item = (&'static str, String)>) -> Vec<Label> {
        let more = more.into_iter().map(|(name, value)| Label::new(name, value));
        self.labels.iter().cloned().chain(more).collect()
    }
}

const REQUEST_DURATION: &str = "http.client.request.duration";
const CONNECTION_DURATION: &str = "http.client.connection.duration";
const QUEUE_DURATION: &str = "moorline.request.queue.duration";
const KNOWN_METHODS: [&str; 10] =
    ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE", "QUERY"];
/// OpenTelemetry's value for a method that is not known. It also stands for the servers past the limit.
const OTHER: &str = "_OTHER";
/// A recorder keeps every series for good, so a crawler must not make one for each host.
const MOST_SERVERS: usize = 1024;
/// Likewise for pairs of a lane and a server. They may all be of one host, whose list is searched.
const MOST_IN_LANES: usize = 256;
