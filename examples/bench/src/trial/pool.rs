//! Times the pure pool: the work that the client does while it holds the pool's lock.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use moorline_pool::{
    Action, Demand, Entry, Home, IdleTerms, LeaseId, Leased, Limits, Opened, Pool, ReuseOrder,
    Types,
};

use super::{Length, Trial};
use crate::figures::{Figures, Metric};
use crate::workload::PoolShape;

pub(super) fn run(trial: &Trial, shape: PoolShape) -> Result<Figures> {
    let size = trial.size;
    match shape {
        PoolShape::Warm => {
            let mut driver = Driver::new(size);
            driver.open(0, size)?;
            time(trial, || driver.lease_and_release(0))
        }
        PoolShape::Routes | PoolShape::MostlyQuietRoutes => {
            let mut driver = Driver::new(1);
            (0..size).try_for_each(|route| driver.open(route, 1))?;
            let busy = if shape == PoolShape::Routes { size } else { size.min(10) };
            let mut random = fastrand::Rng::with_seed(0);
            time(trial, || driver.lease_and_release(random.usize(..busy)))
        }
        PoolShape::Waiters => {
            let mut driver = Driver::new(1);
            let Some(mut lease) = driver.lease(0) else { bail!("an empty pool granted nothing") };
            for _ in 0..size {
                driver.lease(0);
            }
            // One joins the back of the queue, and the one at the front is served.
            time(trial, || {
                let (None, Some(next)) = (driver.lease(0), driver.release(lease)) else {
                    bail!("the queue was not served in order");
                };
                lease = next;
                Ok(())
            })
        }
    }
}

fn time(trial: &Trial, mut step: impl FnMut() -> Result<()>) -> Result<Figures> {
    let mut run = |length: Length| -> Result<f64> {
        let (start, mut steps) = (Instant::now(), 0);
        loop {
            (0..STEPS_PER_CLOCK_READING).try_for_each(|_| step())?;
            steps += STEPS_PER_CLOCK_READING;
            let elapsed = start.elapsed();
            if length.is_reached(steps, elapsed) {
                return Ok(elapsed.as_nanos() as f64 / steps as f64);
            }
        }
    };
    run(Length::Time(trial.warm_up))?;
    Ok(Figures::from([(Metric::Lease, run(trial.length)?)]))
}

/// Drives the pool with dials that succeed at once, and a clock that moves a nanosecond a lease.
struct Driver {
    pool: Pool<Numbered>,
    actions: Vec<Action<Numbered>>,
    now: Instant,
}

impl Driver {
    fn new(max_per_route: usize) -> Self {
        let limits = Limits { max_total: usize::MAX, max_per_route, max_pending: usize::MAX };
        let pool = Pool::new(limits, ReuseOrder::NewestFirst);
        Self { pool, actions: Vec::new(), now: Instant::now() }
    }

    fn open(&mut self, route: usize, count: usize) -> Result<()> {
        let leases: Option<Vec<_>> = (0..count).map(|_| self.lease(route)).collect();
        let Some(leases) = leases else { bail!("a route with room granted nothing") };
        for lease in leases {
            self.release(lease);
        }
        Ok(())
    }

    fn lease_and_release(&mut self, route: usize) -> Result<()> {
        let Some(lease) = self.lease(route) else { bail!("an idle connection was not granted") };
        self.release(lease);
        Ok(())
    }

    /// Asks as the client does by default, from a reactor.
    fn lease(&mut self, route: usize) -> Option<LeaseId> {
        self.now += Duration::from_nanos(1);
        let demand = Demand {
            tag: None,
            near: Some(0),
            entry: Entry::New,
            avoid: None,
            earns_budget: false,
            exclusive: false,
            lease_timeout: Duration::from_secs(30),
            deadline: Some(self.now + Duration::from_secs(300)),
        };
        match self.pool.lease(&route, demand, (), self.now, &mut self.actions) {
            Leased::Granted(grant, ()) => Some(grant.lease),
            Leased::Queued(_) | Leased::Refused(..) => self.settle(),
        }
    }

    /// Returns the next lease if the connection went straight to a waiter.
    fn release(&mut self, lease: LeaseId) -> Option<LeaseId> {
        let terms = IdleTerms { life: IDLE_LIFE, nearly_spent: false };
        self.pool.release(lease, terms, self.now, &mut self.actions);
        self.settle()
    }

    fn settle(&mut self) -> Option<LeaseId> {
        let mut granted = None;
        while let Some(action) = self.actions.pop() {
            match action {
                Action::Grant(grant, ()) => granted = Some(grant.lease),
                Action::Dial(id, _, _) => {
                    let home = Home { owner: 0, handle: () };
                    let opened =
                        Opened { home, capacity: 1, width: 1, ttl: TTL, idle_life: IDLE_LIFE };
                    self.pool.handle_dialed(id, opened, self.now, &mut self.actions);
                }
                _ => {}
            }
        }
        granted
    }
}

#[derive(Debug)]
struct Numbered;

impl Types for Numbered {
    type Route = usize;
    type Tag = ();
    type Waiter = ();
    type Handle = ();
    type Error = Infallible;
}

const STEPS_PER_CLOCK_READING: u64 = 1000;
const IDLE_LIFE: Duration = Duration::from_secs(20);
const TTL: Duration = Duration::from_secs(300);
