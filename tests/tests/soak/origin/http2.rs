//! A connection that serves many streams at once, each by a script that follows from its plan.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use moorline_tests::{Inflow, MIB, Multiplexer, Part, Peer, Request, in_pieces, ms, response};
use parking_lot::Mutex;

use super::{Condition, Ending, book_arrival, busy, check_upload, plan_of};
use crate::DRAIN_TIMEOUT;
use crate::ledger::Ledger;
use crate::plan::{Cancel, Fault, Plan};

pub(super) fn serve(
    ledger: &Ledger,
    condition: &Mutex<Condition>,
    peer: &mut Peer,
) -> io::Result<Ending> {
    let mut dice = Rng::with_seed(ledger.seed() ^ peer.index() as u64);
    let streams = Multiplexer::new(USUAL_LIMIT, [0, MIB as u32][dice.usize(..2)]);
    let mut connection =
        Connection { ledger, condition, streams, served: 0, last_taken: 0, later: None };
    let mut tasks = Vec::new();
    loop {
        while let Some((stream, request)) = connection.streams.next_request() {
            tasks.extend(connection.accept(stream, &request, tasks.len()));
        }
        let now = Instant::now();
        connection.follow_up(now);
        let ending = tasks.iter_mut().find_map(|task| connection.advance(task, now));

        let mut output = connection.streams.take_output();
        if let Some((_, lost_bytes)) = ending {
            output.truncate(output.len().saturating_sub(lost_bytes));
        }
        peer.send(output)?;
        for Task { stream, plan, .. } in tasks.extract_if(.., |task| task.script.is_empty()) {
            connection.streams.release(stream);
            ledger.cancel_if(&plan, Cancel::OnAnswer);
        }
        if let Some((ending, _)) = ending {
            return Ok(ending);
        }
        let due = tasks.iter().filter_map(|task| task.wakes);
        let due = due.chain(connection.later.map(|(due, _)| due)).min();
        let wait = due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        peer.feed(&mut connection.streams, wait)?;
    }
}

struct Connection<'a> {
    ledger: &'a Ledger,
    condition: &'a Mutex<Condition>,
    streams: Multiplexer,
    served: usize,
    last_taken: u32,
    later: Option<(Instant, FollowUp)>,
}

#[derive(Clone, Copy)]
enum FollowUp {
    RestoreLimit,
    /// The second GOAWAY, which names the last stream.
    GoAway,
}

struct Task {
    stream: u32,
    plan: Plan,
    script: VecDeque<Step>,
    upload: Vec<u8>,
    wakes: Option<Instant>,
}

enum Step {
    ReadUpload,
    MeetFault,
    Send(Vec<Part>),
    Pause(Duration),
    AwaitReset,
    /// It ends the connection, without this many of the last bytes.
    End(Ending, usize),
}

impl Connection<'_> {
    /// Returns `None` for a request that it disowns, which so does not count as having arrived.
    fn accept(&mut self, stream: u32, request: &Request, neighbours: usize) -> Option<Task> {
        let (ledger, (plan, redirects)) = (self.ledger, plan_of(self.ledger, request));
        let fault = plan.fault.filter(|&fault| match fault {
            Fault::CloseAtReuse => !redirects && self.served > 0,
            Fault::RefuseStream | Fault::LeaveOut => !ledger.entry(plan.id).met_its_fault,
            Fault::Busy => !redirects && plan.is_turned_away(ledger.entry(plan.id).arrivals[1] + 1),
            _ => !redirects,
        });
        match fault {
            Some(Fault::RefuseStream | Fault::LeaveOut) => {
                ledger.edit(&plan, |entry| entry.met_its_fault = true);
                match fault {
                    Some(Fault::LeaveOut) => self.streams.go_away(self.last_taken, NO_ERROR),
                    _ => self.streams.send(stream, [Part::Reset(REFUSED_STREAM)]),
                }
                self.streams.release(stream);
                return None;
            }
            Some(Fault::GoAway) if plan.dice().bool() => self.streams.go_away(stream, NO_ERROR),
            Some(Fault::GoAway) => {
                self.streams.go_away(i32::MAX as u32, NO_ERROR);
                self.later = Some((Instant::now() + ms(1), FollowUp::GoAway));
            }
            Some(Fault::LowerLimit) => {
                self.streams.set_limit(plan.dice().u32(..4));
                self.later = Some((Instant::now() + ms(20), FollowUp::RestoreLimit));
            }
            _ => {}
        }
        (self.served, self.last_taken) = (self.served + 1, stream);
        let has_tls = request.head.contains(":scheme: https\r\n");
        ledger.edit(&plan, |entry| entry.had_neighbours |= neighbours > 0);
        book_arrival(ledger, &plan, redirects, has_tls);

        let condition = *self.condition.lock();
        let fault = fault.or(condition.fault(&plan, redirects));
        let mut script = VecDeque::from_iter(condition.delay(&plan).map(Step::Pause));
        script.extend((fault != Some(Fault::Refuse)).then_some(Step::ReadUpload));
        match fault {
            Some(fault) => {
                script.extend([Step::MeetFault].into_iter().chain(misbehave(&plan, fault)))
            }
            None if redirects => {
                let redirect = response(307, &[("Location", &format!("/{}", plan.id))], "moved");
                script.push_back(Step::Send(redirect.http2(false)));
            }
            None => script.push_back(Step::Send(answer(&plan))),
        }
        Some(Task { stream, plan, script, upload: Vec::new(), wakes: None })
    }

    fn follow_up(&mut self, now: Instant) {
        match self.later.take_if(|(due, _)| *due <= now) {
            Some((_, FollowUp::RestoreLimit)) => self.streams.set_limit(USUAL_LIMIT),
            Some((_, FollowUp::GoAway)) => self.streams.go_away(self.last_taken, NO_ERROR),
            None => {}
        }
    }

    /// Takes the steps that need no wait. Returns how the connection is to end, if one says so.
    fn advance(&mut self, task: &mut Task, now: Instant) -> Option<(Ending, usize)> {
        if self.streams.is_reset(task.stream) {
            task.script.clear();
        }
        loop {
            match task.script.front_mut()? {
                Step::ReadUpload => {
                    task.upload.extend(self.streams.take_body(task.stream, usize::MAX));
                    if self.streams.inflow(task.stream) != Inflow::Whole {
                        return None;
                    }
                    check_upload(self.ledger, &task.plan, &task.upload);
                }
                Step::MeetFault => self.ledger.edit(&task.plan, |entry| entry.met_its_fault = true),
                Step::Send(parts) => self.streams.send(task.stream, parts.drain(..)),
                Step::Pause(time) if now < *task.wakes.get_or_insert(now + *time) => return None,
                Step::Pause(_) => task.wakes = None,
                Step::AwaitReset => return None,
                Step::End(ending, lost_bytes) => return Some((*ending, *lost_bytes)),
            }
            task.script.pop_front();
        }
    }
}

