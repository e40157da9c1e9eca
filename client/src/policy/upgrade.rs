//! When a connection leaves HTTP: by `Upgrade` (RFC 9110 7.8), or by `CONNECT` (RFC 9110 9.3.6).

use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Method};

use crate::config::{Options, Protocol, says};
use crate::message::{Error, ErrorKind, Head, Message, list_items, parse_name};

/// Makes a request fit to ask for a switch.
pub(crate) fn prepare(message: &mut Message, options: &mut Options) -> Result<(), Error> {
    if message.method == Method::CONNECT {
        // A `Location` says where a resource is, and a tunnel is none.
        options.max_redirects = 0;
    } else {
        offer(message)?;
        // A proxy that reads the request would drop `Upgrade`.
        options.routing_mut().needs_tunnel = true;
    }
    // The loser of a race would have opened a session too.
    if options.hedge().is_some() {
        options.set_hedge(None);
    }
    if options.routing_mut().protocol.replace(Protocol::Http1) == Some(Protocol::Http2) {
        let why = "an upgrade needs HTTP/1.1, and the request demands HTTP/2";
        return Err(Error::new(ErrorKind::InvalidRequest, why).with_setting("version"));
    }
    Ok(())
}

/// The `Host` of a `CONNECT` to `target`.
pub(crate) fn host_for(target: &str) -> Result<HeaderValue, Error> {
    let target = match target.trim().rsplit_once(':') {
        Some((name, port)) if !name.is_ascii() => format!("{}:{port}", parse_name(name)?),
        _ => target.trim().to_owned(),
    };
    match HeaderValue::from_str(&target) {
        Ok(host) if Message::is_connect_target(target.as_bytes()) => Ok(host),
        _ => {
            let why =
                "the target of a CONNECT must be a host and a port, such as `db.example:5432`";
            Err(Error::new(ErrorKind::InvalidRequest, why))
        }
    }
}

/// Whether `status` says yes to a request that has asked for a switch.
#[inline]
pub(crate) fn is_consent(method: &Method, status: u16) -> bool {
    if method == Method::CONNECT { matches!(status, 200..300) } else { status == 101 }
}

/// Fails if a 101 names only protocols that were not offered. Versions are not compared.
pub(crate) fn check_protocol(message: &mut Message, head: &Head<'_>) -> Result<(), Error> {
    let mut chosen = head.fields.values("upgrade").flat_map(protocol_names).peekable();
    if head.status != 101 || chosen.peek().is_none() {
        return Ok(());
    }
    let offers = message.headers.as_map_mut().get_all(UPGRADE);
    let offered = || offers.iter().flat_map(|value| protocol_names(value.as_bytes()));
    if chosen.any(|name| offered().any(|offer| offer.eq_ignore_ascii_case(name))) {
        return Ok(());
    }
    let why = "the server switched to a protocol that the request's `Upgrade` did not offer";
    Err(Error::new(ErrorKind::Protocol, why))
}

/// `Upgrade` counts only if `Connection` names it.
fn offer(message: &mut Message) -> Result<(), Error> {
    if !message.headers.contains(&UPGRADE) {
        let why =
            "an upgrade needs an `Upgrade` header that names the protocol, or the method CONNECT";
        return Err(Error::new(ErrorKind::InvalidRequest, why));
    }
    let options = message.headers.as_map_mut().get_all(CONNECTION);
    if options.iter().any(|value| says(value.as_bytes(), b"upgrade")) {
        return Ok(());
    }
    // Some servers look only at the first line of a field, so the options go into one.
    let mut items = Vec::from_iter(options.iter().map(HeaderValue::as_bytes));
    items.push(b"Upgrade");
    let value = HeaderValue::from_bytes(&items.join(&b", "[..])).expect("its parts are valid");
    message.headers.set(CONNECTION, value)
}

fn protocol_names(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    list_items(value).filter_map(|protocol| protocol.split(|&byte| byte == b'/').next())
}
