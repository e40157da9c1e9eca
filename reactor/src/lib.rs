//! The threads and sockets under moorline. Nothing here knows of HTTP or of the pool.
//!
//! - A [`Reactor`] is one `Poll`, a slab of [`Transport`]s, timers and a mailbox. What happens on a
//!   socket is up to its [`Handler`], and an IO thread is a loop around [`Reactor::turn`].
//! - The [`Dialer`] is the connecting reactor. It looks names up on helper threads, connects
//!   without blocking, and deals the sockets out to the IO reactors in turn.
//!
//! Linux is the tested platform. The code keeps to what kqueue also offers, and relies on one thing
//! that mio does not promise but both do: after a short read, new data raises a new event.

// `send_queue` has the one exception.
#![deny(unsafe_code)]

mod dial;
mod io_reactor;
mod lender;
mod poller;
mod schedule;
mod send_queue;
mod sleep;
mod sockets;
mod threads;
mod timers;
mod transport;
mod wakeup;

pub use dial::{
    Connected, Deadline, DialConfig, DialError, DialHandler, DialSender, Dialer, Findings, Order,
    Outcome, Preference, Purpose, Resolver, SocketOptions, SystemResolver, Target,
};
pub use io_reactor::{Context, Handler, IoReactor, Reactor};
pub use lender::Lender;
pub use poller::Sender;
pub use schedule::Schedule;
pub use sleep::sleep_on;
pub use sockets::{Sockets, Token};
pub use threads::{Spawner, ThreadRole};
pub use timers::Timers;
pub use transport::{Input, ReadBuffer, Transport};

/// What `wakeup` is built on. The model check compiles that same file against loom's instead.
mod sync {
    pub(crate) use std::sync::atomic::{AtomicBool, fence};
}
