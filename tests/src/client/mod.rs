//! The client under test: how to build it, use it and look into it.

pub(crate) mod callbacks;
pub(crate) mod pool;
pub(crate) mod results;
pub(crate) mod settings;
