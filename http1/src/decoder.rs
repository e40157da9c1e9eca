//! The state machine for one response.

use std::fmt;

use crate::chunked::{Chunk, ChunkReader, take};
use crate::section::{Section, SectionReader};
use crate::{Error, Fields, Framing, Head, Interim, MAX_INTERIM_RESPONSES, RequestKind, Scratch};

/// Decodes one response.
///
/// Call [`decode`](Self::decode) with the bytes that it has not used yet until it yields
/// [`Event::NeedMore`] or [`Event::End`]. Bytes left after `End` are not part of the response.
/// If the stream ends first, call [`handle_eof`](Self::handle_eof).
pub struct Decoder {
    state: State,
}

/// A step in a response. The order is: any `Interim`, `Head`, any `Data`, maybe `Trailers`, `End`.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// All input was used, and more must come.
    NeedMore,
    /// A 1xx response.
    Interim(Interim<'a>),
    /// The head of the final response.
    Head(Head<'a>),
    /// The next bytes of the body, never none.
    Data(&'a [u8]),
    /// The fields after a chunked body, never none.
    Trailers(Fields<'a>),
    /// The response is whole.
    End,
}

enum State {
    Head { reader: SectionReader, request: RequestKind, interim: u16 },
    Length(u64),
    Chunks(ChunkReader),
    Trailers(SectionReader),
    UntilClose,
    End,
}

impl Decoder {
    /// A decoder for the response to a request of this kind.
    #[inline]
    pub fn new(request: RequestKind) -> Self {
        Self { state: State::Head { reader: SectionReader::default(), request, interim: 0 } }
    }

    /// Returns how many bytes of `input` were used, and the next event.
    #[inline]
    pub fn decode<'a>(
        &mut self,
        input: &'a [u8],
        scratch: &'a mut Scratch,
    ) -> Result<(usize, Event<'a>), Error> {
        match &mut self.state {
            State::End => Ok((0, Event::End)),
            _ if input.is_empty() => Ok((0, Event::NeedMore)),
            State::Head { reader, request, interim } => {
                let Some(section) = reader.read(input, scratch)? else {
                    return Ok((input.len(), Event::NeedMore));
                };
                let used = section.used;
                if section.status < 200 && section.status != 101 {
                    if usize::from(*interim) == MAX_INTERIM_RESPONSES {
                        return Err(Error::TooManyInterimResponses);
                    }
                    *interim += 1;
                    let Section { version, status, fields, .. } = section;
                    return Ok((used, Event::Interim(Interim { version, status, fields })));
                }
                let head = Head::new(section, *request)?;
                self.state = match head.framing {
                    Framing::None | Framing::Length(0) => State::End,
                    Framing::Length(length) => State::Length(length),
                    Framing::Chunked => State::Chunks(ChunkReader::new()),
                    Framing::UntilClose => State::UntilClose,
                };
                Ok((used, Event::Head(head)))
            }
            State::Length(left) => {
                let data = take(input, left);
                if *left == 0 {
                    self.state = State::End;
                }
                Ok((data.len(), Event::Data(data)))
            }
            State::Chunks(reader) => match reader.read(input)? {
                (used, Chunk::Data(data)) => Ok((used, Event::Data(data))),
                (used, Chunk::NeedMore) => Ok((used, Event::NeedMore)),
                // Nearly every chunked body has no trailers, and needs no reader for them.
                (used, Chunk::Last) if input[used..].starts_with(b"\r\n") => {
                    self.state = State::End;
                    Ok((used + 2, Event::End))
                }
                (used, Chunk::Last) => {
                    self.state = State::Trailers(SectionReader::for_trailers());
                    let (more, event) = self.decode(&input[used..], scratch)?;
                    Ok((used + more, event))
                }
            },
            State::Trailers(reader) => {
                let Some(section) = reader.read(input, scratch)? else {
                    return Ok((input.len(), Event::NeedMore));
                };
                self.state = State::End;
                match section.fields.iter().len() {
                    0 => Ok((section.used, Event::End)),
                    _ => Ok((section.used, Event::Trailers(section.fields))),
                }
            }
            State::UntilClose => Ok((input.len(), Event::Data(input))),
        }
    }

    /// The stream has ended cleanly. Returns `Ok` if the response is whole.
    pub fn handle_eof(&mut self) -> Result<(), Error> {
        match self.state {
            State::Head { .. } => Err(Error::TruncatedHead),
            State::Length(_) | State::Chunks(_) | State::Trailers(_) => Err(Error::TruncatedBody),
            State::UntilClose | State::End => {
                self.state = State::End;
                Ok(())
            }
        }
    }

    /// Has all further input yielded as [`Event::Data`], until the stream ends. This is for the bytes
    /// behind a head after which the connection has [left HTTP](crate::NoReuse::LeftHttp).
    pub fn pass_through(&mut self) {
        self.state = State::UntilClose;
    }

    /// Whether the final head has been yielded.
    #[inline]
    pub fn has_head(&self) -> bool {
        !matches!(self.state, State::Head { .. })
    }

    /// Whether the response is whole, so that only [`Event::End`] is left.
    #[inline]
    pub fn is_complete(&self) -> bool {
        matches!(self.state, State::End)
    }

    /// Whether the body is being read, and ends only with the stream.
    #[inline]
    pub fn awaits_close(&self) -> bool {
        matches!(self.state, State::UntilClose)
    }

    /// How many bytes of the body are still to come, if the head gave a length.
    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        match self.state {
            State::Length(left) => Some(left),
            _ => None,
        }
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder")
            .field("has_head", &self.has_head())
            .field("is_complete", &self.is_complete())
            .finish_non_exhaustive()
    }
}
