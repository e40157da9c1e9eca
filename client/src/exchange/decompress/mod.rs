//! Undoes a `Content-Encoding`, in steps of bounded input and output.
//!
//! A decompressor keeps the input of a body's first megabytes, so that it can throw its codecs away
//! and start again. That lets it try a small window first, and give a large one back while nobody
//! reads.

#[cfg(feature = "brotli")]
mod brotli;
mod codec;
#[cfg(feature = "gzip")]
mod flate;
mod layer;
mod windows;
#[cfg(feature = "zstd")]
mod zstandard;

use self::layer::Layer;
use self::windows::SMALL_WINDOW;
pub(crate) use self::windows::Windows;
pub(super) use self::windows::{Room, WINDOW_MEMORY};
use crate::config::coding::{self, Accepted};
use crate::message::{Error, ErrorKind, Head};

pub(super) struct Decompressor {
    /// Never empty. The first takes the bytes from the wire, and the last yields the body.
    layers: Vec<Layer>,
    /// Bytes of body that have been yielded. After a rewind, as many are decoded for nobody.
    yielded: u64,
    /// The first layer has forgotten none of its input.
    can_rewind: bool,
    rooms: Vec<Room>,
    /// The size of the windows that were given up, which must be reserved before the next step.
    given_up: usize,
}

impl Decompressor {
    /// `None` if the body is to be delivered as it is, with its `Content-Encoding`. So is a 206,
    /// which is a part of a compressed whole.
    pub(super) fn for_response(
        head: &Head<'_>,
        accepted: &Accepted,
    ) -> Result<Option<Box<Self>>, Error> {
        if coding::ACCEPT_ENCODING.is_none() || head.status == 206 {
            return Ok(None);
        }
        let codings = coding::to_undo(head.fields.values("content-encoding"), accepted)?;
        if codings.is_empty() {
            return Ok(None);
        }
        let layers = Vec::from_iter(codings.into_iter().map(Layer::new));
        let can_rewind = layers.iter().any(|layer| layer.codec.window() > 0);
        Ok(Some(Box::new(Self { layers, yielded: 0, can_rewind, rooms: Vec::new(), given_up: 0 })))
    }

    /// Call this only while there is no work, which bounds the input that is held.
    pub(super) fn push(&mut self, data: &[u8]) {
        let first = &mut self.layers[0];
        self.can_rewind &= first.used_input() <= MOST_REWOUND;
        if !self.can_rewind {
            first.forget_used_input();
        }
        first.push(data);
    }

    pub(super) fn has_work(&self) -> bool {
        self.layers.iter().any(Layer::has_work)
    }

    /// How many more bytes of window must be reserved before the next step.
    pub(super) fn missing_room(&self) -> usize {
        let needed = if self.layers.iter().any(Layer::is_long) {
            self.large_windows().max(self.given_up)
        } else {
            self.given_up
        };
        needed.saturating_sub(self.rooms.iter().map(|room| room.bytes).sum())
    }

    /// Takes what [`missing_room`](Self::missing_room) asked for.
    pub(super) fn add_room(&mut self, room: Room) {
        self.rooms.push(room);
        for layer in &mut self.layers {
            layer.codec.allow_whole_window();
        }
    }

    /// If so, one step can take as long as filling that window does.
    pub(super) fn has_large_window(&self) -> bool {
        !self.rooms.is_empty()
    }

    /// Gives a large window back, if little work would be lost with it.
    pub(super) fn release_window(&mut self) {
        if self.has_large_window() && self.can_rewind && self.yielded <= MOST_REWOUND as u64 {
            self.rewind();
        }
    }

    /// The next bytes of the body, which may be none.
    pub(super) fn step<'a>(&mut self, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Error> {
        // A layer is run only when those after it have used its earlier output.
        let Some(index) = self.layers.iter().rposition(Layer::has_work) else { return Ok(&[]) };
        buffer.resize(STEP_BYTES, 0);
        let layer = &mut self.layers[index];
        let length = layer.step(buffer)?;
        let (output, written) = (&buffer[..length], layer.written());
        if layer.codec.is_outgrown() {
            self.rewind();
            return Ok(&[]);
        }
        if let Some(next) = self.layers.get_mut(index + 1) {
            if written > self.yielded.saturating_mul(MOST_SHRINKAGE).max(MOST_FOR_NOTHING) {
                let message = "the compressed response body expands to far more than it yields";
                return Err(Error::new(ErrorKind::Decode, message));
            }
            next.forget_used_input();
            next.push(output);
            return Ok(&[]);
        }
        let new = written.saturating_sub(self.yielded);
        self.yielded += new;
        Ok(&output[length - new as usize..])
    }

    /// The framing has ended, and there is no work.
    pub(super) fn finish(&self) -> Result<(), Error> {
        self.layers.iter().try_for_each(Layer::finish)
    }

    fn large_windows(&self) -> usize {
        let windows = self.layers.iter().map(|layer| layer.codec.window());
        windows.filter(|&window| window > SMALL_WINDOW).sum()
    }

    fn rewind(&mut self) {
        debug_assert!(self.can_rewind, "a body reserves its window before it forgets input");
        self.given_up = self.given_up.max(self.large_windows());
        self.rooms.clear();
        let inputs = Vec::from_iter(self.layers.iter_mut().map(Layer::reset));
        self.layers[0].push(&inputs[0]);
    }
}

const STEP_BYTES: usize = 64 * 1024;
/// More than a streamed body buffers before it pauses, and more than a small window.
const MOST_REWOUND: usize = 2 * SMALL_WINDOW;
/// `max_body_size` does not see what one layer hands to the next. That may be this many times the
/// body so far: a gzip member for each single byte makes it 21.
const MOST_SHRINKAGE: u64 = 32;
const MOST_FOR_NOTHING: u64 = 1024 * 1024;
