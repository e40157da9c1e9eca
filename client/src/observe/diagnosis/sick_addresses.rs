//! The words for a route whose host has a sick address.

use moorline_pool::{AddressState, AddressStats};

/// `None` if no address is sick.
pub(super) fn explain(addresses: &[AddressStats]) -> Option<String> {
    let is_reached = |it: &&AddressStats| it.state != AddressState::Unreachable;
    // Many hosts have addresses in an IP family that this machine, or their server, does not use.
    let is_in_a_used_family = |one: &&AddressStats| {
        addresses.iter().filter(is_reached).any(|it| it.address.is_ipv4() == one.address.is_ipv4())
    };
    let (sick, well): (Vec<_>, Vec<_>) =
        addresses.iter().filter(is_in_a_used_family).partition(|it| it.state.is_sick());
    if sick.is_empty() {
        return None;
    }

    let mut symptoms = Vec::from_iter(sick.iter().take(MOST_NAMED).map(|it| symptom(it, &well)));
    if sick.len() > MOST_NAMED {
        symptoms.push(format!("{} more are sick", sick.len() - MOST_NAMED));
    }
    let (symptoms, count, all) = (symptoms.join("; "), sick.len(), sick.len() + well.len());
    Some(if well.is_empty() {
        format!(
            "every address is sick, so requests cannot be steered to a healthy one: {symptoms}. \
             Look for a cause that the servers share."
        )
    } else {
        format!(
            "requests are steered around {count} of {all} addresses: {symptoms}. A sick address is \
             probed, and used again when it recovers. Mend its server, or take it out of DNS or \
             `resolve`."
        )
    })
}

fn symptom(stats: &AddressStats, well: &[&AddressStats]) -> String {
    let AddressStats { address, state, requests, failures, failed_connects, .. } = stats;
    let figures = match (state, stats.latency, well.iter().filter_map(|it| it.latency).min()) {
        (AddressState::Unreachable, ..) => format!(" (failed connects: {failed_connects})"),
        (AddressState::Failing, ..) => format!(" ({failures} of its {requests} requests so far)"),
        (_, Some(own), Some(best)) => format!(" ({own:.1?} against {best:.1?})"),
        _ => String::new(),
    };
    format!("{address} has been {state} for {:.1?}{figures}", stats.sick_for.unwrap_or_default())
}

const MOST_NAMED: usize = 8;
