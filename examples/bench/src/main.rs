//! Measures moorline against the sync model, other clients and a bare mio loop.
//!
//! This process only conducts. It starts the servers, then plays each [`workload`] in rounds. In
//! a round every [`contestant`] runs one [`trial`] in a fresh process, so CPU time, memory and
//! threads are that contestant's alone, and none inherits another's heap or connections. The order
//! rotates from round to round, and the [`report`] compares contestants within a round, so that a
//! machine whose speed drifts favours nobody.

mod contestant;
mod figures;
mod heap;
mod machine;
mod options;
mod payload;
mod report;
mod rounds;
mod server;
mod syscalls;
mod trial;
mod wire;
mod work;
mod workload;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::machine::Placement;
use crate::options::{Cli, Options, Role};
use crate::report::Report;
use crate::rounds::Conductor;
use crate::server::Servers;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let result = match cli.role {
        None => benchmark(&cli.options),
        Some(Role::Serve { directory, relay_to }) => server::serve(&directory, relay_to),
        Some(Role::Trial { json }) => trial::main(&json),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn benchmark(options: &Options) -> Result<()> {
    if options.list {
        println!("{}", report::table::catalogue());
        return Ok(());
    }

    let programme = options.programme()?;
    let open_files = machine::raise_open_file_limit()?;
    let placement = Placement::choose(options.pins())?;
    placement.enter_server_core()?;
    let servers = Servers::start(options, &programme, open_files)?;
    placement.enter_client_cores()?;

    let mut report = Report::new(options, &placement);
    println!("{}\n", report.setup);
    let conductor = Conductor::new(options, &servers, open_files, &programme)?;
    for event in &programme {
        let name = event.workload.name;
        if let Some(reason) = conductor.obstacle(event) {
            conductor.skip(event)?;
            conductor.print(format_args!("{name}: skipped, {reason}\n"));
            continue;
        }
        match conductor.play(event) {
            Ok(results) => {
                conductor.print(report::table::results(&results));
                report.workloads.push(results);
            }
            Err(error) => {
                conductor.print(format_args!("{name}: FAILED, {error:#}\n"));
                report.failures.push(format!("{name}: {error:#}"));
            }
        }
    }
    drop(conductor);

    report.judge();
    if let Some(matrix) = report::table::matrix(&report) {
        println!("{matrix}");
    }
    if options.baseline.is_some() {
        println!("{}", report::table::comparisons(&report));
    }
    println!("{}", report::table::targets(&report));
    report.save(&options.output)?;
    println!("JSON and charts are in {}", options.output.display());
    ensure!(report.failures.is_empty(), "{}", report.failures.join("\n"));
    Ok(())
}
