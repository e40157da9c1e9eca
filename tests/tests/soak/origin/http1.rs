//! A connection that serves one request at a time.

use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use moorline_tests::{Peer, response};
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
    loop {
        if let Break(ending) = serve_one(ledger, condition, peer)? {
            return Ok(ending);
        }
    }
}

fn serve_one(
    ledger: &Ledger,
    condition: &Mutex<Condition>,
    peer: &mut Peer,
) -> io::Result<ControlFlow<Ending>> {
    let mut request = peer.head()?;
    let (plan, redirects) = plan_of(ledger, &request);
    book_arrival(ledger, &plan, redirects, request.tls.is_some());

    let fault = plan.fault.filter(|&fault| match fault {
        Fault::CloseAtReuse => !redirects && request.earlier > 0,
        Fault::Busy => !redirects && plan.is_turned_away(ledger.entry(plan.id).arrivals[1]),
        _ => !redirects,
    });
    let condition = *condition.lock();
    let fault = fault.or(condition.fault(&plan, redirects));
    if let Some(delay) = condition.delay(&plan) {
        peer.delay(delay)?;
    }
    if fault != Some(Fault::Refuse) {
        peer.read_body(&mut request)?;
        check_upload(ledger, &plan, &request.body);
    }
    let next = match fault {
        Some(fault) => {
            ledger.edit(&plan, |entry| entry.met_its_fault = true);
            misbehave(&plan, fault, peer)?
        }
        None if redirects => {
            let location = format!("/{}", plan.id);
            Continue(peer.send(response(307, &[("Location", &location)], "moved"))?)
        }
        None => Continue(peer.send(answer(&plan).0)?),
    };
    ledger.cancel_if(&plan, Cancel::OnAnswer);
    Ok(next)
}

fn misbehave(plan: &Plan, fault: Fault, peer: &mut Peer) -> io::Result<ControlFlow<Ending>> {
    let ((wire, head), mut dice) = (answer(plan), plan.dice().fork());
    let (in_head, in_body) = (dice.usize(1..head), dice.usize(head..wire.len()));
    let anywhere = [0, in_head, in_body][dice.usize(..3)];
    let any_ending = Ending::any(&mut dice);
    let closing_head = |status, framing: &str| {
        format!("HTTP/1.1 {status} \r\nx-id: {}\r\nConnection: close\r\n{framing}\r\n", plan.id)
    };
    let unframed = || [closing_head(200, "").into_bytes(), plan.answer()].concat();

    let (last_words, ending) = match fault {
        Fault::Reset => (Vec::new(), Ending::Reset),
        Fault::CloseAtReuse => (Vec::new(), any_ending),
        Fault::CloseAfterAnswer => (wire, if dice.bool() { Ending::Close } else { Ending::Cut }),
        Fault::ResetAfterAnswer => (wire, Ending::Reset),
        Fault::CutHead => (wire[..in_head].to_vec(), any_ending),
        Fault::CutBody => (wire[..in_body].to_vec(), any_ending),
        Fault::Unframed => (unframed(), Ending::Close),
        Fault::CutUnframed => {
            let mut wire = unframed();
            wire.pop();
            (wire, if plan.site.has_tls() { Ending::Cut } else { Ending::Reset })
        }
        Fault::Refuse => {
            let body = plan.answer();
            let head = closing_head(413, &format!("Content-Length: {}\r\n", body.len()));
            ([head.into_bytes(), body].concat(), Ending::Close)
        }
        Fault::Busy => return peer.send(busy(plan)).map(Continue),
        Fault::Stall => {
            peer.send(&wire[..anywhere])?;
            return peer.wait_for_close().map(|()| Break(Ending::Cut));
        }
        Fault::Delay => {
            peer.send(&wire[..anywhere])?;
            peer.delay(DRAIN_TIMEOUT.mul_f64(3.0 * dice.f64()))?;
            return peer.send(&wire[anywhere..]).map(Continue);
        }
        Fault::Drip => {
            for piece in wire.chunks(wire.len().div_ceil(dice.usize(2..20))) {
                peer.delay(Duration::from_micros(200))?;
                peer.send(piece)?;
            }
            return Ok(Continue(()));
        }
        // After these two the server goes on serving, so it is up to the client to close.
        Fault::Garbage => return peer.send("HTTP/1.1 two hundred\r\n\r\n").map(Continue),
        Fault::StrayAnswer => return peer.send(wire.repeat(2)).map(Continue),
        Fault::RefuseStream | Fault::LeaveOut | Fault::GoAway | Fault::LowerLimit => {
            unreachable!("{fault:?}")
        }
    };
    peer.send(last_words)?;
    Ok(Break(ending))
}

/// The response as it goes on the wire, and where its body begins.
fn answer(plan: &Plan) -> (Vec<u8>, usize) {
    let (body, mut dice) = (plan.answer(), plan.dice());
    let interim = if dice.u8(..50) == 0 { "HTTP/1.1 103 Early Hints\r\n\r\n" } else { "" };
    let is_chunked = dice.u8(..4) == 0;
    let framing = match is_chunked {
        true => "Transfer-Encoding: chunked".to_owned(),
        false => format!("Content-Length: {}", body.len()),
    };
    let head = format!("{interim}HTTP/1.1 200 OK\r\nx-id: {}\r\n{framing}\r\n\r\n", plan.id);
    let (head_length, mut wire) = (head.len(), head.into_bytes());
    if is_chunked {
        for chunk in body.chunks(body.len().div_ceil(dice.usize(1..4))).chain([&[][..]]) {
            wire.extend_from_slice(format!("{:x}\r\n", chunk.len()).as_bytes());
            wire.extend_from_slice(chunk);
            wire.extend_from_slice(b"\r\n");
        }
    } else {
        wire.extend_from_slice(&body);
    }
    (wire, head_length)
}
