//! The calls that send a request.

use super::Connection;
use crate::frame::MAX_PAYLOAD;
use crate::hpack::FIELD_OVERHEAD;
use crate::request::{for_each_head_field, sendable};
use crate::response::Response;
use crate::stream::{Stream, Upload};
use crate::window::{ReceiveWindow, SendWindow};
use crate::{BodyLength, OpenError, RequestField, RequestHead, Retire, Scratch, StreamId};

impl Connection {
    /// Opens a stream, and queues the request's head.
    ///
    /// `fields` is called several times, and must yield the same each time. The fields that HTTP/2
    /// forbids are left out. `token` is the caller's own, and is part of the stream's id.
    pub fn open_stream<'f, I: IntoIterator<Item = RequestField<'f>>>(
        &mut self,
        head: &RequestHead<'_>,
        fields: impl Fn() -> I,
        token: usize,
        scratch: &mut Scratch,
    ) -> Result<StreamId, OpenError> {
        if !self.takes_streams() {
            return Err(OpenError::Retired);
        }
        if self.streams.len() >= self.server.stream_limit as usize {
            return Err(OpenError::AtLimit);
        }
        // Some servers answer a head over their limit by closing the connection.
        if let Some(limit) = self.server.head_limit.map(|limit| limit as usize) {
            let mut size = 0;
            for_each_head_field(head, &fields, |field| {
                size += field.name.len() + field.value.len() + FIELD_OVERHEAD;
            });
            if size > limit {
                return Err(OpenError::HeadTooLarge { size, limit });
            }
        }

        // The id is taken, the table changed and the block queued in one go, because the server
        // must see ids rise, and must see every block that changed the table.
        let id = self.streams.take_id(token);
        let position = self.output.position();
        let has_body = !matches!(head.body, BodyLength::None | BodyLength::Known(0));
        self.output.borrow_memory(&mut scratch.buffers);
        self.output.block(id.number, !has_body, |out| {
            self.encoder.start_block(out);
            for_each_head_field(head, &fields, |field| self.encoder.encode(field, out));
        });
        self.streams.insert(Stream {
            id,
            response: Response::new(head.method),
            upload: if has_body { Upload::Queued } else { Upload::Ended },
            send_window: SendWindow::new(self.server.stream_window),
            receive_window: ReceiveWindow::new(self.stream_window),
            position,
        });
        self.futile_frames.handle_progress();
        if self.streams.is_out_of_ids() {
            self.retire(Retire::StreamIds);
        }
        Ok(id)
    }

    /// The stream whose body has the next turn, and how many bytes of it would be taken.
    ///
    /// Bodies take turns of one frame each. A stream that lets its turn pass gets no other until
    /// it sends something, or until [`resume_upload`](Self::resume_upload).
    #[inline]
    pub fn poll_writable(&mut self) -> Option<(StreamId, usize)> {
        let room = self.shared_room();
        if room == 0 {
            return None;
        }
        let (stream, window) = self.streams.next_upload()?;
        Some((stream, room.min(window)))
    }

    /// Whether the stream's body is in line for a turn, and its own window has room.
    pub fn awaits_turn(&self, stream: StreamId) -> bool {
        self.streams.awaits_turn(stream.number)
    }

    /// The body of a stream that let its turn pass has more to send.
    pub fn resume_upload(&mut self, stream: StreamId) {
        self.streams.queue_upload(stream.number, Upload::Starved);
    }

    /// Queues at most one frame of a request's body. Returns how many bytes of `data` were taken.
    ///
    /// If `is_last` is set and all of `data` is taken, the request ends. An end without data needs
    /// no room, so send it as soon as it is known. A body may also be sent out of turn, which suits
    /// a small one right after its head.
    pub fn send_data(&mut self, stream: StreamId, data: &[u8], is_last: bool) -> usize {
        let number = stream.number;
        let room = self.shared_room();
        let Some(stream) = self.uploading(number) else { return 0 };
        let taken = data.len().min(room).min(stream.send_window.available());
        stream.send_window.spend(taken);
        self.send_window.spend(taken);

        let ends_stream = is_last && taken == data.len();
        if taken > 0 || ends_stream {
            self.output.data(number, &data[..taken], ends_stream);
            self.futile_frames.handle_progress();
        }
        if ends_stream {
            self.streams.end_upload(number);
        } else if !data.is_empty() {
            self.streams.queue_upload(number, Upload::Starved);
        }
        taken
    }

    /// Ends a request with trailers. They need no room.
    pub fn send_trailers<'f>(
        &mut self,
        stream: StreamId,
        fields: impl IntoIterator<Item = RequestField<'f>>,
    ) {
        let mut fields = fields.into_iter().filter_map(sendable).peekable();
        if fields.peek().is_none() {
            // Some servers refuse an empty block.
            self.send_data(stream, &[], true);
        } else if self.uploading(stream.number).is_some() {
            self.output.block(stream.number, true, |out| {
                self.encoder.start_block(out);
                fields.for_each(|field| self.encoder.encode(field, out));
            });
            self.streams.end_upload(stream.number);
        }
    }

    fn uploading(&mut self, number: u32) -> Option<&mut Stream> {
        self.streams.get(number).filter(|stream| stream.upload != Upload::Ended)
    }

    /// How much the next DATA frame may hold, whatever its stream.
    #[inline]
    fn shared_room(&self) -> usize {
        if !self.output.has_room_for_uploads() {
            return 0;
        }
        self.send_window.available().min(MAX_PAYLOAD)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::stream::LAST_NUMBER;
    use crate::{Config, Event, Remaining};

    #[test]
    fn the_last_stream_id_retires_the_connection_and_is_still_answered() {
        #[expect(clippy::disallowed_methods, reason = "an `Instant` has no other source")]
        let now = Instant::now();
        let mut connection = Connection::new(&Config::default(), now);
        connection.streams.skip_to(LAST_NUMBER - 2);
        let open = |connection: &mut Connection| {
            let body = BodyLength::None;
            let head =
                RequestHead { method: "GET", scheme: "http", authority: b"a", path: b"/", body };
            connection.open_stream(&head, || [], 0, &mut Scratch::default()).map(StreamId::number)
        };

        assert_eq!(open(&mut connection), Ok(LAST_NUMBER - 2));
        assert_eq!(connection.poll_event(), None);
        assert_eq!(open(&mut connection), Ok(LAST_NUMBER));
        assert_eq!(connection.poll_event(), Some(Event::Retire(Retire::StreamIds)));
        assert_eq!(open(&mut connection), Err(OpenError::Retired));
        assert_eq!(connection.open_streams(), 2);

        // SETTINGS, and a 200 that ends the last stream.
        let answer =
            [b"\0\0\0\x04\0\0\0\0\0\0\0\x01\x01\x05", &LAST_NUMBER.to_be_bytes()[..], b"\x88"]
                .concat();
        let mut scratch = Scratch::default();
        let received = connection.handle_input(&mut &answer[..], &mut scratch, now).unwrap();
        assert_eq!(
            (received.stream.number(), received.remaining),
            (LAST_NUMBER, Remaining::Nothing)
        );
    }
}
