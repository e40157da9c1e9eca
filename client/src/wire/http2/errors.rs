//! What the failure of a stream means to its caller, and whether it shows that the request never ran.

use moorline_http2::{ConnectionError, ErrorCode, Reach, StreamError};

use crate::config::{Config, Protocol};
use crate::message::{Error, ErrorKind};
use crate::policy::replay::Disowned;
use crate::policy::route::Route;

/// `loss` is the socket's own error, which says more than that the connection has closed.
pub(super) fn of_stream(
    cause: &StreamError,
    loss: Option<&Error>,
    route: &Route,
    config: &Config,
) -> Error {
    use ConnectionError::{
        Closed, ClosedAtStart, GoAway, Http1, LocallyClosed, NotHttp2, Unresponsive,
    };
    let with_setting = |error: Error| error.with_setting(route.protocol_setting(config));
    let is_assumed = route.protocol == Protocol::Http2 && !route.is_https();
    let error = match (cause, loss) {
        (StreamError::Connection(Http1 | NotHttp2), _) if is_assumed => {
            with_setting(Error::new(ErrorKind::Protocol, cause.to_string()))
        }
        (StreamError::Connection(ClosedAtStart), _) if is_assumed => {
            let message = format!("{cause}, so it may speak only HTTP/1, or need `https://`");
            with_setting(Error::new(ErrorKind::ConnectionClosed, message))
        }
        (StreamError::Connection(Closed | ClosedAtStart), Some(loss)) => return loss.clone(),
        (
            StreamError::GoAway(_)
            | StreamError::Connection(
                Closed | ClosedAtStart | GoAway(_) | Unresponsive | LocallyClosed,
            ),
            _,
        ) => Error::new(ErrorKind::ConnectionClosed, cause.to_string()),
        (StreamError::Reset(_), _) => Error::new(ErrorKind::Reset, cause.to_string()),
        (StreamError::Malformed(_) | StreamError::Violation(_) | StreamError::Connection(_), _) => {
            Error::new(ErrorKind::Protocol, cause.to_string())
        }
    };
    let error = if cause.requires_http1() && route.protocol == Protocol::Http2 {
        with_setting(error.with_message(format!("only HTTP/2 is allowed, and {cause}")))
    } else {
        error
    };
    error.with_http2_code(cause.code().map(|code| code.0)).with_source(cause.clone())
}

/// `is_serving` says that the server has taken other requests on this connection.
pub(super) fn disowned(
    cause: &StreamError,
    reach: Reach,
    is_serving: bool,
    route: &Route,
) -> Option<Disowned> {
    use ConnectionError::{ClosedAtStart, Http1, NotHttp2};
    match (cause, reach) {
        (StreamError::Reset(_) | StreamError::GoAway(_), _) if cause.requires_http1() => {
            (route.protocol == Protocol::Negotiated).then_some(Disowned::Http1Required)
        }
        // Another connection would fare no better.
        (StreamError::Connection(Http1 | NotHttp2 | ClosedAtStart), _) => None,
        (_, Reach::MaybeProcessed) => None,
        (StreamError::GoAway(notice), _) if notice.code == ErrorCode::NO_ERROR && is_serving => {
            Some(Disowned::Turnover)
        }
        (_, Reach::Unsent | Reach::Unprocessed) => Some(Disowned::Refused),
    }
}
