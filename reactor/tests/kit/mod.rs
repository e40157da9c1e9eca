//! What the tests on real sockets share.

use std::collections::HashMap;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::unbounded;
use moorline_reactor::{
    Connected, Context, Deadline, DialConfig, DialError, DialHandler, Dialer, Handler, Order,
    Preference, Purpose, Reactor, Sender, SocketOptions, Spawner, SystemResolver, Target,
};

/// The message of the tests' handlers, which run it.
pub(crate) type Job<S> = Box<dyn FnOnce(&mut Context<S>) + Send>;

/// Posts `job`, and turns the reactor once to run it.
#[track_caller]
pub(crate) fn run<H: Handler<Message = Job<S>>, S: 'static, R: Send + 'static>(
    reactor: &mut Reactor<H>,
    mailbox: &Sender<Job<S>>,
    job: impl FnOnce(&mut Context<S>) -> R + Send + 'static,
) -> R {
    let (reply, result) = unbounded();
    mailbox.send(Box::new(move |cx| _ = reply.send(job(cx))));
    reactor.turn(Some(PATIENCE));
    result.try_recv().expect("the turn did not run the job")
}

/// Loopback connections: the end for a reactor, and its peer.
pub(crate) fn connect<const N: usize>() -> [(Connected, TcpStream); N] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let ((dialer, orders), (deliver, sockets)) = (Dialer::new().unwrap(), unbounded());
    let config = DialConfig {
        spawner: Spawner::default(),
        resolver: Arc::new(SystemResolver),
        overrides: HashMap::new(),
        cache_time: Duration::ZERO,
        socket: SocketOptions::default(),
    };
    dialer.spawn(config, 1, Deliver(deliver)).unwrap();
    let pairs = std::array::from_fn(|_| {
        let target = Target::Tcp { host: "127.0.0.1".into(), port };
        let deadline = Deadline::new(Instant::now(), PATIENCE);
        orders
            .dial(
                (),
                Order {
                    target,
                    preference: Preference::Last(Vec::new()),
                    deadline,
                    purpose: Purpose::Connect,
                },
            )
            .wake();
        let socket = sockets.recv_timeout(PATIENCE).expect("the dial did not end").unwrap();
        let (peer, _) = listener.accept().unwrap();
        peer.set_read_timeout(Some(PATIENCE)).unwrap();
        (socket, peer)
    });
    orders.stop();
    pairs
}

struct Deliver(crossbeam_channel::Sender<Result<Connected, DialError>>);

impl DialHandler for Deliver {
    type Id = ();

    fn handle_resolved(&mut self, (): (), _: Instant) {}

    fn handle_addresses(&mut self, (): (), _: Vec<std::net::SocketAddr>) {
        unreachable!("no lookup is ordered");
    }

    fn handle_connected(&mut self, (): (), socket: Connected, _: usize) {
        _ = self.0.send(Ok(socket));
    }

    fn handle_failed(&mut self, (): (), error: DialError) {
        _ = self.0.send(Err(error));
    }

    fn handle_timer(&mut self, _: Instant) {}
}

pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
