//! The settings that few requests have: retries, hedges and hooks.

use std::sync::Arc;

use http::Extensions;

use super::{Hedge, Options, Retry};
use crate::hooks::Hooks;
#[cfg(feature = "cookies")]
use crate::hooks::cookies::{CookieHooks, CookieStore, Jar};
use crate::message::Error;

/// A request has this only if one of them is on. It shares its client's until it changes one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    retry: Option<Retry>,
    hedge: Option<Hedge>,
    hooks: Option<Arc<Hooks>>,
    /// They are for the hooks, so only a request that has those keeps them.
    extensions: Option<Arc<Extensions>>,
}

impl Extras {
    fn is_any_on(&self) -> bool {
        self.retry.is_some() || self.hedge.is_some() || self.hooks.is_some()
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

    /// Whether the request may make attempts that a route's budget pays for.
    pub(crate) fn uses_budget(&self) -> bool {
        self.retry().is_some() || self.hedge().is_some()
    }

    pub(crate) fn hooks(&self) -> Option<&Hooks> {
        self.extras.as_ref()?.hooks.as_deref().filter(|hooks| hooks.is_any_set())
    }

    pub(crate) fn change_hooks(&mut self, change: impl FnOnce(&mut Hooks)) {
        self.change_extras(|extras| change(Arc::make_mut(extras.hooks.get_or_insert_default())));
    }

    /// Keeps the authenticator, and starts it with no credentials.
    pub(crate) fn separate_credentials(&mut self) {
        if let Some(mut authenticator) = self.hooks().and_then(|it| it.authenticator.clone()) {
            authenticator.credentials = Arc::default();
            self.change_hooks(|hooks| hooks.authenticator = Some(authenticator));
        }
    }

    /// Takes from a lane the Digest login that it has inherited from its `client`.
    #[cfg(feature = "digest")]
    pub(crate) fn drop_inherited_digest(&mut self, client: &Self) {
        if self.hooks().zip(client.hooks()).is_some_and(|(own, other)| own.has_login_of(other)) {
            self.change_hooks(|hooks| hooks.digest = None);
        }
    }

    pub(crate) fn extensions(&self) -> Option<Arc<Extensions>> {
        self.extras.as_ref()?.extensions.clone()
    }

    pub(crate) fn change_extensions(&mut self, change: impl FnOnce(&mut Extensions)) {
        if self.hooks().is_some() {
            self.change_extras(|it| change(Arc::make_mut(it.extensions.get_or_insert_default())));
        }
    }

    fn change_extras(&mut self, change: impl FnOnce(&mut Extras)) {
        let mut extras = self.extras.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        change(&mut extras);
        self.extras = extras.is_any_on().then(|| Arc::new(extras));
    }
}

#[cfg(feature = "cookies")]
impl Options {
    pub(crate) fn set_cookie_store(&mut self, store: Option<Arc<dyn CookieStore>>) {
        self.change_hooks(|hooks| hooks.cookies = store.map(|store| Arc::new(CookieHooks(store))));
    }

    /// Gives a lane a new jar in place of the store that it has inherited from its `client`, if it
    /// `is_apart` from that by its settings, or logs in by itself.
    pub(crate) fn separate_cookies(&mut self, client: &Self, is_apart: bool) {
        let Some((own, inherited)) = self.hooks().zip(client.hooks()) else { return };
        let logs_in = own.logs_in() && !own.has_login_of(inherited);
        if own.has_cookies_of(inherited) && (is_apart || logs_in) {
            self.set_cookie_store(Some(Arc::new(Jar::new())));
        }
    }
}
