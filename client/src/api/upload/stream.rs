//! A request body from a `Stream`, by way of `http_body`.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_core::TryStream;
use http_body::{Frame, SizeHint};

use super::Upload;
use crate::message::BoxError;

impl Upload {
    /// As [`from_body`](Self::from_body), for a `Stream` that neither blocks nor needs a runtime's
    /// context. It is sent in chunks unless its `length` is given.
    pub fn from_stream<S>(stream: S, length: Option<u64>) -> Self
    where
        S: TryStream<Ok: Into<Bytes>, Error: Into<BoxError>> + Send + 'static,
    {
        Self::from_body(Pieces { stream: Box::pin(stream), length })
    }

    /// As [`pump`](Self::pump), for any `Stream`, such as one over a tokio file. The future behaves
    /// as a [`Pump`](crate::Pump) does. The body is sent in chunks unless its `length` is given.
    ///
    /// ```no_run
    /// # async fn demo<S>(client: moorline::Client, stream: S) -> Result<(), moorline::Error>
    /// # where S: futures_core::Stream<Item = std::io::Result<Vec<u8>>> {
    /// let (pump, upload) = moorline::Upload::pump_stream(stream, None);
    /// let pending = client.put("http://127.0.0.1:8080/").body(upload).send();
    /// pump.await;
    /// let response = pending.await?;
    /// # Ok(()) }
    /// ```
    pub fn pump_stream<S>(stream: S, length: Option<u64>) -> (impl Future<Output = ()>, Self)
    where
        S: TryStream<Ok: Into<Bytes>, Error: Into<BoxError>>,
    {
        Self::pump(Pieces { stream: Box::pin(stream), length })
    }
}

struct Pieces<S> {
    stream: Pin<Box<S>>,
    /// Of the whole stream. An upload asks for it only before the first piece.
    length: Option<u64>,
}

impl<S: TryStream<Ok: Into<Bytes>>> http_body::Body for Pieces<S> {
    type Data = Bytes;
    type Error = S::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, S::Error>>> {
        self.stream.as_mut().try_poll_next(cx).map_ok(|piece| Frame::data(piece.into()))
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
