//! Round-robin DNS for the peers. They dial the first address that answers, so with a fixed order
//! they would use one address, and a sick one would get all their requests or none.

use std::convert::Infallible;
use std::future::{self, Ready};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::vec;

use hyper_util::client::legacy::connect::dns::Name;
use reqwest::dns::{Addrs, Resolve, Resolving};
use tower::Service;

#[derive(Clone)]
pub(super) struct Rotation {
    addresses: &'static [SocketAddr],
    lookups: Arc<AtomicUsize>,
}

impl Rotation {
    /// `None` if there are no addresses to take turns.
    pub(super) fn of(addresses: &'static [SocketAddr]) -> Option<Self> {
        (!addresses.is_empty()).then(|| Self { addresses, lookups: Arc::default() })
    }

    fn look_up(&self) -> vec::IntoIter<SocketAddr> {
        let mut addresses = self.addresses.to_vec();
        addresses.rotate_left(self.lookups.fetch_add(1, Relaxed) % self.addresses.len());
        addresses.into_iter()
    }
}

impl Service<Name> for Rotation {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        future::ready(Ok(self.look_up()))
    }
}

impl Resolve for Rotation {
    fn resolve(&self, _: reqwest::dns::Name) -> Resolving {
        Box::pin(future::ready(Ok(Box::new(self.look_up()) as Addrs)))
    }
}
