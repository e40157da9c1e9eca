//! Which attempts a Digest login is for, and what follows a challenge.

use http::header::AUTHORIZATION;

use super::Request;
use crate::config::Options;
use crate::hooks::AttemptHead;
use crate::hooks::digest::{Digest, Scope};
use crate::message::{Error, Head, Message};
use crate::policy::history::History;
use crate::policy::next::{self, Next, Resend};

/// The login that is for this attempt, which then has no default `Authorization`.
pub(super) fn login_for<'a>(
    attempt: &mut AttemptHead,
    message: &Message,
    history: &History,
    options: &'a Options,
) -> Result<Option<&'a Digest>, Error> {
    let Some(digest) = login(options) else { return Ok(None) };
    let is_elsewhere = match digest.scope() {
        Scope::Client => attempt.is_foreign(),
        Scope::Request => history.withheld.credentials,
    };
    if is_elsewhere || message.headers.contains(&AUTHORIZATION) {
        return Ok(None);
    }
    attempt.remove_header(AUTHORIZATION)?;
    Ok(Some(digest))
}

impl Request {
    /// Whether `status` refuses the attempt's answer. Another attempt's may still be taken, by the
    /// replica that gave the nonce or as its first use.
    pub(crate) fn is_answer_refused(&self, status: u16) -> bool {
        status == 401 && self.attempt_head().is_some_and(AttemptHead::has_digest_answer)
    }

    /// Shows the login a final head, of which the rules have said `next`.
    pub(super) fn answer_challenge(
        &mut self,
        attempt: &AttemptHead,
        head: &Head<'_>,
        next: Next,
    ) -> Result<Next, Error> {
        let Self { message, history, common, .. } = self;
        let Some(digest) = login(&common.options) else { return Ok(next) };
        let Some(challenge) = digest.handle_head(attempt, head)? else { return Ok(next) };
        if !next::may_go_again_with_credentials(message, history, &common.options) {
            // For the sake of the caller's next request.
            digest.share(&challenge, &message.url);
            return Ok(next);
        }
        if !next::is_worth_an_answer(history, challenge.is_stale()) {
            return Ok(next);
        }
        // Among the options it outlasts this attempt, and a hedge's copy has it too.
        let answering = digest.answering(challenge);
        common.options.change_hooks(|hooks| hooks.set_digest(answering));
        self.fallback = None;
        Ok(Next::Resend(Resend::Challenge))
    }
}

fn login(options: &Options) -> Option<&Digest> {
    options.hooks()?.digest.as_ref()
}
