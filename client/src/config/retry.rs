//! The settings for retries.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::message::{Error, ErrorKind, ResponseHead};

/// When a request that has failed is tried again, and how often.
///
/// | The attempt | Is retried |
/// |---|---|
/// | failed in the name lookup or connect, or lost its connection unsent | whatever the method |
/// | got 429, 502, 503 or 504 | if it is safe to repeat |
/// | lost its connection or stream, or met `read_timeout`, before a head came | if it is safe to repeat |
///
/// A request is safe to repeat if its body can be read again and its [`Replay`](crate::Replay)
/// setting allows it: by default, if its method is idempotent. A request on an explicit
/// [`Lease`](crate::Lease) is never retried.
///
/// When the tries, the time or the route's [budget](crate::ClientBuilder::retry_budget) run out,
/// the caller gets the last response or error.
///
/// ```no_run
/// use moorline::{Client, Replay, Retry};
///
/// let client = Client::builder().retry(Retry::times(3)).build()?;
/// let prices = client.get("https://example.com/prices").send();
///
/// // The server drops a duplicate, so this POST is safe to repeat.
/// let order = client.post("https://example.com/orders").header("idempotency-key", "7f3a");
/// let order = order.replay(Replay::Always).send();
///
/// let health = client.get("https://example.com/health").retry(None).send();
/// # Ok::<(), moorline::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "it takes effect only in `retry` of a client's or a request's builder"]
pub struct Retry {
    pub(crate) times: u32,
    pub(crate) first_backoff: Duration,
    pub(crate) longest_backoff: Duration,
    pub(crate) max_retry_after: Duration,
    pub(crate) classifier: Option<Arc<Classifier>>,
}

type Classifier = dyn Fn(Result<&ResponseHead<'_>, &Error>) -> Verdict + Send + Sync;

impl Retry {
    /// Allows up to `count` retries after the first attempt, over all of a request's redirects.
    pub fn times(count: u32) -> Self {
        Self {
            times: count,
            first_backoff: Duration::from_millis(25),
            longest_backoff: Duration::from_secs(2),
            max_retry_after: Duration::from_secs(60),
            classifier: None,
        }
    }

    /// Waits up to `first` before the first retry, and twice as long before each further one, up to
    /// `longest`. Each wait is shortened at random by up to half. The defaults are 25 ms and 2 s,
    /// and zero retries at once.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_backoff: first, longest_backoff: longest, ..self }
    }

    /// The longest `Retry-After` that is waited for. A response that asks for more goes to the
    /// caller at once. The default is 60 s.
    pub fn max_retry_after(self, limit: Duration) -> Self {
        Self { max_retry_after: limit, ..self }
    }

    /// Lets `classifier` say which responses and errors are worth a retry. It runs on a reactor, and
    /// must not block. If it panics, the request fails.
    ///
    /// It is asked only where a retry is possible. So it cannot repeat a request that is not safe to
    /// repeat, one whose head the caller has had, or one that was cancelled, ran out of time, or was
    /// turned away by this client's own limits.
    ///
    /// ```
    /// use moorline::{ErrorKind, Retry, Verdict};
    ///
    /// let retry = Retry::times(3).classify(|outcome| match outcome {
    ///     Ok(head) if head.header("x-should-retry") == Some(b"false") => Verdict::No,
    ///     Ok(head) if head.status() == 500 => Verdict::Yes,
    ///     Err(error) if error.kind() == ErrorKind::ReadTimeout => Verdict::No,
    ///     _ => Verdict::Default,
    /// });
    /// ```
    pub fn classify(
        self,
        classifier: impl Fn(Result<&ResponseHead<'_>, &Error>) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self { classifier: Some(Arc::new(classifier)), ..self }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let Self { first_backoff: first, longest_backoff: longest, .. } = self;
        if first > longest {
            let message =
                format!("the first `backoff` of {first:?} is over the longest, of {longest:?}");
            return Err(Error::new(ErrorKind::InvalidConfig, message).with_setting("backoff"));
        }
        Ok(())
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry")
            .field("times", &self.times)
            .field("backoff", &(self.first_backoff..=self.longest_backoff))
            .field("max_retry_after", &self.max_retry_after)
            .field("has_classifier", &self.classifier.is_some())
            .finish()
    }
}

/// Whether a response or an error is worth a retry, as a [classifier](Retry::classify) says it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    /// Retry, if the tries, the time and the budget allow it.
    Yes,
    /// Give it to the caller.
    No,
    /// Decide as if there were no classifier.
    #[default]
    Default,
}
