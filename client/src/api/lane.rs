//! Lanes, and their settings.

use std::fmt;

use moorline_pool::LaneSettings;

use super::client::Client;
use super::hooks::hook_setters;
use super::settings::{Settings, shared_setters};
use crate::engine::Life;
use crate::message::Error;

/// Lanes.
impl Client {
    /// The lane of this name: a client on the same threads and under the same `max_total`, whose
    /// routes, limits, queue and stats are its own.
    ///
    /// ```no_run
    /// # let client = moorline::Client::new()?;
    /// let cancels = client.lane("cancel");
    /// // Two slots of the pool are now reserved, however many orders wait.
    /// cancels.set_min_idle("https://venue.example.com", 2)?;
    /// cancels.delete("https://venue.example.com/orders/7").send().wait()?;
    /// # Ok::<(), moorline::Error>(())
    /// ```
    ///
    /// The same name gives the same lane, from the client and from any of its lanes. A name that is new
    /// gives a lane with the client's settings. The client keeps that lane while it has a handle, a
    /// request, a connection or a setting of its own, so a lane for each request leaves nothing behind.
    ///
    /// [`ClientBuilder::lane`](crate::ClientBuilder::lane) and [`lane_with`](Self::lane_with) give a lane
    /// its own timeouts, headers, base URL and TLS identity.
    pub fn lane(&self, name: impl AsRef<str>) -> Self {
        match self.live_engine() {
            Ok(_) => self.in_lane(self.engine().lane(name.as_ref())),
            Err(_) => self.clone(),
        }
    }

    /// Makes a [lane](Self::lane) with settings of its own on a running client, or reports the first
    /// mistake in them.
    ///
    /// It fails if the lane of this name has a handle, was given to the builder, or has limits or TLS
    /// settings of its own. Otherwise any earlier lane of the name ends.
    ///
    /// **Keep the result.** The lane ends when its last handle is dropped: its requests finish, its
    /// connections close, and its name is free again.
    ///
    /// ```no_run
    /// # fn demo(client: moorline::Client, identity: moorline::tls::TlsConfig) -> Result<(), moorline::Error> {
    /// let acme = client.lane_with("acme", |lane| {
    ///     lane.base_url("https://acme.example.com/v2/").tls(identity).max_per_route(4)
    /// })?;
    /// acme.get("invoices").send().wait()?;
    /// # Ok(()) }
    /// ```
    pub fn lane_with(
        &self,
        name: impl AsRef<str>,
        settings: impl FnOnce(LaneBuilder) -> LaneBuilder,
    ) -> Result<Self, Error> {
        settings(LaneBuilder::new()).build(self, name.as_ref(), Life::WhileHeld)
    }
}

/// The settings in which a lane differs from its client, for
/// [`ClientBuilder::lane`](crate::ClientBuilder::lane) and [`Client::lane_with`].
///
/// What is not set here is the client's, in place of the default that a method names. The client's
/// `route_limit` and `min_idle` are for its own routes alone.
#[must_use = "the settings take effect when they are returned"]
pub struct LaneBuilder {
    /// They wait for the client's settings, which may not be complete yet.
    edits: Vec<Edit>,
    limits: LaneSettings,
}

type Edit = Box<dyn FnOnce(&mut Settings) -> Result<(), Error> + Send + Sync>;

impl LaneBuilder {
    /// The most requests in flight, idle connections and dials on one of the lane's routes.
    pub fn max_per_route(mut self, limit: usize) -> Self {
        self.limits.max_per_route = Some(limit);
        self.not_zero("max_per_route", limit)
    }

    /// The most of the lane's requests that may wait for a connection. Those of the client and of other
    /// lanes do not count.
    pub fn max_pending(mut self, limit: usize) -> Self {
        self.limits.max_pending = Some(limit);
        self.not_zero("max_pending", limit)
    }

    pub(super) fn new() -> Self {
        Self { edits: Vec::new(), limits: LaneSettings::default() }
    }

    pub(super) fn build(self, client: &Client, name: &str, life: Life) -> Result<Client, Error> {
        let in_lane = |error: Error| {
            let message = format!("lane {name:?}: {}", error.message());
            error.with_message(message)
        };
        let inherited = &client.live_engine()?.config;
        let mut settings = Settings::inheriting(inherited);
        self.edits.into_iter().try_for_each(|edit| edit(&mut settings)).map_err(in_lane)?;
        let (config, routes) = settings.finish_for_lane(inherited).map_err(in_lane)?;

        let hold = client.engine().set_up_lane(name, config, life)?;
        client.engine().configure_lane(&hold.lane, |limits| *limits = self.limits);
        let lane = client.in_lane(hold);
        routes.apply(&lane).map_err(in_lane)?;
        Ok(lane)
    }

    fn try_edit(
        mut self,
        edit: impl FnOnce(&mut Settings) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.edits.push(Box::new(edit));
        self
    }
}

shared_setters!(LaneBuilder);
hook_setters!(LaneBuilder);

impl fmt::Debug for LaneBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaneBuilder").finish_non_exhaustive()
    }
}
