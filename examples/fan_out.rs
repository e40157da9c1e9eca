//! Asks twenty warm backends at once, and uses whatever has come when one shared deadline passes.
//! It does so twice: as it is, and with a hedge, which sends a copy of each request that is slow.
//!
//! A late backend never costs its connection: the late response is drained in the background, so the
//! next round again waits for no handshake.

use std::collections::HashSet;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use moorline::{Client, ErrorKind, Hedge, ResponseExt};
use moorline_examples::{Outcome, Server, exit_status};

const BACKENDS: u64 = 20;
const ROUNDS: u64 = 8;
const BUDGET: Duration = Duration::from_millis(80);
/// A little more than a backend's usual time.
const HEDGE_AFTER: Duration = Duration::from_millis(30);
const PAUSE: Duration = Duration::from_millis(150);

fn main() -> ExitCode {
    exit_status(run())
}

fn run() -> Outcome {
    let mut out = io::stdout().lock();
    writeln!(out, "{BACKENDS} backends, and a deadline of {BUDGET:?}")?;
    writeln!(out, "(. answered in time, h answered by a hedge, L late)")?;
    writeln!(out, "\nWithout a hedge:")?;
    fan_out(&Client::new()?, &mut out)?;
    writeln!(out, "\nWith a hedge after {HEDGE_AFTER:?}:")?;
    fan_out(&Client::builder().hedge(Hedge::after(HEDGE_AFTER)).build()?, &mut out)
}

fn fan_out(client: &Client, out: &mut impl Write) -> Outcome {
    let backends = (0..BACKENDS).map(start_backend).collect::<io::Result<Vec<_>>>()?;

    // A service would do this before it reports ready. A copy needs a connection of its own.
    let warm_ups: Vec<_> = backends.iter().map(|it| client.warm_up(it.url("/"), 2)).collect();
    warm_ups.into_iter().try_for_each(|warm_up| warm_up.wait())?;
    let warmed = client.stats().counters.dials;

    let mut late = 0;
    for round in 1..=ROUNDS {
        let start = Instant::now();
        let ask = |it: &Server| client.get(it.url(&format!("/{round}"))).deadline(start + BUDGET);
        let requests: Vec<_> = backends.iter().map(|backend| ask(backend).send()).collect();

        let mut marks = String::new();
        for request in requests {
            marks.push(match request.wait() {
                Ok(response) if response.info().hedge_won => 'h',
                Ok(_) => '.',
                Err(error) if error.kind() == ErrorKind::Timeout => 'L',
                Err(error) => return Err(error.into()),
            });
        }
        let answers = marks.matches(['.', 'h']).count();
        late += marks.len() - answers;
        writeln!(out, "round {round}  {marks}  {answers} answers in {:.1?}", start.elapsed())?;
        thread::sleep(PAUSE);
    }

    let counters = client.stats().counters;
    let (requests, copies, dials) = (counters.requests, counters.hedges, counters.dials - warmed);
    writeln!(
        out,
        "{requests} requests, {late} late, {copies} copies, and {dials} connections opened after \
         the warm-up"
    )?;
    Ok(())
}

/// It answers within 5 to 24 ms. In every seventh round, the first request to come takes 110 ms.
fn start_backend(index: u64) -> io::Result<Server> {
    let rounds_seen = Mutex::new(HashSet::new());
    Server::start(move |exchange| {
        let round: u64 = exchange.target.trim_start_matches('/').parse().unwrap_or(0);
        let is_first = rounds_seen.lock().expect("no holder panics").insert(round);
        let is_late = is_first && (index + 3 * round).is_multiple_of(7);
        thread::sleep(Duration::from_millis(if is_late { 110 } else { 5 + index }));
        exchange.ok("a partial result\n")
    })
}
