//! Asks a SOCKS5 proxy for a tunnel (RFC 1928), with a login if it wants one (RFC 1929).
//!
//! ```text
//! greeting: the methods that we have  ->  the proxy's choice
//! user and password, if chosen        ->  its verdict
//! request: the destination            ->  its reply, and then the origin's bytes
//! ```

use std::net::IpAddr;

use super::destination::Destination;
use crate::message::SocksError;

pub(super) struct Socks5 {
    stage: Stage,
    login: Option<Vec<u8>>,
    request: Vec<u8>,
    /// What has come of the present answer. The longest has 262 bytes.
    answer: Vec<u8>,
}

/// Which message awaits its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Greeting,
    Login,
    Request,
}

impl Socks5 {
    /// Writes the greeting to `out`. `login` is a user and a password, of at most 255 bytes each.
    pub(super) fn new(
        destination: Destination<'_>,
        login: Option<[&[u8]; 2]>,
        out: &mut Vec<u8>,
    ) -> Self {
        let methods: &[u8] = if login.is_some() { &[NO_LOGIN, PASSWORD] } else { &[NO_LOGIN] };
        out.push(VERSION);
        out.extend(counted(methods));
        let login = login.map(|[user, password]| {
            [vec![LOGIN_VERSION], counted(user), counted(password)].concat()
        });
        Self { stage: Stage::Greeting, login, request: request(destination), answer: Vec::new() }
    }

    pub(super) fn stage(&self) -> Stage {
        self.stage
    }

    /// Writes any next message to `out`. Once the tunnel is open, returns the part of `input` that
    /// has come through it.
    pub(super) fn handle_input<'a>(
        &mut self,
        mut input: &'a [u8],
        out: &mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, SocksError> {
        // Byte by byte, so that a failure is seen at once: a proxy may close without the remainder.
        while let [byte, rest @ ..] = input {
            input = rest;
            self.answer.push(*byte);
            let next = match self.stage {
                Stage::Greeting => read_choice(&self.answer, self.login.is_some())?,
                Stage::Login => read_verdict(&self.answer)?,
                Stage::Request if is_whole_reply(&self.answer)? => return Ok(Some(input)),
                Stage::Request => None,
            };
            if let Some(stage) = next {
                self.enter(stage, out);
            }
        }
        Ok(None)
    }

    fn enter(&mut self, stage: Stage, out: &mut Vec<u8>) {
        self.stage = stage;
        self.answer.clear();
        match self.login.take() {
            Some(login) if stage == Stage::Login => out.extend(login),
            _ => out.append(&mut self.request),
        }
    }
}

fn request(destination: Destination<'_>) -> Vec<u8> {
    let (kind, host, port) = match destination {
        Destination::Name(name, port) => (NAME, counted(name.as_bytes()), port),
        Destination::Address(address) => match address.ip() {
            IpAddr::V4(ip) => (IPV4, ip.octets().to_vec(), address.port()),
            IpAddr::V6(ip) => (IPV6, ip.octets().to_vec(), address.port()),
        },
    };
    [&[VERSION, CONNECT, RESERVED, kind], &host[..], &port.to_be_bytes()].concat()
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    let length = u8::try_from(bytes.len()).expect("hosts and logins are checked when they are set");
    [&[length], bytes].concat()
}

fn read_choice(answer: &[u8], has_login: bool) -> Result<Option<Stage>, SocksError> {
    match answer {
        [VERSION] => Ok(None),
        [VERSION, NO_LOGIN] => Ok(Some(Stage::Request)),
        [VERSION, PASSWORD] if has_login => Ok(Some(Stage::Login)),
        [VERSION, PASSWORD | NO_METHOD] if !has_login => Err(SocksError::LoginRequired),
        [VERSION, _] => Err(SocksError::LoginNotSupported),
        _ => Err(SocksError::NotSocks),
    }
}

/// The first byte is not checked, as proxies disagree on whether it is the login's version or 5.
fn read_verdict(answer: &[u8]) -> Result<Option<Stage>, SocksError> {
    match answer {
        [_] => Ok(None),
        [_, SUCCESS] => Ok(Some(Stage::Request)),
        _ => Err(SocksError::LoginRefused),
    }
}

/// A reply ends with the proxy's own address, which is of no use here but for its length.
fn is_whole_reply(answer: &[u8]) -> Result<bool, SocksError> {
    let host_length = match *answer {
        [VERSION] | [VERSION, SUCCESS] | [VERSION, SUCCESS, _] | [VERSION, SUCCESS, _, NAME] => {
            return Ok(false);
        }
        [VERSION, SUCCESS, _, IPV4, ..] => 4,
        [VERSION, SUCCESS, _, IPV6, ..] => 16,
        [VERSION, SUCCESS, _, NAME, length, ..] => 1 + usize::from(length),
        [VERSION, code] => return Err(refusal(code)),
        _ => return Err(SocksError::NotSocks),
    };
    Ok(answer.len() == BEFORE_HOST + host_length + size_of::<u16>())
}

