//! The exchanges that wait for their share of a reactor's decoding, served at the end of each turn.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use moorline_reactor::Token;

use super::connection::open;
use super::{Context, Worker};
use crate::exchange::{DecodeQueue, Exchange, Interest};

/// A connection, and the number of an exchange on it.
type Member = (Token, u64);

/// An exchange that ends stays in its queue, and is skipped when it is first.
#[derive(Default)]
pub(super) struct DecodeQueues {
    light: VecDeque<Member>,
    heavy: VecDeque<Member>,
    window: VecDeque<Member>,
    /// After a step that held the reactor up, the heavy queue rests, and the others catch up.
    rest_ends: Option<Instant>,
    /// How often the heavy queue has been served since a window was last handed out.
    heavy_turns: u32,
}

impl DecodeQueues {
    pub(super) fn join(&mut self, queue: DecodeQueue, token: Token, number: u64) {
        self.of(queue).push_back((token, number));
    }

    pub(super) fn are_empty(&self) -> bool {
        self.light.is_empty() && self.heavy.is_empty() && self.window.is_empty()
    }

    fn of(&mut self, queue: DecodeQueue) -> &mut VecDeque<Member> {
        match queue {
            DecodeQueue::Light => &mut self.light,
            DecodeQueue::Heavy => &mut self.heavy,
            DecodeQueue::Window => &mut self.window,
        }
    }
}

impl Worker {
    pub(super) fn serve_decode_queues(&mut self, cx: &mut Context) {
        self.serve(cx, DecodeQueue::Light);
        if self.decode_queues.rest_ends.is_none_or(|end| end <= Instant::now()) {
            self.serve(cx, DecodeQueue::Heavy);
            self.decode_queues.heavy_turns = self.decode_queues.heavy_turns.saturating_add(1);
            let step = self.scratch.exchange.budget.longest_step();
            self.decode_queues.rest_ends =
                (step > LONG_STEP).then(|| Instant::now() + (step / 2).min(LONGEST_REST));
        }
    }

    /// Call this last in a turn, when no more windows can be freed. Returns whether the next turn
    /// has a queue to serve.
    pub(super) fn prepare_decode_queues(&mut self, cx: &mut Context) -> bool {
        self.hand_out_windows(cx);
        let DecodeQueues { light, heavy, rest_ends, .. } = &self.decode_queues;
        if let Some(&(first, _)) = heavy.front() {
            // Any timer brings a turn. It is set again in each, as its socket may have closed.
            cx.schedule.timer_by(first, *rest_ends);
        }
        !light.is_empty() || (!heavy.is_empty() && rest_ends.is_none())
    }

    fn serve(&mut self, cx: &mut Context, queue: DecodeQueue) {
        self.scratch.exchange.budget.renew(Some(queue));
        while !self.scratch.exchange.budget.is_spent()
            && let Some(member @ (token, number)) = self.decode_queues.of(queue).pop_front()
        {
            if let Some(exchange) = waiting_in(queue, cx, member) {
                exchange.set_queue(None);
                self.guarded(cx, token, |worker, cx| {
                    worker.call_wire(cx, token, |wire, io| wire.drive_exchange(number, io))
                });
            }
        }
    }

    fn hand_out_windows(&mut self, cx: &mut Context) {
        let (queues, windows) = (&mut self.decode_queues, &self.scratch.exchange.windows);
        while let Some(&member) = queues.window.front() {
            if let Some(exchange) = waiting_in(DecodeQueue::Window, cx, member) {
                // While those that have a window keep the reactor busy, more only cost memory.
                let is_busy = !queues.heavy.is_empty() && queues.heavy_turns < TURNS_PER_WINDOW;
                if (is_busy && windows.are_crowded()) || !exchange.reserve_window(windows) {
                    return;
                }
                queues.heavy.push_back(member);
                queues.heavy_turns = 0;
            }
            queues.window.pop_front();
        }
    }
}

fn waiting_in(
    queue: DecodeQueue,
    cx: &mut Context,
    (token, number): Member,
) -> Option<&mut Exchange> {
    let exchange = open(cx, token)?.wire.exchange(number)?;
    (exchange.interest() == Interest::Queued(queue)).then_some(exchange)
}

/// Only a large window that is filled in one step takes this long.
const LONG_STEP: Duration = Duration::from_millis(4);
/// A step also looks long if the thread was not running.
const LONGEST_REST: Duration = Duration::from_millis(20);
/// So endless bodies delay each newcomer by about a tenth of a second, and not for ever.
const TURNS_PER_WINDOW: u32 = 64;
