//! A request body that is polled in the caller's own task.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::channel::End;
use super::{Upload, into_bytes};
use crate::message::BoxError;
use crate::sync::{Process, pipe};

impl Upload {
    /// A body from any [`http_body::Body`], which is polled wherever you run the [`Pump`]. So the
    /// source may need your runtime, as one over a tokio file or timer does, and need not be
    /// `Send`.
    ///
    /// Its trailers are sent unless its size hint is exact, which makes it a body of that length.
    ///
    /// ```no_run
    /// # async fn demo<B>(client: moorline::Client, body: B) -> Result<(), moorline::Error>
    /// # where B: http_body::Body<Error = std::io::Error> {
    /// let (pump, upload) = moorline::Upload::pump(body);
    /// let pending = client.put("http://127.0.0.1:8080/").body(upload).send();
    /// pump.await;
    /// let response = pending.await?;
    /// # Ok(()) }
    /// ```
    pub fn pump<B>(body: B) -> (Pump<B>, Self)
    where
        B: http_body::Body<Error: Into<BoxError>>,
    {
        if body.is_end_stream() {
            return (Pump(None), Self::default());
        }
        let (pipe, upload) = Self::piped(body.size_hint().exact());
        (Pump(Some(Transfer { body: Box::pin(body), pipe, process: Process::default() })), upload)
    }
}

/// The future that feeds an [`Upload::pump`]. It stays at most about 768 KiB ahead of the
/// socket, and is ready once the body or the request has ended. The request's result tells how.
///
/// Send the request before you await this. Spawn it, or join it with your other work, if the request
/// is sent only once it is polled, or if you must read a streamed response during the upload.
///
/// Dropping it before the body's end fails the request.
#[must_use = "the body is sent only while this is polled"]
pub struct Pump<B>(Option<Transfer<B>>);

impl<B: http_body::Body<Error: Into<BoxError>>> Future for Pump<B> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(transfer) = &mut self.0 {
            ready!(transfer.poll(cx));
            self.0 = None;
        }
        Poll::Ready(())
    }
}

impl<B> fmt::Debug for Pump<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pump").finish_non_exhaustive()
    }
}

struct Transfer<B> {
    body: Pin<Box<B>>,
    pipe: pipe::Writer<End>,
    process: Process,
}

impl<B: http_body::Body<Error: Into<BoxError>>> Transfer<B> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.process.has_forked() {
            return Poll::Ready(());
        }
        for _ in 0..FRAMES_PER_POLL {
            if ready!(self.pipe.poll_room(cx.waker())).is_err() {
                return Poll::Ready(());
            }
            let end = match self.body.as_mut().poll_frame(cx) {
                // The request may end while the body has nothing.
                Poll::Pending => return self.pipe.poll_closed(cx.waker()),
                Poll::Ready(None) => Ok(None),
                Poll::Ready(Some(Err(error))) => Err(error.into()),
                Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                    Ok(data) => {
                        self.pipe.push(into_bytes(data));
                        continue;
                    }
                    Err(frame) if frame.is_trailers() => Ok(frame.into_trailers().ok()),
                    Err(_) => continue,
                },
            };
            self.pipe.end(end);
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl<B> Drop for Transfer<B> {
    fn drop(&mut self) {
        if !self.process.has_forked() {
            self.pipe.end(Err("the `Pump` was dropped before its body had ended".into()));
        }
    }
}

/// A body that is always ready must still let the executor's other tasks run.
const FRAMES_PER_POLL: usize = 64;
