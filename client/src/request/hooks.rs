//! The only caller of the user's hooks. The calls run on an IO reactor, with no lock held, and a
//! panic in one fails its request.

use std::sync::Arc;
use std::time::Instant;

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, StatusCode, Version};

use super::Request;
use crate::config::Config;
use crate::hooks::{
    self, Asker, AttemptHead, Epoch, Hooks, OnHead, Outcome, Redirect, Round, Step,
};
use crate::message::{Error, ErrorKind, Head, Message, ResponseHead};
use crate::policy::fields::RequestHead;
use crate::policy::next::{self, Next, Resend};
use crate::policy::redirect;
use crate::policy::route::Route;
use crate::sync::catch;

/// Where a request that has hooks stands with them.
#[expect(clippy::large_enum_variant, reason = "it is always boxed")]
pub(super) enum Hooked {
    /// An attempt is under way. It has an epoch if its 401 is for the authenticator.
    Sent(AttemptHead, Option<Epoch>),
    /// It has had a 401, and waits for the end of this round.
    Waiting(Arc<Round>),
}

impl Request {
    /// Makes the head of the attempt that is about to be written in `version`, and lets the hooks
    /// change it. `trim` takes out the headers which that version does not send.
    pub(crate) fn before_attempt(
        &mut self,
        route: &Route,
        config: &Config,
        version: Version,
        trim: fn(&mut HeaderMap),
    ) -> Result<(), Error> {
        self.hooked = None;
        let Self { message, history, common, .. } = self;
        let Some(hooks) = common.options.hooks() else { return Ok(()) };
        let head = RequestHead::new(message, history.withheld, &common.options, route, config);
        let mut draft = head.to_draft(version, common.options.extensions())?;
        trim(&mut draft.headers);
        let mut attempt = AttemptHead::new(draft);
        let epoch = add_credentials(&mut attempt, message, hooks)?;
        #[cfg(feature = "digest")]
        let digest = super::digest::login_for(&mut attempt, message, history, &common.options)?;
        #[cfg(feature = "cookies")]
        call_cookie_store(hooks, |store| store.before_attempt(&mut attempt))?.transpose()?;
        for hook in &hooks.before_attempt {
            catch("the `before_attempt` hook", || hook(&mut attempt))
                .map_err(|error| error.with_setting("before_attempt"))?
                .map_err(|cause| hooks::failure("before_attempt", cause))?;
        }
        #[cfg(feature = "digest")]
        if let Some(digest) = digest.filter(|_| !attempt.headers().contains_key(AUTHORIZATION)) {
            digest.sign(&mut attempt, head.connect_target().as_deref())?;
        }
        self.hooked = Some(Box::new(Hooked::Sent(attempt, epoch)));
        Ok(())
    }

    /// What the current attempt sends, if the request has hooks.
    #[inline]
    pub(crate) fn attempt_head(&self) -> Option<&AttemptHead> {
        match self.hooked.as_deref()? {
            Hooked::Sent(attempt, _) => Some(attempt),
            Hooked::Waiting(_) => None,
        }
    }

    /// Shows the hooks a final head, whatever is to become of it.
    #[inline]
    pub(crate) fn show_head(&mut self, head: &Head<'_>) -> Result<(), Error> {
        // A hedge's loser must not replace the session that the winner's response belongs to. So in
        // a race the cookies wait for `ask_hooks`, which only the winner reaches.
        #[cfg(feature = "cookies")]
        if self.hooked.is_some() && !self.is_racing() {
            self.store_cookies(head)?;
        }
        self.show(head, "on_head", |hooks| &hooks.on_head)
    }

    pub(crate) fn show_interim(&self, head: &Head<'_>) -> Result<(), Error> {
        self.show(head, "on_interim", |hooks| &hooks.on_interim)
    }