fn refusal(code: u8) -> SocksError {
    match code {
        1 => SocksError::GeneralFailure,
        2 => SocksError::NotAllowed,
        3 => SocksError::NetworkUnreachable,
        4 => SocksError::HostUnreachable,
        5 => SocksError::ConnectionRefused,
        6 => SocksError::TtlExpired,
        7 => SocksError::CommandNotSupported,
        8 => SocksError::AddressTypeNotSupported,
        _ => SocksError::Other(code),
    }
}

const VERSION: u8 = 5;
const LOGIN_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const RESERVED: u8 = 0;
const SUCCESS: u8 = 0;
/// The version, the code, the reserved byte and the kind of address.
const BEFORE_HOST: usize = 4;

// Methods.
const NO_LOGIN: u8 = 0;
const PASSWORD: u8 = 2;
const NO_METHOD: u8 = 0xff;

// Kinds of address.
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[cfg(test)]
mod tests {
    use super::*;

    /// What was sent, and what came through the tunnel if it opened.
    type Transcript = (Vec<u8>, Result<Option<Vec<u8>>, SocksError>);

    fn run(login: Option<[&[u8]; 2]>, pieces: &[&[u8]]) -> Transcript {
        let mut sent = Vec::new();
        let mut socks = Socks5::new(Destination::of("a.test", 443), login, &mut sent);
        for (index, piece) in pieces.iter().enumerate() {
            match socks.handle_input(piece, &mut sent) {
                Ok(None) => {}
                Ok(Some(rest)) => {
                    return (sent, Ok(Some([rest, &pieces[index + 1..].concat()].concat())));
                }
                Err(error) => return (sent, Err(error)),
            }
        }
        (sent, Ok(None))
    }

    /// Runs `input` whole, and checks that no cut changes the outcome.
    fn at_every_cut(login: Option<[&[u8]; 2]>, input: &[u8]) -> Transcript {
        let whole = run(login, &[input]);
        assert_eq!(run(login, &Vec::from_iter(input.chunks(1))), whole);
        for cut in 0..input.len() {
            assert_eq!(run(login, &[&input[..cut], &input[cut..]]), whole, "cut at {cut}");
        }
        whole
    }

    const LOGIN: Option<[&[u8]; 2]> = Some([b"me", b"secret"]);
    const REQUEST: &[u8] = b"\x05\x01\x00\x03\x06a.test\x01\xbb";

    #[test]
    fn a_login_is_sent_only_if_the_proxy_chooses_it() {
        let sent = |login, input| at_every_cut(login, input).0;
        assert_eq!(sent(None, b"\x05\x00"), [b"\x05\x01\x00", REQUEST].concat());
        assert_eq!(sent(LOGIN, b"\x05\x00"), [b"\x05\x02\x00\x02", REQUEST].concat());
        let with_login = b"\x05\x02\x00\x02\x01\x02me\x06secret";
        assert_eq!(sent(LOGIN, b"\x05\x02"), with_login);
        assert_eq!(sent(LOGIN, b"\x05\x02\x01\x00"), [with_login, REQUEST].concat());
        assert_eq!(sent(LOGIN, b"\x05\x02\x05\x00"), [with_login, REQUEST].concat());
    }

    #[test]
    fn an_address_is_never_sent_as_a_name() {
        let encoded = |host| request(Destination::of(host, 80));
        assert_eq!(encoded("192.0.2.1"), [5, 1, 0, 1, 192, 0, 2, 1, 0, 80]);
        assert_eq!(encoded("::1"), [&[5, 1, 0, 4][..], &[0; 15], &[1, 0, 80]].concat());
    }

    #[test]
    fn the_tunnel_begins_just_after_a_reply_with_any_kind_of_address() {
        for (start, length) in [(&[1][..], 4), (&[4], 16), (&[3, 0], 0), (&[3, 255], 255)] {
            let reply = [&[5, 0, 5, 0, 0], start, &vec![5; length], &[0, 80]].concat();
            assert_eq!(at_every_cut(None, &reply[..reply.len() - 1]).1, Ok(None));
            for behind in [&b""[..], b"origin"] {
                let input = [&reply, behind].concat();
                assert_eq!(at_every_cut(None, &input).1, Ok(Some(behind.to_vec())));
            }
        }
    }

    #[test]
    fn a_failure_is_seen_at_its_first_byte() {
        for (login, input, expected) in [
            (None, &b"H"[..], SocksError::NotSocks),
            (None, b"\x00", SocksError::NotSocks),
            (None, b"\x05\xff", SocksError::LoginRequired),
            (None, b"\x05\x02", SocksError::LoginRequired),
            (None, b"\x05\x01", SocksError::LoginNotSupported),
            (LOGIN, b"\x05\xff", SocksError::LoginNotSupported),
            (LOGIN, b"\x05\x02\x01\x01", SocksError::LoginRefused),
            (None, b"\x05\x00\x04", SocksError::NotSocks),
            (None, b"\x05\x00\x05\x00\x00\x02", SocksError::NotSocks),
            (None, b"\x05\x00\x05\x05", SocksError::ConnectionRefused),
        ] {
            assert_eq!(at_every_cut(login, input).1, Err(expected), "{input:?}");
            assert_eq!(at_every_cut(login, &input[..input.len() - 1]).1, Ok(None), "{input:?}");
        }
    }
}
