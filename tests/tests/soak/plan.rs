//! What is done to each request. It follows from the seed and the id alone, so the callers, the
//! servers and the audit agree on it without a word.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use moorline::Hedge;
use moorline_tests::Protocol;

use crate::PROTOCOL;

/// This many consecutive ids are sent together, by one thread and in one way.
pub(crate) const BATCH: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) id: usize,
    pub(crate) way: Way,
    pub(crate) site: Site,
    /// A request with a source is a POST, and one without is a GET.
    pub(crate) source: Option<Source>,
    pub(crate) is_redirected: bool,
    pub(crate) fault: Option<Fault>,
    pub(crate) cancel: Option<Cancel>,
    pub(crate) limit: Option<Limit>,
    /// How many retries it may have. A POST asks for them too.
    pub(crate) retries: u8,
    /// A POST and a request on a lease ask for one too.
    pub(crate) hedge: Option<Hedge>,
    /// It is turned away with a 401, and not with a 503.
    pub(crate) is_challenged: bool,
    pub(crate) mischief: Option<Mischief>,
    upload_size: usize,
    answer_size: usize,
    dice: u64,
}

impl Plan {
    pub(crate) fn new(seed: u64, weather: Weather, id: usize) -> Self {
        let mut batch = Rng::with_seed(mix(!seed, id / BATCH));
        let mut random = Rng::with_seed(mix(seed, id));
        let way = pick(&mut batch, &Way::ALL);
        let site = pick(if way == Way::Lease { &mut batch } else { &mut random }, &Site::WEIGHTED);

        let source = match random.u8(..100) {
            0..70 => None,
            70..71 => Some(Source::Reader),
            // A channel is fed by blocking calls, which a callback may not make.
            _ if way == Way::Chain => Some(Source::Bytes),
            71..72 => Some(Source::BrokenChannel),
            72..80 => Some(Source::Channel),
            _ => Some(Source::Bytes),
        };
        // In HTTP/2 only these sites lose whole connections.
        let per_mille = if *PROTOCOL == Protocol::Http2 && site.restarts() { 80 } else { 21 };
        let fault = rarely(&mut random, per_mille, Fault::all()).filter(|fault| fault.suits(site));
        let per_mille = if weather == Weather::Hooks { 150 } else { 30 };
        let fault = fault.or(rarely(&mut random, per_mille, &[Fault::Busy]));
        let may_retry = fault == Some(Fault::Busy) || random.u8(..10) == 0;
        let retries = if may_retry { random.u8(1..=3) } else { 0 };
        let cancel = match fault {
            Some(Fault::Delay) if random.bool() => Some(Cancel::OnArrival),
            Some(Fault::Stall | Fault::Busy) => rarely(&mut random, 400, &Cancel::ALL),
            _ => rarely(&mut random, 40, &Cancel::ALL),
        };
        // From well under a round trip to well over one, in any build.
        let time = Duration::from_micros(random.u64(16..32) << random.u32(..12));
        let per_mille = if matches!(fault, Some(Fault::Stall | Fault::Busy)) { 400 } else { 30 };
        let limit = rarely(&mut random, per_mille, &[Limit::Whole(time), Limit::Lease(time)]);

        let can_follow = way != Way::Lease && matches!(source, None | Some(Source::Bytes));
        let is_redirected = can_follow && random.u8(..100) == 0;
        let upload_size = match source {
            Some(Source::Channel | Source::BrokenChannel) => size(&mut random).min(MEDIUM),
            _ => size(&mut random),
        };
        let answer_size = match fault {
            // Stray bytes can be told from the next answer only if they come with this one.
            Some(Fault::StrayAnswer) => 0,
            _ => size(&mut random),
        };
        // In a crowd most hedges are adaptive, and earn the budget for those that are sure to be late.
        let hedge = match random.u8(..if fault.is_some() { 2 } else { 100 }) {
            _ if weather == Weather::Races => Some(Hedge::after(Duration::ZERO)),
            0 => Some(Hedge::after(Duration::from_micros(random.u64(..1000)))),
            2..50 => Some(Hedge::adaptive()),
            _ => None,
        };
        let dice = random.u64(..);
        let has_hooks = weather == Weather::Hooks;
        let is_challenged = has_hooks && fault == Some(Fault::Busy) && random.u8(..4) > 0;
        let mischief = match is_redirected {
            true => rarely(&mut random, 200, &[Mischief::FailRedirect]),
            false => rarely(&mut random, 15, &Mischief::ANYWHERE),
        };
        Self {
            id,
            way,
            site,
            source,
            is_redirected,
            fault,
            cancel,
            limit,
            retries,
            hedge,
            is_challenged,
            mischief: mischief.filter(|_| has_hooks),
            upload_size,
            answer_size,
            dice,
        }
    }

