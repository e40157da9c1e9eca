//! What the pool learns about a route by watching it. Each of these is a small value that is told
//! what happened and answers one question. None knows of the pool's tables.

mod doubt;
mod load;
mod reach;
mod rhythm;

pub(crate) use self::doubt::{Doubt, Test};
pub(crate) use self::load::Load;
pub(crate) use self::reach::{Needs, Reach, Standing};
pub(crate) use self::rhythm::{BUSY_GAP, Rhythm};
