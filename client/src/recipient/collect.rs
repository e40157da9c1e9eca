//! Gathers a whole response in memory.

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Response};

use crate::message::{Error, ResponseHead};
use crate::request::{Arrival, Finished, Flow, Recipient};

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
        let expected = head.body_length().unwrap_or(0).min(MOST_PREALLOCATED) as usize;
        let (section, is_small) = (head.bytes(), expected <= MOST_SHARED);
        let mut buffer = arrival.buffer(section.len() + if is_small { expected } else { 0 });
        buffer.extend_from_slice(section);
        let copy = buffer.split().freeze();
        let body = match head.body_length() {
            Some(_) if is_small => buffer,
            Some(length) if length == expected as u64 => arrival.buffer(expected),
            // It will grow, which is done in place only if nothing shares it.
            _ => BytesMut::with_capacity(expected),
        };
        self.response = head.to_response(&copy, body)?;
        Ok(Flow::Continue)
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        self.response.body_mut().extend_from_slice(data);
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

/// A body up to this size shares the head's allocation.
const MOST_SHARED: usize = 4 * 1024;
/// `Content-Length` is only a claim. Past this, memory is taken as the bytes come.
const MOST_PREALLOCATED: u64 = 2 * 1024 * 1024;
