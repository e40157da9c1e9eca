//! Asks an HTTP proxy for a tunnel, with `CONNECT` (RFC 9110 9.3.6).

use http::StatusCode;
use http::header::USER_AGENT;
use moorline_http1::encode::{self, BodyFraming};
use moorline_http1::{Decoder, Event, RequestKind, Scratch};

use crate::config::{Config, ProxyServer};
use crate::message::{Error, ErrorKind};

pub(super) struct Connect {
    decoder: Decoder,
}

impl Connect {
    /// Writes the request to `out`. Of the client's headers the proxy gets `User-Agent` only.
    pub(super) fn new(
        authority: &str,
        proxy: &ProxyServer,
        config: &Config,
        out: &mut Vec<u8>,
    ) -> Self {
        encode::request_line(out, "CONNECT", authority.as_bytes());
        encode::field(out, "host", authority.as_bytes());
        if let Some(agent) = config.headers.fields().get(USER_AGENT)
            && !proxy.has_header(&USER_AGENT)
        {
            encode::field(out, "user-agent", agent.as_bytes());
        }
        for (name, value) in proxy.headers() {
            encode::field(out, name.as_str(), value.as_bytes());
        }
        encode::end_head(out, BodyFraming::None);
        if config.title_case {
            encode::title_case(out);
        }
        Self { decoder: Decoder::new(RequestKind::Connect) }
    }

    /// Once the tunnel is open, returns the part of `input` that has come through it.
    pub(super) fn handle_input<'a>(
        &mut self,
        mut input: &'a [u8],
    ) -> Result<Option<&'a [u8]>, Error> {
        let mut scratch = Scratch::default();
        loop {
            let (used, event) = self.decoder.decode(input, &mut scratch).map_err(|cause| {
                let message = format!("the proxy's answer to CONNECT is invalid: {cause}");
                Error::new(ErrorKind::Protocol, message).with_source(cause)
            })?;
            input = &input[used..];
            match event {
                Event::Interim(_) => {}
                Event::Head(head) if head.status / 100 != 2 => return Err(refused(head.status)),
                Event::Head(_) => return Ok(Some(input)),
                _ => return Ok(None),
            }
        }
    }
}

fn refused(status: u16) -> Error {
    let (kind, why) = match status {
        // tinyproxy answers a wrong password with 401.
        401 | 407 => (ErrorKind::ProxyAuth, "wants a valid user and password"),
        _ => (ErrorKind::Proxy, "refused the tunnel"),
    };
    let mut error = Error::new(kind, format!("the proxy {why}: status {status}"));
    // With a 5xx the proxy was willing, and as a rule could not reach the origin.
    if status < 500 {
        error = error.with_setting("proxy");
    }
    match StatusCode::from_u16(status) {
        Ok(status) => error.with_status(status),
        Err(_) => error,
    }
}
