//! What the pool learns by watching. Each of these is a small value that is told what happened and
//! answers one question. None knows of the pool's tables.

mod baselines;
mod headroom;
mod health;
mod load;
mod reach;
mod rhythm;
mod sickness;
mod surge;
mod survey;
mod suspicion;

pub(crate) use self::baselines::{Baselines, Speed};
pub(crate) use self::headroom::Headroom;
pub(crate) use self::health::{Finding, Health, Others};
pub(crate) use self::load::Load;
pub(crate) use self::reach::{Probe, Reach, Standing};
pub(crate) use self::rhythm::{BUSY_GAP, Rhythm};
pub(crate) use self::sickness::{Grade, Sickness};
pub(crate) use self::surge::{SUSTAINED_AFTER, Surge};
pub(crate) use self::survey::Survey;
pub(crate) use self::suspicion::{Suspicion, Test};