    /// Lets the hooks have their say on a final head, of which the rules have said `next`.
    pub(super) fn ask_hooks(
        &mut self,
        head: &Head<'_>,
        next: Next,
        now: Instant,
    ) -> Result<Next, Error> {
        #[cfg(feature = "cookies")]
        self.store_cookies(head)?;
        let Some(Hooked::Sent(attempt, epoch)) = self.hooked.take().map(|it| *it) else {
            return Ok(next);
        };
        #[cfg(feature = "digest")]
        let next = self.answer_challenge(&attempt, head, next)?;
        match (&next, epoch) {
            (Next::Deliver, Some(epoch)) if head.status == 401 => {
                self.authenticate(&attempt, epoch, head, now)
            }
            (Next::Resend(_) | Next::Fail(_), _) if redirect::is_redirect(head.status) => {
                Ok(match self.ask_about_redirect(&attempt, head)? {
                    Redirect::Follow => next,
                    Redirect::Return => Next::Deliver,
                })
            }
            _ => Ok(next),
        }
    }

    #[cfg(feature = "cookies")]
    fn store_cookies(&mut self, head: &Head<'_>) -> Result<(), Error> {
        if let Some(Hooked::Sent(attempt, _)) = self.hooked.as_deref_mut()
            && let Some(hooks) = self.common.options.hooks()
        {
            call_cookie_store(hooks, |it| it.on_head(attempt, &ResponseHead::new(head, None)))?;
        }
        Ok(())
    }

    /// The round whose end the request waits for, if it does.
    pub(crate) fn awaited_round(&self) -> Option<&Arc<Round>> {
        match self.hooked.as_deref()? {
            Hooked::Waiting(round) => Some(round),
            Hooked::Sent(..) => None,
        }
    }

    /// The wait for credentials is over. Returns the request if it is to be sent again, and otherwise
    /// ends it.
    pub(crate) fn end_wait(mut self: Box<Self>, now: Instant) -> Option<Box<Self>> {
        let round = self.awaited_round().expect("only a request that waits is woken").clone();
        let error = match round.outcome() {
            Some(Outcome::Renewed) => {
                self.forget_refusal();
                return Some(self);
            }
            Some(Outcome::Declined) => {
                let refusal = self.fallback.take();
                self.fall_back_on(refusal, no_credentials(), now);
                return None;
            }
            Some(Outcome::Failed(error)) => error,
            None => self.common.check_deadline(now).err().unwrap_or_else(|| no_answer(&round)),
        };
        self.fail(error, now);
        None
    }

    /// Drops the 401 of a request that waits, so that it cannot stand in for an error.
    pub(super) fn forget_refusal(&mut self) {
        if self.awaited_round().is_some() {
            (self.hooked, self.fallback) = (None, None);
        }
    }

    #[inline]
    fn show(
        &self,
        head: &Head<'_>,
        setting: &'static str,
        list: fn(&Hooks) -> &[Arc<OnHead>],
    ) -> Result<(), Error> {
        let Some(attempt) = self.attempt_head() else { return Ok(()) };
        for hook in self.common.options.hooks().map_or(&[][..], list) {
            catch("a hook for response heads", || hook(attempt, &ResponseHead::new(head, None)))
                .map_err(|error| error.with_setting(setting))?;
        }
        Ok(())
    }

    /// The first hook that does not say `Follow` decides.
    fn ask_about_redirect(
        &self,
        attempt: &AttemptHead,
        head: &Head<'_>,
    ) -> Result<Redirect, Error> {
        let hooks = self.common.options.hooks().map_or(&[][..], |hooks| &hooks.on_redirect);
        let location = head.fields.values("location").next().filter(|_| !hooks.is_empty());
        let Some(Ok(target)) = location.map(|it| redirect::target(&self.message, it)) else {
            return Ok(Redirect::Follow);
        };
        let head = ResponseHead::new(head, None);
        for hook in hooks {
            let choice = catch("the `on_redirect` hook", || hook(attempt, &head, &target))
                .map_err(|error| error.with_setting("on_redirect"))?
                .map_err(|cause| hooks::failure("on_redirect", cause))?;
            if choice != Redirect::Follow {
                return Ok(choice);
            }
        }
        Ok(Redirect::Follow)
    }