fn misbehave(plan: &Plan, fault: Fault) -> Vec<Step> {
    let (mut parts, mut dice) = (answer(plan), plan.dice().fork());
    let head = parts.iter().position(|part| matches!(part, Part::Data(_))).expect("a body");
    let anywhere = dice.usize(..parts.len());
    let then_reset = |parts: &[Part], code| Step::Send([parts, &[Part::Reset(code)]].concat());
    let id = plan.id.to_string();
    let unframed = || in_pieces(200, &[("x-id", &id)], [plan.answer()]);

    match fault {
        Fault::Reset => vec![then_reset(&[], INTERNAL_ERROR)],
        Fault::CloseAtReuse => vec![Step::End(Ending::any(&mut dice), 0)],
        Fault::CloseAfterAnswer => vec![Step::Send(parts), Step::End(Ending::Close, 0)],
        Fault::ResetAfterAnswer => vec![Step::Send(parts), Step::End(Ending::Reset, 0)],
        Fault::CutHead => {
            parts.truncate(head);
            vec![Step::Send(parts), Step::End(Ending::any(&mut dice), dice.usize(1..10))]
        }
        Fault::CutBody => vec![then_reset(&parts[..dice.usize(head..parts.len())], CANCEL)],
        Fault::Unframed => vec![Step::Send(unframed().http2(false))],
        Fault::CutUnframed => vec![then_reset(&unframed().unfinished().http2(false), NO_ERROR)],
        Fault::Refuse => {
            let refusal = response(413, &[("x-id", &id)], plan.answer());
            vec![then_reset(&refusal.http2(false), NO_ERROR)]
        }
        Fault::Busy => vec![Step::Send(busy(plan).http2(false))],
        Fault::Stall => vec![Step::Send(parts[..anywhere].to_vec()), Step::AwaitReset],
        Fault::Delay => {
            let (rest, time) = (parts.split_off(anywhere), DRAIN_TIMEOUT.mul_f64(3.0 * dice.f64()));
            vec![Step::Send(parts), Step::Pause(time), Step::Send(rest)]
        }
        Fault::Drip => {
            let drop = |part| [Step::Pause(Duration::from_micros(200)), Step::Send(vec![part])];
            parts.into_iter().flat_map(drop).collect()
        }
        Fault::Garbage => {
            vec![Step::Send(vec![Part::Fields(vec![(":status".into(), "two hundred".into())])])]
        }
        Fault::GoAway | Fault::LowerLimit => vec![Step::Send(parts)],
        Fault::RefuseStream | Fault::LeaveOut | Fault::StrayAnswer => unreachable!("{fault:?}"),
    }
}

fn answer(plan: &Plan) -> Vec<Part> {
    let (body, mut dice) = (Bytes::from(plan.answer()), plan.dice());
    let (id, length) = (plan.id.to_string(), body.len().to_string());
    let fields = [("x-id", id.as_str()), ("content-length", length.as_str())];
    let pieces = body.chunks(body.len().div_ceil(dice.usize(1..4)));
    let reply = in_pieces(200, &fields[..dice.usize(1..=2)], pieces);
    match dice.u8(..50) {
        0 => reply.after(103),
        1 if plan.fault.is_none() => reply.trailers(&fields[..1]),
        _ => reply,
    }
    .http2(false)
}

/// Fewer than a route's limit, so that a busy route needs several connections.
const USUAL_LIMIT: u32 = 6;

const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;
const CANCEL: u32 = 8;
