//! The answer to a 401.

use std::fmt;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};

use super::client::Client;
use crate::config::Lane;
use crate::engine::Engine;
use crate::hooks::{self, Asker, Ticket};
use crate::message::{BoxError, Error, headers};

/// A call for new credentials, which an [`on_unauthorized`](crate::ClientBuilder::on_unauthorized)
/// hook answers from any thread, at once or later.
///
/// | It is | The requests that wait |
/// |---|---|
/// | given credentials | are sent again with them, as all later requests to that origin are |
/// | [declined](Self::decline), or dropped | get their 401 as the response |
/// | [failed](Self::fail) | fail with [`ErrorKind::Hook`](crate::ErrorKind::Hook) |
/// | dropped by a panic | fail with [`ErrorKind::Panicked`](crate::ErrorKind::Panicked) |
/// | kept past [`refresh_timeout`](crate::ClientBuilder::refresh_timeout) | fail with [`ErrorKind::Hook`](crate::ErrorKind::Hook) |
#[must_use = "if it is dropped, the requests that wait get their 401"]
pub struct Refresh {
    pub(super) ticket: Ticket,
    pub(super) asker: Asker,
}

impl Refresh {
    /// Answers with `Authorization` for the Bearer scheme. White space around the token is dropped.
    pub fn bearer_auth(self, token: impl AsRef<str>) {
        let header = headers::checked(AUTHORIZATION, headers::bearer_credentials(token.as_ref()));
        self.authorization(header.map(|(_, value)| value));
    }

    /// Answers with `Authorization` for the Basic scheme.
    pub fn basic_auth(self, user: impl AsRef<[u8]>, password: impl AsRef<[u8]>) {
        self.authorization(headers::basic_credentials(user.as_ref(), password.as_ref()));
    }

    /// Answers with these headers, which are all treated as secret. They take the place of the last
    /// answer, and of default headers of the same names.
    ///
    /// Give none if you have stored the credentials where a `before_attempt` hook finds them.
    pub fn headers(self, mut headers: HeaderMap) {
        if let Err(error) = headers.keys().try_for_each(hooks::check_name) {
            return self.fail(error);
        }
        headers.values_mut().for_each(|value| value.set_sensitive(true));
        self.ticket.renew(headers);
    }

    /// Gives no credentials, so that the 401 is the response.
    pub fn decline(self) {}

    /// Fails the requests that wait, with `cause` as the source of their errors.
    pub fn fail(self, cause: impl Into<BoxError>) {
        self.ticket.fail(hooks::failure("on_unauthorized", cause.into()));
    }

    /// The client or lane that the hook was set on, for fetching the credentials.
    ///
    /// Its requests bypass `on_unauthorized`, so a login that is refused cannot wait for itself. It
    /// does not keep the client open, as a clone that the hook had captured would do for ever.
    pub fn client(&self) -> Client {
        let Asker { engine, lane } = &self.asker;
        let engine = engine.clone().downcast::<Engine>().expect("a request's owner is an engine");
        let lane = lane.clone().map(|it| it.downcast::<Lane>().expect("a request's lane is one"));
        let inherits_hook = |lane: &Lane| {
            let both = lane.config.options.hooks().zip(engine.config.options.hooks());
            both.is_some_and(|(own, clients)| own.has_login_of(clients))
        };
        let client = Client::for_refresh(engine.clone());
        match lane {
            Some(lane) if !inherits_hook(&lane) => client.in_lane(engine.borrow_lane(lane)),
            _ => client,
        }
    }

    fn authorization(self, value: Result<HeaderValue, Error>) {
        match value {
            Ok(value) => self.headers(HeaderMap::from_iter([(AUTHORIZATION, value)])),
            Err(error) => self.fail(error),
        }
    }
}

impl fmt::Debug for Refresh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refresh").finish_non_exhaustive()
    }
}
