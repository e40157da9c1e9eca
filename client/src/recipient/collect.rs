//! Gathers a whole response in memory.

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Response};

use crate::message::{Error, ResponseHead};
use crate::request::{Arrival, BufferCache, Finished, Flow, Recipient};

/// The header fields that followed a body. A collected response that had any has them among
/// its extensions.
#[derive(Clone, Debug)]
pub struct Trailers(pub HeaderMap);

pub(crate) struct Collector<F> {
    response: Response<BytesMut>,
    callback: Option<F>,
}

impl<F: FnOnce(Result<Response<Bytes>, Error>) + Send> Collector<F> {
    pub(crate) fn new(callback: F) -> Self {
        Self { response: Response::default(), callback: Some(callback) }
    }
}

impl<F: FnOnce(Result<Response<Bytes>, Error>) + Send> Recipient for Collector<F> {
    fn collects(&self) -> bool {
        true
    }

    fn head(&mut self, head: &ResponseHead<'_>, mut arrival: Arrival<'_>) -> Result<Flow, Error> {
        self.response = arrival.copy(head)?;
        let body = self.response.body_mut();
        match head.body_length() {
            Some(length) if length <= body.capacity() as u64 => {}
            Some(length) if length <= MOST_PREALLOCATED as u64 => {
                *body = arrival.buffer(length as usize)
            }
            // It will grow, which is done in place only if nothing shares it.
            Some(_) => *body = BytesMut::with_capacity(MOST_PREALLOCATED),
            None => {}
        }
        Ok(Flow::Continue)
    }

    fn data(&mut self, data: &[u8], buffers: &mut BufferCache) -> Flow {
        let body = self.response.body_mut();
        let needed = body.len() + data.len();
        if needed > body.capacity() && needed <= MOST_PREALLOCATED {
            // The first piece is often the only one.
            let mut larger =
                buffers.take(if body.is_empty() { needed } else { needed.next_power_of_two() });
            larger.extend_from_slice(body);
            *body = larger;
        }
        body.extend_from_slice(data);
        Flow::Continue
    }

    fn end(&mut self, result: Result<Finished, Error>) {
        let Some(callback) = self.callback.take() else { return };
        callback(result.map(|Finished { info, trailers }| {
            let mut response = std::mem::take(&mut self.response).map(BytesMut::freeze);
            response.extensions_mut().insert(info);
            if let Some(trailers) = trailers {
                response.extensions_mut().insert(Trailers(*trailers));
            }
            response
        }));
    }
}

/// `Content-Length` is only a claim. Past this, memory is taken as the bytes come.
pub(super) const MOST_PREALLOCATED: usize = 2 * 1024 * 1024;
