//! Whether a TLS 1.3 server has yet to pass judgement on our certificate.
//!
//! In TLS 1.3 the client's handshake ends before the server has seen the client's certificate, so a
//! refusal comes afterwards.

use rustls::ClientConnection;

/// What became of client authentication in the latest handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClientAuth {
    /// No verdict is to follow: there was no request, the version is 1.2, or no handshake has ended.
    NoVerdictDue,
    /// The server asked for a certificate, and we sent one or said that we have none.
    Answered,
}

impl ClientAuth {
    /// Call this when the handshake has just ended, before its last flight is sent.
    ///
    /// rustls does not tell whether the server asked for a certificate, but the size of that flight
    /// does. Without the request it is a `Finished` and at most a `ChangeCipherSpec`, which is
    /// shorter than even an empty `Certificate` (RFC 8446 4.4).
    pub(super) fn from_last_flight(session: &mut ClientConnection) -> Self {
        let Some(suite) = session.negotiated_cipher_suite().and_then(|suite| suite.tls13()) else {
            return Self::NoVerdictDue;
        };
        let finished = AROUND_FINISHED + suite.common.hash_provider.output_len();
        let unsent = session.process_new_packets().map_or(0, |state| state.tls_bytes_to_write());
        if unsent > CHANGE_CIPHER_SPEC + finished { Self::Answered } else { Self::NoVerdictDue }
    }

    pub(super) fn awaits_verdict(self, session: &ClientConnection) -> bool {
        self == Self::Answered && session.tls13_tickets_received() == 0
    }

    pub(super) fn is_refused(self, session: &mut ClientConnection) -> bool {
        // rustls repeats its error when it is asked again.
        self.awaits_verdict(session)
            && matches!(session.process_new_packets(), Err(rustls::Error::AlertReceived(_)))
    }
}

const CHANGE_CIPHER_SPEC: usize = 6;
/// The record's header, the message's header, the content type and the tag.
const AROUND_FINISHED: usize = 5 + 4 + 1 + 16;
