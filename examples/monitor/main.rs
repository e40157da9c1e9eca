//! Provokes each outage that the pool can name, and shows its curves beside its diagnosis.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use lexopt::prelude::*;
use moorline_examples::{Outcome, exit_status};

use self::scene::{Scene, Stage};
use self::screen::Screen;

mod scene;
mod screen;

const USAGE: &str = "\
Usage: monitor [SCENE]...

Puts a pool under load against an embedded loopback server. Each scene is calm for one second, and
then in trouble for three. With no argument, it plays them all:
";

/// Load is applied in steps, and the pool is looked at after every few.
const STEP: Duration = Duration::from_millis(10);
const STEPS_PER_FRAME: u32 = 10;
const CALM_STEPS: u32 = 100;
const STEPS: u32 = 400;

fn main() -> ExitCode {
    exit_status(run())
}

fn run() -> Outcome {
    let (mut arguments, mut scenes) = (lexopt::Parser::from_env(), Vec::new());
    while let Some(argument) = arguments.next()? {
        match argument {
            Short('h') | Long("help") => {
                let list = Scene::ALL.map(|it| format!("\n  {:<8} {}", it.name(), it.story()));
                return Ok(writeln!(io::stdout(), "{USAGE}{}", list.concat())?);
            }
            Value(name) => scenes.push(name.parse()?),
            _ => return Err(argument.unexpected().into()),
        }
    }
    if scenes.is_empty() {
        scenes.extend(Scene::ALL);
    }
    scenes.into_iter().try_for_each(play)
}

fn play(scene: Scene) -> Outcome {
    let (mut stage, mut screen) = (Stage::new(scene)?, Screen::new(scene));
    let (start, mut earlier) = (Instant::now(), stage.client.snapshot());
    for step in 1..=STEPS {
        if step == CALM_STEPS {
            earlier = stage.client.snapshot();
            stage.start_trouble();
        }
        stage.apply_load(step);
        thread::sleep((start + STEP * step).saturating_duration_since(Instant::now()));

        if step.is_multiple_of(STEPS_PER_FRAME) {
            // This is all that a service needs: two snapshots, and what they say.
            let later = stage.client.snapshot();
            let findings = later.diagnose(&earlier);
            screen.update(later, findings)?;
        }
    }
    stage.client.shutdown(Duration::ZERO)?;
    Ok(screen.finish()?)
}
