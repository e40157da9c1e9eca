//! The exchanges that wait for their share of a reactor's decoding, served at the end of each turn.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use moorline_reactor::Token;

use super::budget::{Budget, Line};
use super::incoming::Incoming;
use super::worker::{Context, Worker};

/// A token stays in its line when its exchange ends, and is skipped when it is first.
#[derive(Default)]
pub(super) struct Lines {
    light: VecDeque<Token>,
    heavy: VecDeque<Token>,
    window: VecDeque<Token>,
    /// After a step that held the reactor up, the heavy line rests, and the others catch up.
    rest_ends: Option<Instant>,
    /// How often the heavy line has been served since a window was last handed out.
    heavy_turns: u32,
}

impl Lines {
    pub(super) fn join(&mut self, line: Line, token: Token) {
        self.of(line).push_back(token);
    }

    #[inline]
    pub(super) fn are_empty(&self) -> bool {
        self.light.is_empty() && self.heavy.is_empty() && self.window.is_empty()
    }

    fn of(&mut self, line: Line) -> &mut VecDeque<Token> {
        match line {
            Line::Light => &mut self.light,
            Line::Heavy => &mut self.heavy,
            Line::Window => &mut self.window,
        }
    }
}

impl Worker {
    pub(super) fn serve_lines(&mut self, cx: &mut Context) {
        self.serve(cx, Line::Light);
        if self.lines.rest_ends.is_none_or(|end| end <= Instant::now()) {
            self.serve(cx, Line::Heavy);
            self.lines.heavy_turns = self.lines.heavy_turns.saturating_add(1);
            let step = self.tools.budget.longest_step();
            self.lines.rest_ends =
                (step > LONG_STEP).then(|| Instant::now() + (step / 2).min(LONGEST_REST));
        }
    }

    /// Call this last in a turn, when no more windows can be freed. Returns whether the next turn
    /// has a line to serve.
    pub(super) fn prepare_lines(&mut self, cx: &mut Context) -> bool {
        self.hand_out_windows(cx);
        let Lines { light, heavy, rest_ends, .. } = &self.lines;
        if let Some(&first) = heavy.front() {
            // Any timer brings a turn. It is set again in each, as its socket may have closed.
            cx.schedule.timer_by(first, *rest_ends);
        }
        !light.is_empty() || (!heavy.is_empty() && rest_ends.is_none())
    }

    fn serve(&mut self, cx: &mut Context, line: Line) {
        self.tools.budget = Budget::new(Some(line));
        while !self.tools.budget.is_spent()
            && let Some(token) = self.lines.of(line).pop_front()
        {
            if let Some(incoming) = waiting_in(line, cx, token) {
                incoming.leave_line();
                self.guarded(cx, token, |worker, cx| worker.drive(cx, token));
            }
        }
    }

    fn hand_out_windows(&mut self, cx: &mut Context) {
        let (lines, windows) = (&mut self.lines, &self.tools.windows);
        while let Some(&token) = lines.window.front() {
            if let Some(incoming) = waiting_in(Line::Window, cx, token) {
                // While those that have a window keep the reactor busy, more only cost memory.
                let is_busy = !lines.heavy.is_empty() && lines.heavy_turns < TURNS_PER_WINDOW;
                if (is_busy && windows.are_crowded()) || !incoming.reserve_window(windows) {
                    return;
                }
                lines.heavy.push_back(token);
                lines.heavy_turns = 0;
            }
            lines.window.pop_front();
        }
    }
}

fn waiting_in(line: Line, cx: &mut Context, token: Token) -> Option<&mut Incoming> {
    let (_, connection) = cx.sockets.get_mut(token)?;
    connection.incoming().filter(|incoming| incoming.line() == Some(line))
}

/// Only a large window that is filled in one step takes this long.
const LONG_STEP: Duration = Duration::from_millis(4);
/// A step also looks long if the thread was not running.
const LONGEST_REST: Duration = Duration::from_millis(20);
/// So endless bodies delay each newcomer by about a tenth of a second, and not for ever.
const TURNS_PER_WINDOW: u32 = 64;
