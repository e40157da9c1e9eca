//! The user's hooks, what they are shown, and the credentials that one of them gives.
//!
//! `request/hooks.rs` is their only caller.

mod attempt;
#[cfg(feature = "cookies")]
pub mod cookies;
mod credentials;
#[cfg(feature = "digest")]
pub(crate) mod digest;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::attempt::AttemptHead;
pub(crate) use self::attempt::{Draft as AttemptDraft, Standing, check_name};
pub(crate) use self::credentials::{Credentials, Epoch, Outcome, Round, Sleeper, Step, Ticket};
use crate::message::{BoxError, Error, ErrorKind, ResponseHead, Url};

/// The hooks of a client or lane. Each list runs in order.
#[derive(Clone)]
pub(crate) struct Hooks {
    pub(crate) before_attempt: Vec<Arc<BeforeAttempt>>,
    pub(crate) on_interim: Vec<Arc<OnHead>>,
    pub(crate) on_head: Vec<Arc<OnHead>>,
    pub(crate) on_redirect: Vec<Arc<OnRedirect>>,
    pub(crate) authenticator: Option<Authenticator>,
    /// It and the `authenticator` replace each other.
    #[cfg(feature = "digest")]
    pub(crate) digest: Option<digest::Digest>,
    pub(crate) refresh_timeout: Duration,
    /// They are apart from the lists, since a later setting replaces them.
    #[cfg(feature = "cookies")]
    pub(crate) cookies: Option<Arc<cookies::CookieHooks>>,
}

type BeforeAttempt = dyn Fn(&mut AttemptHead) -> Result<(), BoxError> + Send + Sync;
pub(crate) type OnHead = dyn Fn(&AttemptHead, &ResponseHead<'_>) + Send + Sync;
type OnRedirect =
    dyn Fn(&AttemptHead, &ResponseHead<'_>, &Url) -> Result<Redirect, BoxError> + Send + Sync;
type OnUnauthorized = dyn Fn(&AttemptHead, &ResponseHead<'_>, Ticket, Asker) + Send + Sync;

/// Whose request has had the 401. The types of these are not known this far down.
pub(crate) struct Asker {
    pub(crate) engine: Arc<dyn Any + Send + Sync>,
    pub(crate) lane: Option<Arc<dyn Any + Send + Sync>>,
}

/// The hook that answers a 401, and what it has answered so far.
#[derive(Clone)]
pub(crate) struct Authenticator {
    pub(crate) hook: Arc<OnUnauthorized>,
    pub(crate) credentials: Arc<Credentials>,
}

impl Hooks {
    /// A `refresh_timeout` alone is no reason to show an attempt to anybody.
    pub(crate) fn is_any_set(&self) -> bool {
        let Self {
            before_attempt,
            on_interim,
            on_head,
            on_redirect,
            authenticator: _,
            #[cfg(feature = "digest")]
                digest: _,
            refresh_timeout: _,
            #[cfg(feature = "cookies")]
            cookies,
        } = self;
        #[cfg(feature = "cookies")]
        if cookies.is_some() {
            return true;
        }
        self.logs_in()
            || before_attempt.len() + on_interim.len() + on_head.len() + on_redirect.len() > 0
    }

    /// These are the hooks of a lane on another server than its `client`. Those that it has inherited
    /// must not give that server the client's secrets.
    pub(crate) fn distrust_inherited(&mut self, client: &Self) {
        for hook in &mut self.before_attempt[..client.before_attempt.len()] {
            let inherited = hook.clone();
            *hook = Arc::new(move |attempt| attempt.as_foreign(|attempt| inherited(attempt)));
        }
        if self.has_login_of(client) {
            self.clear_login();
        }
    }

    /// Whether anything answers a 401.
    pub(crate) fn logs_in(&self) -> bool {
        #[cfg(feature = "digest")]
        if self.digest.is_some() {
            return true;
        }
        self.authenticator.is_some()
    }

    pub(crate) fn clear_login(&mut self) {
        self.authenticator = None;
        #[cfg(feature = "digest")]
        self.digest.take();
    }

    #[cfg(feature = "digest")]
    pub(crate) fn set_digest(&mut self, digest: digest::Digest) {
        (self.authenticator, self.digest) = (None, Some(digest));
    }

    /// Whether these hooks of a lane answer a 401 with what was set on its `client`.
    pub(crate) fn has_login_of(&self, client: &Self) -> bool {
        #[cfg(feature = "digest")]
        if let Some((own, inherited)) = self.digest.as_ref().zip(client.digest.as_ref()) {
            return own.has_login_of(inherited);
        }
        let both = self.authenticator.as_ref().zip(client.authenticator.as_ref());
        both.is_some_and(|(own, inherited)| Arc::ptr_eq(&own.hook, &inherited.hook))
    }

    /// Whether these hooks of a lane have the cookie store that was set on its `client`.
    #[cfg(feature = "cookies")]
    pub(crate) fn has_cookies_of(&self, client: &Self) -> bool {
        let both = self.cookies.as_ref().zip(client.cookies.as_ref());
        both.is_some_and(|(own, inherited)| Arc::ptr_eq(own, inherited))
    }
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            before_attempt: Vec::new(),
            on_interim: Vec::new(),
            on_head: Vec::new(),
            on_redirect: Vec::new(),
            authenticator: None,
            #[cfg(feature = "digest")]
            digest: None,
            refresh_timeout: Duration::from_secs(30),
            #[cfg(feature = "cookies")]
            cookies: None,
        }
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}

/// What an [`on_redirect`](crate::ClientBuilder::on_redirect) hook wants done with a redirect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redirect {
    /// Go on as if there were no hook. Every limit and safety rule still holds.
    Follow,
    /// Give the redirect to the caller as the response.
    Return,
}

/// The error of a request that the hook of this `setting` has failed.
pub(crate) fn failure(setting: &'static str, cause: BoxError) -> Error {
    let mut message = format!("the `{setting}` hook failed the request");
    // Only our own errors are known to hold no secret.
    if let Some(own) = cause.downcast_ref::<Error>() {
        message = format!("{message}: {}", own.message());
    }
    Error::new(ErrorKind::Hook, message).with_setting(setting).with_source(cause)
}
