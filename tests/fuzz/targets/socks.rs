//! Any answer of a SOCKS proxy is read without a panic, and the same whole as in pieces. The
//! password is sent only to a proxy that asks for it.

#![no_main]

#[path = "../../../client/src/open/tunnel/destination.rs"]
mod destination;
#[path = "../../../client/src/open/tunnel/socks4.rs"]
mod socks4;
#[path = "../../../client/src/open/tunnel/socks5.rs"]
mod socks5;

/// Where those look for their error.
mod message {
    pub(crate) use moorline::SocksError;
}

use libfuzzer_sys::fuzz_target;
use moorline::SocksError;

use crate::destination::Destination;
use crate::socks4::Socks4;
use crate::socks5::{Socks5, Stage};

const PASSWORD: &[u8] = b"open-sesame";

#[derive(Debug, PartialEq)]
struct Transcript {
    sent: Vec<u8>,
    stage: Stage,
    /// How many bytes the answers had, if the tunnel opened.
    outcome: Result<Option<usize>, SocksError>,
}

fn run(input: &[u8], has_login: bool, piece_length: usize) -> Transcript {
    let (mut sent, mut fed, mut outcome) = (Vec::new(), 0, Ok(None));
    let login = has_login.then_some([b"user", PASSWORD]);
    let mut socks = Socks5::new(Destination::of("origin.test", 443), login, &mut sent);
    for piece in input.chunks(piece_length) {
        fed += piece.len();
        outcome = socks.handle_input(piece, &mut sent).map(|rest| Some(fed - rest?.len()));
        if outcome != Ok(None) {
            break;
        }
    }
    Transcript { sent, stage: socks.stage(), outcome }
}

/// How many bytes the reply had, if the tunnel opened.
fn run_version_4(input: &[u8], piece_length: usize) -> Result<Option<usize>, SocksError> {
    let mut socks = Socks4::new(Destination::of("origin.test", 443), b"user", &mut Vec::new());
    let mut fed = 0;
    for piece in input.chunks(piece_length) {
        fed += piece.len();
        if let Some(rest) = socks.handle_input(piece)? {
            return Ok(Some(fed - rest.len()));
        }
    }
    Ok(None)
}

fuzz_target!(|input: &[u8]| {
    let [login, cut, input @ ..] = input else { return };
    let has_login = login % 2 == 1;
    let whole = run(input, has_login, usize::MAX);
    assert_eq!(run(input, has_login, usize::from(*cut) + 1), whole);

    let shows_password = whole.sent.windows(PASSWORD.len()).any(|it| it == PASSWORD);
    assert_eq!(shows_password, has_login && input.starts_with(&[5, 2]));

    let whole = run_version_4(input, usize::MAX);
    assert_eq!(run_version_4(input, usize::from(*cut) + 1), whole);
    assert_eq!(whole == Ok(Some(8)), input.len() >= 8 && input.starts_with(&[0, 90]));
});
