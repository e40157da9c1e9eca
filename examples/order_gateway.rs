//! An order gateway whose cancels never queue behind its orders.
//!
//! The venue takes 20 ms over an order, and a burst fills the pool many times over. One cancel is sent
//! like the orders, and waits its turn. The other goes in a lane, which has a queue of its own and keeps
//! two connections in reserve.

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use moorline::{Client, ResponseExt};
use moorline_examples::{Outcome, Server, exit_status};

const ORDERS: usize = 200;

fn main() -> ExitCode {
    exit_status(run())
}

fn run() -> Outcome {
    let venue = Server::start(|exchange| {
        if exchange.target.starts_with("/v2/orders") {
            thread::sleep(Duration::from_millis(20));
        }
        exchange.ok("accepted")
    })?;
    let client = Client::builder()
        .base_url(venue.url("/v2/"))
        .default_header("authorization", "Bearer example")
        .max_total(10)
        .timeout(Duration::from_secs(5))
        .lane("cancel", |lane| lane.min_idle("/", 2).timeout(Duration::from_secs(1)))
        .build()?;
    let cancels = client.lane("cancel");
    cancels.warm_up("/", 2).wait()?;

    let orders = Vec::from_iter((0..ORDERS).map(|id| client.post(format!("orders/{id}")).send()));
    println!("a cancel in its lane took {:.1?}", cancel(&cancels, 7)?);
    for route in client.snapshot().routes {
        println!(
            "  {}: {} leased, {} waiting",
            route.name, route.stats.leased, route.stats.pending
        );
    }
    println!("a cancel among the orders took {:.1?}", cancel(&client, 8)?);

    for order in orders {
        order.wait()?.error_for_status()?;
    }
    Ok(client.shutdown(Duration::from_secs(1))?)
}

fn cancel(client: &Client, order: usize) -> Outcome<Duration> {
    let start = Instant::now();
    client.post(format!("cancels/{order}")).send().wait()?.error_for_status()?;
    Ok(start.elapsed())
}
