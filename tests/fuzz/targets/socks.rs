//! Any answer of a SOCKS5 proxy is read without a panic, and the same whole as in pieces. The
//! password is sent only to a proxy that asks for it.

#![no_main]

#[path = "../../../client/src/open/tunnel/socks.rs"]
mod socks;

/// Where `socks` looks for its error.
mod message {
    pub(crate) use moorline::SocksError;
}

use libfuzzer_sys::fuzz_target;
use moorline::SocksError;

use crate::socks::{Destination, Socks, Stage};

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
    let mut socks = Socks::new(Destination::of("origin.test", 443), login, &mut sent);
    for piece in input.chunks(piece_length) {
        fed += piece.len();
        outcome = socks.handle_input(piece, &mut sent).map(|rest| Some(fed - rest?.len()));
        if outcome != Ok(None) {
            break;
        }
    }
    Transcript { sent, stage: socks.stage(), outcome }
}

fuzz_target!(|input: &[u8]| {
    let [login, cut, input @ ..] = input else { return };
    let has_login = login % 2 == 1;
    let whole = run(input, has_login, usize::MAX);
    assert_eq!(run(input, has_login, usize::from(*cut) + 1), whole);

    let shows_password = whole.sent.windows(PASSWORD.len()).any(|it| it == PASSWORD);
    assert_eq!(shows_password, has_login && input.starts_with(&[5, 2]));
});