    /// Whether only a read timeout can end it. Any other stall is left to its cancel or deadline,
    /// so that the soak hangs if one is lost.
    pub(crate) fn needs_read_timeout(&self) -> bool {
        self.fault == Some(Fault::Stall)
            && !matches!(self.cancel, Some(Cancel::AtOnce | Cancel::Soon | Cancel::OnArrival))
            && !matches!(self.limit, Some(Limit::Whole(_)))
    }

    /// Whether it can move to another connection once its body has been begun.
    pub(crate) fn can_move(&self) -> bool {
        self.way != Way::Lease && matches!(self.source, None | Some(Source::Bytes))
    }

    /// Whether [`Fault::Busy`] meets it when it has come this many times.
    pub(crate) fn is_turned_away(&self, arrivals: u8) -> bool {
        arrivals <= self.dice().u8(1..=3)
    }

    /// The body of the request, if it is a POST.
    pub(crate) fn upload(&self) -> Vec<u8> {
        self.body('>', self.upload_size)
    }

    /// The body of the response.
    pub(crate) fn answer(&self) -> Vec<u8> {
        self.body('<', self.answer_size)
    }

    /// For the small choices that only one party needs to know.
    pub(crate) fn dice(&self) -> Rng {
        Rng::with_seed(self.dice)
    }

    fn body(&self, direction: char, size: usize) -> Vec<u8> {
        static NOISE: LazyLock<[u8; 4099]> = LazyLock::new(|| {
            let mut noise = [0; 4099];
            Rng::with_seed(0).fill(&mut noise);
            noise
        });
        let mut body = format!("{direction}{}{direction}", self.id).into_bytes();
        let (end, start) = (body.len() + size, self.id % 1024);
        while body.len() < end {
            let noise = &NOISE[start..];
            body.extend_from_slice(&noise[..noise.len().min(end - body.len())]);
        }
        body
    }
}

/// What a whole soak is like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weather {
    /// Some requests always queue, and the budget is small.
    Crowd,
    /// Every request asks for a copy at once, and there is mostly room and budget for it.
    Races,
    /// A crowd whose client has every kind of hook, and whose servers often want new credentials.
    Hooks,
}

/// What a hook does wrong for one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mischief {
    FailBeforeAttempt,
    PanicBeforeAttempt,
    PanicOnHead,
    FailRedirect,
}

impl Mischief {
    /// Those that need no redirect.
    pub(crate) const ANYWHERE: [Self; 3] =
        [Self::FailBeforeAttempt, Self::PanicBeforeAttempt, Self::PanicOnHead];
}

/// How the caller takes the response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Way {
    Wait,
    Future,
    Callback,
    /// Each callback sends the next request, from the reactor.
    Chain,
    Streaming,
    Consumer,
    Lease,
}

impl Way {
    pub(crate) const ALL: [Self; 7] = {
        use Way::*;
        [Wait, Future, Callback, Chain, Streaming, Consumer, Lease]
    };
}

/// One of the servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Site {
    Http,
    Https,
    RestartingHttp,
    RestartingHttps,
}

impl Site {
    pub(crate) const ALL: [Self; 4] =
        [Self::Http, Self::Https, Self::RestartingHttp, Self::RestartingHttps];
    const WEIGHTED: [Self; 8] = {
        use Site::*;
        [Http, Http, Http, Http, Https, Https, RestartingHttp, RestartingHttps]
    };

    pub(crate) fn has_tls(self) -> bool {
        matches!(self, Self::Https | Self::RestartingHttps)
    }

    /// The name of its host, if that has several addresses.
    pub(crate) fn name(self) -> Option<&'static str> {
        match self {
            Self::Https => Some("localhost"),
            Self::RestartingHttp => Some("replicas.test"),
            Self::Http | Self::RestartingHttps => None,
        }
    }

    pub(crate) fn restarts(self) -> bool {
        matches!(self, Self::RestartingHttp | Self::RestartingHttps)
    }
}