    /// A request that cannot go again still begins a round, for the sake of the caller's next one.
    fn authenticate(
        &mut self,
        attempt: &AttemptHead,
        sent: Epoch,
        head: &Head<'_>,
        now: Instant,
    ) -> Result<Next, Error> {
        let Self { message, history, common, .. } = self;
        let Some(hooks @ Hooks { authenticator: Some(authenticator), .. }) = common.options.hooks()
        else {
            return Ok(Next::Deliver);
        };
        if history.has_new_credentials {
            return Ok(Next::Deliver);
        }
        let timeout = hooks.refresh_timeout;
        let step = authenticator.credentials.handle_refusal(&message.url, sent, timeout, now);
        let round = match step {
            Step::Resend => None,
            Step::Join(round) => Some(round),
            Step::Ask(ticket) => {
                let (round, head) = (ticket.round.clone(), ResponseHead::new(head, None));
                let lane = common.options.lane.clone().map(|lane| lane as _);
                let asker = Asker { engine: common.handle.engine(), lane };
                catch("the `on_unauthorized` hook", || {
                    (authenticator.hook)(attempt, &head, ticket, asker)
                })
                .map_err(|error| error.with_setting("on_unauthorized"))?;
                Some(round)
            }
        };
        if !next::may_go_again_with_credentials(message, history, &common.options) {
            return Ok(Next::Deliver);
        }
        self.fallback = None;
        match round.as_ref().map_or(Some(Outcome::Renewed), |round| round.outcome()) {
            Some(Outcome::Renewed) => Ok(Next::Resend(Resend::Credentials)),
            Some(Outcome::Declined) => Ok(Next::Deliver),
            Some(Outcome::Failed(error)) => Err(error),
            None => {
                self.hooked = round.map(|round| Box::new(Hooked::Waiting(round)));
                Ok(Next::Resend(Resend::AwaitCredentials))
            }
        }
    }
}

/// Adds what the authenticator has given for the attempt's origin, and returns the epoch of that.
///
/// A request with an `Authorization` of its own speaks for somebody else, as in a proxy, or is itself
/// a login. So it neither gets the client's credentials nor asks for new ones.
fn add_credentials(
    attempt: &mut AttemptHead,
    message: &Message,
    hooks: &Hooks,
) -> Result<Option<Epoch>, Error> {
    let is_ours = !attempt.is_foreign() && !message.headers.contains(&AUTHORIZATION);
    let Some(authenticator) = hooks.authenticator.as_ref().filter(|_| is_ours) else {
        return Ok(None);
    };
    let (headers, epoch) = authenticator.credentials.current(&message.url);
    let Some(headers) = headers else { return Ok(Some(epoch)) };
    for name in headers.keys() {
        match *name {
            COOKIE => {}
            _ if message.headers.contains(name) => continue,
            _ => attempt.remove_header(name)?,
        }
        headers.get_all(name).iter().try_for_each(|value| attempt.add_header(name, value))?;
    }
    Ok(Some(epoch))
}

#[cfg(feature = "cookies")]
fn call_cookie_store<R>(
    hooks: &Hooks,
    call: impl FnOnce(&hooks::cookies::CookieHooks) -> R,
) -> Result<Option<R>, Error> {
    let called = hooks.cookies.as_deref().map(|store| catch("the cookie store", || call(store)));
    called.transpose().map_err(|error| error.with_setting("cookie_provider"))
}

/// For a request whose 401 was too long or too slow to be kept.
fn no_credentials() -> Error {
    let message = "the server answered 401, and the `on_unauthorized` hook gave no credentials";
    let error = Error::new(ErrorKind::Hook, message).with_setting("on_unauthorized");
    error.with_status(StatusCode::UNAUTHORIZED)
}

fn no_answer(round: &Round) -> Error {
    let message = format!(
        "the server answered 401, and the `on_unauthorized` hook has not answered its `Refresh` in {:?}",
        round.timeout
    );
    Error::new(ErrorKind::Hook, message).with_setting("refresh_timeout")
}
