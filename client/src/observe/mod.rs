//! What an operator sees of the pool.

mod diagnosis;
mod snapshot;

pub use self::diagnosis::{Finding, FindingKind};
pub use self::snapshot::{RouteStats, Snapshot};
