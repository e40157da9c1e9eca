//! Digest authentication (RFC 7616), whose arithmetic is `http_auth`'s.
//!
//! A request answers the challenge of its own 401, so it cannot lose a nonce to another, and needs no
//! waiting. Once the server has taken that answer, later requests to the origin start with it.

mod challenge;

use std::collections::HashMap;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Method, StatusCode};
use http_auth::{DigestClient, PasswordParams};

use super::AttemptHead;
use crate::message::{Error, ErrorKind, Head, Url, ascii, random_bytes};
use crate::sync::Mutex;

/// A login, as a client, a lane or a request has it.
#[derive(Clone)]
pub(crate) struct Digest {
    login: Arc<Login>,
    /// The last challenge that this request has had.
    own: Option<Challenge>,
}

struct Login {
    user: Box<str>,
    password: Box<str>,
    scope: Scope,
    /// The challenge that each origin is believed to take answers to.
    known: Mutex<HashMap<Box<[u8]>, Challenge>>,
}

/// What a login was set on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// It is for the base URL's server, if there is one.
    Client,
    /// It is for the request's server, whichever that is.
    Request,
}

/// A server's nonce and terms, and the count of the answers to them.
#[derive(Clone)]
pub(crate) struct Challenge {
    client: Arc<Mutex<DigestClient>>,
    /// All answers have the same, since a `-sess` key is made from the first (RFC 7616 3.4.2).
    our_nonce: u128,
}

/// What an attempt has sent, if the login is for it.
pub(super) enum Sent {
    Nothing,
    AnswerTo(Challenge),
}

impl Digest {
    pub(crate) fn new(user: &str, password: &str, scope: Scope) -> Self {
        let (user, password, known) = (user.into(), password.into(), Mutex::default());
        Self { login: Arc::new(Login { user, password, scope, known }), own: None }
    }

    pub(crate) fn scope(&self) -> Scope {
        self.login.scope
    }

    pub(super) fn has_login_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.login, &other.login)
    }

    /// The answer covers the path and query, so this comes after whatever changes them. A `CONNECT`
    /// has a `connect_target` in their place.
    pub(crate) fn sign(
        &self,
        attempt: &mut AttemptHead,
        connect_target: Option<&[u8]>,
    ) -> Result<(), Error> {
        attempt.digest = Some(Sent::Nothing);
        let target = connect_target.map_or(attempt.url().path_and_query(), ascii);
        let known = || self.login.known.lock().get(attempt.url().origin()).cloned();
        let challenge = self.own.clone().or_else(known);
        if let Some(challenge) = challenge
            && let Some(answer) = self.answer(&challenge, attempt.method(), target)
        {
            attempt.for_any_origin(|attempt| attempt.set_header(AUTHORIZATION, answer))?;
            attempt.digest = Some(Sent::AnswerTo(challenge));
        }
        Ok(())
    }

    /// Learns from the final head of an attempt, and returns any challenge in it.
    pub(crate) fn handle_head(
        &self,
        attempt: &AttemptHead,
        head: &Head<'_>,
    ) -> Result<Option<Challenge>, Error> {
        let Some(sent) = &attempt.digest else { return Ok(None) };
        let is_refused = head.status == 401;
        match sent {
            Sent::AnswerTo(challenge) if is_refused => self.forget(challenge, attempt.url()),
            Sent::AnswerTo(challenge) if self.own.is_some() => self.share(challenge, attempt.url()),
            Sent::AnswerTo(_) | Sent::Nothing => {}
        }
        if !is_refused {
            return Ok(None);
        }
        let chosen = challenge::choose(head.fields.values("www-authenticate")).map_err(|why| {
            let message = format!("the server's Digest challenge cannot be answered: {why}");
            let error = Error::new(ErrorKind::Protocol, message).with_setting("digest_auth");
            error.with_status(StatusCode::UNAUTHORIZED)
        })?;
        chosen.map(Challenge::new).transpose()
    }

    /// The login for a request whose next attempts answer `challenge`.
    pub(crate) fn answering(&self, challenge: Challenge) -> Self {
        Self { login: self.login.clone(), own: Some(challenge) }
    }

    /// Lets later requests to the origin of `url` answer `challenge` before they are asked.
    pub(crate) fn share(&self, challenge: &Challenge, url: &Url) {
        let mut known = self.login.known.lock();
        if known.len() >= MOST_ORIGINS && !known.contains_key(url.origin()) {
            known.clear();
        }
        known.insert(url.origin().into(), challenge.clone());
    }

    /// Or each request would send an answer that is known to fail, which servers count as a bad login.
    fn forget(&self, challenge: &Challenge, url: &Url) {
        let mut known = self.login.known.lock();
        if known.get(url.origin()).is_some_and(|it| Arc::ptr_eq(&it.client, &challenge.client)) {
            known.remove(url.origin());
        }
    }

    /// `None` if the count of answers has run out, so that the server is to give a new nonce.
    fn answer(&self, challenge: &Challenge, method: &Method, target: &str) -> Option<HeaderValue> {
        let asked = PasswordParams {
            username: &self.login.user,
            password: &self.login.password,
            uri: target,
            method: method.as_str(),
            body: None,
        };
        // In spite of its name, this is the one way to give the same random nonce twice.
        let our_nonce = format!("{:032x}", challenge.our_nonce);
        let answer =
            challenge.client.lock().respond_with_testing_cnonce(&asked, &our_nonce).ok()?;
        let mut value = HeaderValue::try_from(answer).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

impl Challenge {
    fn new(client: DigestClient) -> Result<Self, Error> {
        let our_nonce = u128::from_ne_bytes(random_bytes("a Digest answer")?);
        Ok(Self { client: Arc::new(Mutex::new(client)), our_nonce })
    }

    /// Whether the server says that the last answer was right, and only its nonce too old.
    pub(crate) fn is_stale(&self) -> bool {
        self.client.lock().stale()
    }
}

impl AttemptHead {
    pub(crate) fn has_digest_answer(&self) -> bool {
        matches!(self.digest, Some(Sent::AnswerTo(_)))
    }
}

/// To forget them costs each origin one more 401.
const MOST_ORIGINS: usize = 1024;
