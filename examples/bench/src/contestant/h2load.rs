//! nghttp2's load generator, which runs as a process of its own and so takes no turns.
//!
//! Its CPU time is that of a long run less that of a short one, which leaves out its start-up and
//! its handshake. It reports only the class of each status and the total length of the bodies, so
//! those are what is checked.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::figures::{Figures, Metric};
use crate::machine;
use crate::payload::{ACCEPT, Post, USER_AGENT};
use crate::trial::{Job, Length};

pub(crate) fn is_installed() -> bool {
    Command::new("h2load").arg("--version").output().is_ok()
}

pub(crate) fn closed(job: &Job) -> Result<Figures> {
    let least = 2 * job.trial.size as u64;
    let requests = match job.trial.length {
        Length::Requests(count) => count,
        Length::Time(time) => least.max((warm_rate(job, least)? * time.as_secs_f64()) as u64),
    };
    let short = run(job, least)?;
    let long = run(job, least + requests)?;
    let cpu = long.cpu.saturating_sub(short.cpu);
    Ok(Figures::from([
        (Metric::Requests, requests as f64),
        (Metric::Cpu, cpu.as_secs_f64() * 1e6 / requests as f64),
        (Metric::Throughput, long.rate),
    ]))
}

pub(crate) fn once(job: &Job) -> Result<Figures> {
    Ok(Figures::from([(Metric::Throughput, run(job, 1)?.rate)]))
}

/// Requests a second, in the first of ever longer runs to last half of the warm-up.
fn warm_rate(job: &Job, mut requests: u64) -> Result<f64> {
    loop {
        let rate = run(job, requests)?.rate;
        if requests as f64 / rate >= job.trial.warm_up.as_secs_f64() / 2.0 {
            return Ok(rate);
        }
        requests *= 4;
    }
}

struct Run {
    cpu: Duration,
    /// Requests a second, by h2load's own clock.
    rate: f64,
}

fn run(job: &Job, requests: u64) -> Result<Run> {
    let mut command = Command::new("h2load");
    command.arg(format!("--requests={requests}"));
    command.arg(format!("--max-concurrent-streams={}", job.trial.size));
    command.arg("--connection-inactivity-timeout=60s");
    let mut fields = vec![("user-agent", USER_AGENT), ("accept", ACCEPT)];
    let mut upload = NamedTempFile::new()?;
    if let Some(post) = job.post() {
        upload.write_all(post.body)?;
        command.arg("--data").arg(upload.path());
        fields.extend(Post::FIELDS);
    }
    command.args(fields.iter().map(|(name, value)| format!("--header={name}: {value}")));

    let before = machine::children_cpu();
    let output = command.arg(job.uri.to_string()).output().context("cannot run h2load")?;
    let cpu = machine::children_cpu() - before;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "h2load ended with {}: {complaint}", output.status);
    let length = job.expected.length().context("the body's length is unknown")?;
    let rate = checked_rate(&String::from_utf8_lossy(&output.stdout), requests, length as u64)?;
    Ok(Run { cpu, rate })
}

/// The rate in h2load's summary, if that shows every request to have been answered in full.
fn checked_rate(summary: &str, requests: u64, body_length: u64) -> Result<f64> {
    let number_before = |label: &str| {
        let before = summary.split_once(label).map(|(before, _)| before);
        let number = before.and_then(|text| text.rsplit([' ', '(']).next()?.parse::<f64>().ok());
        number.with_context(|| format!("h2load printed no number before {label:?}:\n{summary}"))
    };
    for (label, expected) in
        [(" succeeded", requests), (" 2xx", requests), (") data", requests * body_length)]
    {
        let found = number_before(label)?;
        ensure!(found == expected as f64, "h2load did not count {expected}{label}:\n{summary}");
    }
    number_before(" req/s")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_passes_only_if_every_answer_came_in_full() {
        let summary = "finished in 2.00ms, 5000.00 req/s, 1.00MB/s\n\
            requests: 10 total, 10 started, 10 done, 10 succeeded, 0 failed, 0 errored\n\
            status codes: 10 2xx, 0 3xx, 0 4xx, 0 5xx\n\
            traffic: 2KB (2048) total, 200B (200) headers (space savings 9%), 1KB (1280) data\n";
        assert_eq!(checked_rate(summary, 10, 128).unwrap(), 5000.0);
        for (right, wrong) in [("10 succ", "9 succ"), ("10 2xx", "9 2xx"), ("1280", "1279")] {
            assert!(checked_rate(&summary.replace(right, wrong), 10, 128).is_err(), "{wrong}");
        }
        assert!(checked_rate("", 10, 128).is_err());
    }
}
