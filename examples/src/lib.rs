//! What the examples share: loopback servers to talk to, a file of settings, and a way to end.

use std::error::Error;
use std::io;
use std::process::ExitCode;

mod health_server;
mod server;
mod settings;

pub use health_server::start_health_server;
pub use server::{Exchange, Server};
pub use settings::read_settings;

/// The result of an example, or of one of its steps.
pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Prints the error, if there is one, and gives the exit status: 2 for bad arguments, or else 1.
pub fn exit_status(outcome: Outcome) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.is::<lexopt::Error>() {
        eprintln!("error: {error}; try --help");
        return ExitCode::from(2);
    }
    // A reader such as `head` has seen enough, and needs no message.
    let cause = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if cause != Some(io::ErrorKind::BrokenPipe) {
        eprintln!("error: {error}");
    }
    ExitCode::FAILURE
}
