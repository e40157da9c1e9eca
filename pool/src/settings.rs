//! The numbers that the user chooses.

/// Limits for the whole pool. Each must be at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most leases, idle connections and dials over all routes.
    pub max_total: usize,
    /// The most of them on a route that has no limit of its own.
    pub max_per_route: usize,
    /// The most waiters in each lane, and over the routes that are in none.
    pub max_pending: usize,
}

/// The budget that each route has for extra attempts, which are retries and hedges.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BudgetSettings {
    /// How many of them each request earns.
    pub ratio: f64,
    /// How many of them a route starts with, and can save up.
    pub reserve: u32,
}

impl Default for BudgetSettings {
    /// An outage of 50 requests or more adds less than a fifth to them.
    fn default() -> Self {
        Self { ratio: 0.15, reserve: 8 }
    }
}

/// The settings of one lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneSettings {
    /// Takes the place of [`Limits::max_per_route`].
    pub max_per_route: Option<usize>,
    /// Takes the place of [`Limits::max_pending`].
    pub max_pending: Option<usize>,
    /// No new work will come. Its routes keep no idle connection, and go when they are empty.
    pub has_ended: bool,
}

/// The settings of one route. A route is kept as long as they differ from the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RouteSettings {
    /// Takes the place of [`Limits::max_per_route`].
    pub max: Option<usize>,
    /// How many connections to keep ready for a lease, as far as the limits allow. A connection is
    /// ready while it is idle, or shared and not full. In a lane, as many slots are reserved for the route.
    pub min_idle: usize,
}

/// Which idle connection of a route is leased first.
///
/// In either order, one that is being replaced for its age comes after the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReuseOrder {
    /// The one released last. It is the least likely to be dead, and the surplus can expire.
    #[default]
    NewestFirst,
    /// The one released first. Traffic rotates over all connections and keeps each in use.
    OldestFirst,
}