/// Where the body of a POST comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Bytes,
    Reader,
    Channel,
    /// It is aborted half way.
    BrokenChannel,
}

impl Source {
    pub(crate) const SOUND: [Self; 3] = [Self::Bytes, Self::Reader, Self::Channel];
}

/// What the server does in place of a prompt answer on a connection that it keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    Reset,
    /// It closes without an answer, unless this is the connection's first request.
    CloseAtReuse,
    CloseAfterAnswer,
    ResetAfterAnswer,
    CutHead,
    CutBody,
    /// It answers with no length, and closes in good order.
    Unframed,
    /// It answers with no length, and breaks off.
    CutUnframed,
    /// It falls silent, before or within the answer.
    Stall,
    /// It pauses before or within the answer, for about as long as the client drains.
    Delay,
    Drip,
    /// It answers 413 without reading the body.
    Refuse,
    /// It sends the answer with status 503 or 401, the first few times.
    Busy,
    Garbage,
    /// A second answer follows the first.
    StrayAnswer,
    /// It resets the stream with `REFUSED_STREAM`, the first time.
    RefuseStream,
    /// It sends a GOAWAY that leaves this request out, the first time.
    LeaveOut,
    /// It answers after a GOAWAY, which may come in two steps.
    GoAway,
    /// It answers, and for a while allows few streams or none.
    LowerLimit,
}

impl Fault {
    /// Those that the protocol has.
    pub(crate) fn all() -> &'static [Self] {
        use Fault::*;
        static ALL: LazyLock<Vec<Fault>> = LazyLock::new(|| {
            let closes = [CloseAtReuse, CloseAfterAnswer, ResetAfterAnswer];
            let cuts = [Reset, CutHead, CutBody, Unframed, CutUnframed];
            let others = [Stall, Delay, Drip, Refuse, Busy, Garbage];
            let own: &[_] = match *PROTOCOL {
                Protocol::Http1 => &[StrayAnswer],
                Protocol::Http2 => &[RefuseStream, LeaveOut, GoAway, LowerLimit],
            };
            [&closes[..], &cuts, &others, own].concat()
        });
        &ALL
    }

    /// Whether the server never sends a whole answer.
    pub(crate) fn is_fatal(self) -> bool {
        use Fault::*;
        matches!(self, Reset | CutHead | CutBody | CutUnframed | Stall | Garbage)
    }

    fn suits(self, site: Site) -> bool {
        use Fault::*;
        match (*PROTOCOL, self) {
            // A restart ends connections with a FIN, which no client can tell from the end of a body
            // that has no length.
            (Protocol::Http1, Unframed | CutUnframed) => !site.restarts(),
            // These take their neighbours along. At the other sites, no loss has that excuse.
            (Protocol::Http2, CloseAtReuse | CloseAfterAnswer | ResetAfterAnswer | CutHead) => {
                site.restarts()
            }
            _ => true,
        }
    }
}

/// When a request is cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cancel {
    AtOnce,
    /// By another thread, within a few milliseconds.
    Soon,
    /// When the server has read the head.
    OnArrival,
    /// When the server has written the answer.
    OnAnswer,
    /// Without the handle: by dropping the future or the body, or by `Flow::Cancel`.
    Implicitly,
    /// With `cancel_if_unsent`: at once, or by another thread within a few milliseconds.
    IfUnsent,
}

impl Cancel {
    const ALL: [Self; 6] = [
        Self::AtOnce,
        Self::Soon,
        Self::OnArrival,
        Self::OnAnswer,
        Self::Implicitly,
        Self::IfUnsent,
    ];
}

/// A timeout that is short enough to run out.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    Whole(Duration),
    Lease(Duration),
}

/// Mostly small. A large body overfills the buffer of a streamed one, so that it has to pause.
fn size(random: &mut Rng) -> usize {
    match random.u16(..2000) {
        0 => random.usize(600_000..1_200_000),
        1..40 => random.usize(..MEDIUM),
        _ => random.usize(..400),
    }
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn rarely<T: Copy>(random: &mut Rng, per_mille: u16, choices: &[T]) -> Option<T> {
    (random.u16(..1000) < per_mille).then(|| pick(random, choices))
}

/// Neighbouring seeds and ids must give unrelated plans.
fn mix(seed: u64, index: usize) -> u64 {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ index as u64).u64(..)
}

/// It fits the buffer of an upload channel, so feeding one never waits for a connection.
const MEDIUM: usize = 48 * 1024;
