//! The hooks of the soak's client. They stamp each attempt, and misbehave where a plan says so.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{panic, thread};

use fastrand::Rng;
use moorline::{AttemptHead, ClientBuilder, Redirect, Refresh};
use moorline_tests::{Request, dawdle, ms};

use crate::ledger::Ledger;
use crate::plan::{Mischief, Plan, Source, Weather};

pub(crate) fn install(builder: ClientBuilder, ledger: &'static Ledger) -> ClientBuilder {
    let rounds = AtomicUsize::new(0);
    builder
        .before_attempt(|attempt| {
            misbehave(attempt, Mischief::PanicBeforeAttempt);
            if plan_of(attempt).mischief == Some(Mischief::FailBeforeAttempt) {
                return Err("as planned".into());
            }
            let length = attempt.body().map(<[u8]>::len);
            let stamp = stamp(plan_of(attempt), attempt.url().path_and_query(), length);
            Ok(attempt.add_header("x-stamp", stamp)?)
        })
        .on_head(|attempt, head| {
            misbehave(attempt, Mischief::PanicOnHead);
            let plan = plan_of(attempt);
            let is_own = head.header("x-id").is_none_or(|id| id == plan.id.to_string().as_bytes());
            ledger.require(plan, is_own, "its hook saw another's head");
        })
        .on_redirect(|attempt, _, _| match plan_of(attempt).mischief {
            Some(Mischief::FailRedirect) => Err("as planned".into()),
            _ => Ok(Redirect::Follow),
        })
        .on_unauthorized(move |attempt, _, refresh| {
            let mut dice = Rng::with_seed(ledger.seed() + rounds.fetch_add(1, Relaxed) as u64);
            let token = attempt.url().port();
            if dice.bool() {
                return answer(refresh, token, &mut dice);
            }
            thread::spawn(move || {
                dawdle(REFRESH_TIMEOUT.mul_f64(1.5 * dice.f64().powi(3)));
                answer(refresh, token, &mut dice);
            });
        })
        .refresh_timeout(REFRESH_TIMEOUT)
}

/// Checks what the hooks have made of a request that has arrived.
pub(crate) fn check_arrival(ledger: &Ledger, plan: &Plan, request: &Request) {
    if ledger.weather != Weather::Hooks {
        return;
    }
    let length = match plan.source {
        None => Some(0),
        Some(Source::Bytes) => Some(plan.upload().len()),
        Some(_) => None,
    };
    let stamps = Vec::from_iter(request.headers.get_all("x-stamp"));
    let is_stamped = stamps == [&stamp(plan, &request.target, length)];
    ledger.require(plan, is_stamped, "it lacks its own stamp, or has another");

    let is_stopped =
        matches!(plan.mischief, Some(Mischief::FailBeforeAttempt | Mischief::PanicBeforeAttempt));
    ledger.require(plan, !is_stopped, "it arrived although its hook had failed");

    if let Some(token) = request.header("authorization") {
        let port = request.header("host").and_then(|host| host.split(':').nth(1));
        let port = port.unwrap_or(if plan.site.has_tls() { "443" } else { "80" });
        ledger.require(plan, token == format!("Bearer {port}"), "it has another origin's token");
    }
}

fn stamp(plan: &Plan, target: &str, length: Option<usize>) -> String {
    format!("{} {target} {length:?}", plan.id)
}

fn plan_of(attempt: &AttemptHead) -> &Plan {
    attempt.extensions().get().expect("each request has its plan")
}

fn misbehave(attempt: &AttemptHead, mischief: Mischief) {
    if plan_of(attempt).mischief == Some(mischief) {
        panic_quietly();
    }
}

/// No two origins of the soak have one port, so that is the token.
fn answer(refresh: Refresh, token: u16, dice: &mut Rng) {
    match dice.u8(..10) {
        0 => refresh.decline(),
        1 => refresh.fail("as planned"),
        2 => panic_quietly(),
        _ => refresh.bearer_auth(token.to_string()),
    }
}

fn panic_quietly() {
    panic::resume_unwind(Box::new("as planned"));
}

const REFRESH_TIMEOUT: std::time::Duration = ms(40);
