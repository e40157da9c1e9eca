//! The settings that lead to extra attempts, which a route's budget pays for.

use std::sync::Arc;

use super::{Hedge, Options, Retry};
use crate::message::Error;

/// A request has this only if one of them is on. It shares its client's until it changes one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    retry: Option<Retry>,
    hedge: Option<Hedge>,
}

impl Extras {
    fn is_any_on(&self) -> bool {
        self.retry.is_some() || self.hedge.is_some()
    }
}

impl Options {
    pub(crate) fn retry(&self) -> Option<&Retry> {
        self.extras.as_ref()?.retry.as_ref()
    }

    pub(crate) fn set_retry(&mut self, retry: Option<Retry>) -> Result<(), Error> {
        retry.as_ref().map(Retry::check).transpose()?;
        self.change_extras(|extras| extras.retry = retry.filter(|retry| retry.times > 0));
        Ok(())
    }

    pub(crate) fn hedge(&self) -> Option<Hedge> {
        self.extras.as_ref()?.hedge
    }

    pub(crate) fn set_hedge(&mut self, hedge: Option<Hedge>) {
        self.change_extras(|extras| extras.hedge = hedge);
    }

    fn change_extras(&mut self, change: impl FnOnce(&mut Extras)) {
        let mut extras = self.extras.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        change(&mut extras);
        self.extras = extras.is_any_on().then(|| Arc::new(extras));
    }
}
