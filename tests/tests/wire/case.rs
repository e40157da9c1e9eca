//! The cases, as the head of `cases.toml` describes them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use http::Method;
use moorline_tests::{ms, ok};
use serde::Deserialize;

pub(crate) fn load() -> Vec<Case> {
    let file: File = toml::from_str(include_str!("cases.toml"))
        .unwrap_or_else(|error| panic!("cases.toml: {error}"));
    file.case.into_iter().map(Case::new).collect()
}

pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) why: String,
    pub(crate) connections: Option<RangeInclusive<usize>>,
    pub(crate) steps: Vec<Step>,
}

impl Case {
    fn new(given: GivenCase) -> Self {
        Self {
            name: given.name,
            why: given.why,
            connections: given.connections.map(Count::range),
            steps: given
                .requests
                .into_iter()
                .zip(1..)
                .map(|(step, number)| Step::new(step, number))
                .collect(),
        }
    }
}

/// One request: what the client sends, what the server does about it, and what must come of that.
pub(crate) struct Step {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) body: usize,
    pub(crate) pause: Duration,
    pub(crate) timeout: Duration,
    pub(crate) serve: Vec<Action>,
    pub(crate) reused: Option<Vec<Action>>,
    pub(crate) expect: Vec<Outcome>,
    pub(crate) within: Duration,
    pub(crate) seen: RangeInclusive<usize>,
    pub(crate) fresh: bool,
    pub(crate) request_line: String,
    pub(crate) headers: BTreeMap<String, String>,
}

impl Step {
    fn new(given: GivenStep, number: usize) -> Self {
        let method = given.method.map_or(Method::GET, |method| method.parse().expect("a method"));
        let path = given.path.unwrap_or_else(|| format!("/{number}"));
        let reply = format!("reply {number}");
        let timeout = ms(given.timeout_ms.unwrap_or(2000));
        let script = |mut actions: Vec<Action>| {
            if !given.early {
                actions.insert(0, Action::Drain);
            } else if !actions.contains(&Action::Drain) {
                actions.push(Action::Stall);
            }
            actions
        };
        Self {
            body: given.body,
            pause: ms(given.pause_ms.unwrap_or(50)),
            timeout,
            serve: script(given.serve.unwrap_or_else(|| vec![Action::Send(ok(&reply).http1())])),
            reused: given.reused.map(script),
            expect: given.expect.unwrap_or_else(|| vec![Outcome::response(200, reply.as_bytes())]),
            within: given.within_ms.map_or(timeout + ms(1000), ms),
            seen: given
                .seen
                .map_or(if method.is_idempotent() { 1..=2 } else { 1..=1 }, Count::range),
            fresh: given.fresh,
            request_line: format!("{method} {} HTTP/1.1", given.target.as_ref().unwrap_or(&path)),
            headers: given.headers,
            method,
            path,
        }
    }
}

#[derive(Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub(crate) enum Action {
    Send(Vec<u8>),
    Bytewise(Vec<u8>),
    Repeat { count: usize, gap: Duration, bytes: Vec<u8> },
    Sleep(Duration),
    Close,
    Reset,
    HalfClose,
    Stall,
    Drain,
    Idle,
}

impl TryFrom<String> for Action {
    type Error = Unreadable;

    fn try_from(action: String) -> Result<Self, Unreadable> {
        Ok(match first_word(&action) {
            ("send", text) if !text.is_empty() => Self::Send(expand(text)?),
            ("bytewise", text) if !text.is_empty() => Self::Bytewise(expand(text)?),
            ("repeat", rest) => {
                let (count, rest) = first_word(rest);
                let (gap, text) = first_word(rest);
                Self::Repeat { count: count.parse()?, gap: ms(gap.parse()?), bytes: expand(text)? }
            }
            ("sleep", time) => Self::Sleep(ms(time.parse()?)),
            ("close", "") => Self::Close,
            ("reset", "") => Self::Reset,
            ("half-close", "") => Self::HalfClose,
            ("stall", "") => Self::Stall,
            ("drain", "") => Self::Drain,
            ("idle", "") => Self::Idle,
            _ => return Err("unknown action".into()),
        })
    }
}

/// How a request ended. A body is kept as its length and checksum, which fit in a message.
#[derive(Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub(crate) enum Outcome {
    Response { status: u16, length: usize, crc32: u32 },
    Error,
    Timeout,
}

impl Outcome {
    pub(crate) fn response(status: u16, body: &[u8]) -> Self {
        Self::Response { status, length: body.len(), crc32: crc32fast::hash(body) }
    }
}

impl TryFrom<String> for Outcome {
    type Error = Unreadable;

    fn try_from(outcome: String) -> Result<Self, Unreadable> {
        Ok(match first_word(&outcome) {
            ("err", "") => Self::Error,
            ("timeout", "") => Self::Timeout,
            (status, body) => Self::response(status.parse()?, &expand(body)?),
        })
    }
}

/// Writes out each `{{N*text}}`, and encodes the result as Latin-1.
fn expand(mut template: &str) -> Result<Vec<u8>, Unreadable> {
    let mut text = String::new();
    while let Some((before, rest)) = template.split_once("{{") {
        let (inside, after) = rest.split_once("}}").ok_or("{{ without }}")?;
        let (count, unit) = inside.split_once('*').ok_or("{{ without a count")?;
        text.push_str(before);
        text.extend(
            (0..count.parse()?).map(|index: u32| unit.replace("$i", &format!("{index:06}"))),
        );
        template = after;
    }
    Ok(text.chars().chain(template.chars()).map(u8::try_from).collect::<Result<_, _>>()?)
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

type Unreadable = Box<dyn std::error::Error>;

#[derive(Deserialize)]
struct File {
    case: Vec<GivenCase>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenCase {
    name: String,
    why: String,
    connections: Option<Count>,
    requests: Vec<GivenStep>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GivenStep {
    method: Option<String>,
    path: Option<String>,
    body: usize,
    pause_ms: Option<u64>,
    timeout_ms: Option<u64>,
    serve: Option<Vec<Action>>,
    reused: Option<Vec<Action>>,
    early: bool,
    expect: Option<Vec<Outcome>>,
    within_ms: Option<u64>,
    seen: Option<Count>,
    fresh: bool,
    target: Option<String>,
    headers: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Count {
    Exactly(usize),
    Between(usize, usize),
}

impl Count {
    fn range(self) -> RangeInclusive<usize> {
        match self {
            Self::Exactly(count) => count..=count,
            Self::Between(min, max) => min..=max,
        }
    }
}
