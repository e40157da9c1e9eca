//! Callbacks, consumers and futures that are not `Send`, for the thread of a [`Driver`].
//!
//! [`Driver`]: crate::Driver

use std::cell::RefCell;

use bytes::Bytes;
use http::Response;

use super::client::Client;
use super::lease::{Lease, LeaseBuilder};
use super::request::RequestBuilder;
use super::upload::Upload;
use crate::message::{Error, ResponseHead};
use crate::recipient::Consumer;
use crate::request::{Finished, Flow, Handle};
use crate::sync::ThreadBound;

/// A [`Consumer`] that need not be `Send`, for [`RequestBuilder::send_to_local`]. It gets the same
/// calls, under the same rules.
pub trait LocalConsumer: Sized + 'static {
    /// Takes the head of the final response. Clone `handle` to resume or cancel later.
    fn head(&mut self, head: &ResponseHead<'_>, handle: &Handle) -> Flow {
        let _ = (head, handle);
        Flow::Continue
    }

    /// Takes the next bytes of the body, after any decompression. `data` is never empty.
    fn data(&mut self, data: &[u8]) -> Flow;

    /// Decides whether to go on sending, as [`Consumer::half_closed`] does.
    fn half_closed(&mut self) -> bool {
        false
    }

    /// Takes the outcome: the body is whole, or the request has failed.
    fn end(self, result: Result<Finished, Error>);
}

/// Sending from the thread of the client's [`Driver`](crate::Driver). On any other thread, and with a
/// client that has no driver, these fail.
impl RequestBuilder {
    /// Sends the request now, and calls `callback`, which need not be `Send`, in one of the driver's
    /// turns. Otherwise it is [`send_then`](Self::send_then), with one allocation more.
    ///
    /// ```no_run
    /// use std::cell::Cell;
    /// use std::rc::Rc;
    ///
    /// let (client, mut driver) = moorline::Client::builder().build_driven()?;
    /// let is_done = Rc::new(Cell::new(false));
    /// let flag = is_done.clone();
    /// client.get("https://example.com/").send_then_local(move |_| flag.set(true))?;
    /// while !is_done.get() {
    ///     driver.turn(None);
    /// }
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn send_then_local(
        self,
        callback: impl FnOnce(Result<Response<Bytes>, Error>) + 'static,
    ) -> Result<Handle, Error> {
        self.client().engine().driver_here("send_then_local", "`send_then`")?;
        self.send_then(bind(callback))
    }

    /// Sends the request now, and hands the response to `consumer`, which need not be `Send`, in the
    /// driver's turns. Otherwise it is [`send_to`](Self::send_to), with one allocation more.
    pub fn send_to_local(self, consumer: impl LocalConsumer) -> Result<Handle, Error> {
        self.client().engine().driver_here("send_to_local", "`send_to`")?;
        self.send_to(BoundConsumer::new(consumer))
    }

    /// Asks for an upgrade now, and hands what the server says to `consumer`, which need not be `Send`,
    /// in the driver's turns. Otherwise it is [`send_upgrade_to`](Self::send_upgrade_to).
    pub fn send_upgrade_to_local(
        self,
        outgoing: impl Into<Upload>,
        consumer: impl LocalConsumer,
    ) -> Result<Handle, Error> {
        self.client().engine().driver_here("send_upgrade_to_local", "`send_upgrade_to`")?;
        self.send_upgrade_to(outgoing, BoundConsumer::new(consumer))
    }
}

impl LeaseBuilder {
    /// Asks the pool for the connection now, and calls `callback`, which need not be `Send`, in one of
    /// the driver's turns. Otherwise it is [`acquire_then`](Self::acquire_then). It fails unless this is
    /// the thread of the client's [`Driver`](crate::Driver).
    pub fn acquire_then_local(
        self,
        callback: impl FnOnce(Result<Lease, Error>) + 'static,
    ) -> Result<Handle, Error> {
        self.client().engine().driver_here("acquire_then_local", "`acquire_then`")?;
        self.acquire_then(bind(callback))
    }
}

impl Client {
    /// Has the client's [`Driver`](crate::Driver) poll `future`, which need not be `Send`, in its turns.
    /// It fails unless this is the driver's thread.
    ///
    /// The future runs under the rules of a callback: it must not block, and its panic ends only itself.
    /// When the client ends, the future is polled so that it sees the results of its requests, and is
    /// dropped if it then waits for anything else.
    ///
    /// ```no_run
    /// let (client, mut driver) = moorline::Client::builder().build_driven()?;
    /// let pending = client.get("https://example.com/").send();
    /// client.spawn_local(async { println!("{:?}", pending.await) })?;
    /// drop(client);
    /// while driver.turn(None) {}
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn spawn_local(&self, future: impl Future<Output = ()> + 'static) -> Result<(), Error> {
        self.engine().driver_here("spawn_local", "an executor")?.spawn(Box::pin(future));
        Ok(())
    }
}

/// Makes `callback` `Send`. Only the driver's thread completes its client's requests, so the
/// callback is always found.
fn bind<T, F: FnOnce(T) + 'static>(callback: F) -> impl FnOnce(T) + Send + use<T, F> {
    let bound = ThreadBound::new(callback);
    move |result| {
        if let Some(callback) = bound.into_inner() {
            callback(result);
        }
    }
}

struct BoundConsumer<C>(ThreadBound<RefCell<C>>);

impl<C: LocalConsumer> BoundConsumer<C> {
    fn new(consumer: C) -> Self {
        Self(ThreadBound::new(RefCell::new(consumer)))
    }
}

impl<C: LocalConsumer> Consumer for BoundConsumer<C> {
    fn head(&mut self, head: &ResponseHead<'_>, handle: &Handle) -> Flow {
        self.0.get().map_or(Flow::Cancel, |consumer| consumer.borrow_mut().head(head, handle))
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        self.0.get().map_or(Flow::Cancel, |consumer| consumer.borrow_mut().data(data))
    }

    fn half_closed(&mut self) -> bool {
        self.0.get().is_some_and(|consumer| consumer.borrow_mut().half_closed())
    }

    fn end(self, result: Result<Finished, Error>) {
        if let Some(consumer) = self.0.into_inner() {
            consumer.into_inner().end(result);
        }
    }
}
