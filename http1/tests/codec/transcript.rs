//! Runs a decoder over pieces of input, and records all that must not depend on the cuts.

use moorline_http1::{
    Decoder, Error, Event, Fields, Framing, KeepAlive, NoReuse, RequestKind, Scratch, Version,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Transcript {
    pub(crate) interim: Vec<u16>,
    pub(crate) head: Option<OwnedHead>,
    pub(crate) body: Vec<u8>,
    /// Each as `name=value`, with unprintable bytes escaped.
    pub(crate) trailers: Vec<String>,
    /// How many bytes the response took.
    pub(crate) end: Result<usize, Error>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OwnedHead {
    pub(crate) version: Version,
    pub(crate) status: u16,
    /// In the form of [`Transcript::trailers`].
    pub(crate) fields: Vec<String>,
    pub(crate) framing: Framing,
    pub(crate) reuse: Result<KeepAlive, NoReuse>,
}

impl Transcript {
    /// Feeds `pieces`, and then the end of the stream.
    pub(crate) fn of<'a>(request: RequestKind, pieces: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut this =
            Self { interim: vec![], head: None, body: vec![], trailers: vec![], end: Ok(0) };
        this.end = this.record(Decoder::new(request), pieces);
        this
    }

    fn record<'a>(
        &mut self,
        mut decoder: Decoder,
        pieces: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<usize, Error> {
        let (mut scratch, mut total) = (Scratch::default(), 0);
        for mut input in pieces {
            loop {
                let (used, event) = decoder.decode(input, &mut scratch)?;
                (input, total) = (&input[used..], total + used);
                match event {
                    Event::NeedMore => break assert!(input.is_empty() && !decoder.is_complete()),
                    Event::End => return Ok(total),
                    _ => assert!(used > 0, "{event:?} came from no input"),
                }
                self.add(event);
                self.check_progress(&decoder);
            }
        }
        decoder.handle_eof()?;
        assert!(matches!(decoder.decode(&[], &mut scratch), Ok((0, Event::End))));
        Ok(total)
    }

    fn add(&mut self, event: Event<'_>) {
        assert!(self.trailers.is_empty(), "{event:?} came after the trailers");
        match (event, &self.head) {
            (Event::Interim(head), None) => self.interim.push(head.status),
            (Event::Head(head), None) => {
                self.head = Some(OwnedHead {
                    version: head.version,
                    status: head.status,
                    fields: spell(head.fields),
                    framing: head.framing,
                    reuse: head.reuse,
                });
            }
            (Event::Data(data @ [_, ..]), Some(_)) => self.body.extend_from_slice(data),
            (Event::Trailers(fields), Some(_)) if fields.iter().len() > 0 => {
                self.trailers = spell(fields);
            }
            _ => panic!("{event:?} is empty or out of order"),
        }
    }

    fn check_progress(&self, decoder: &Decoder) {
        assert_eq!(decoder.has_head(), self.head.is_some());
        if let Some(OwnedHead { framing: Framing::Length(length), .. }) = self.head {
            let left = length - self.body.len() as u64;
            assert_eq!(
                (decoder.remaining().unwrap_or(0), decoder.is_complete()),
                (left, left == 0)
            );
        }
    }
}

fn spell(fields: Fields<'_>) -> Vec<String> {
    let spelled = fields.iter().map(|field| {
        assert!(fields.bytes()[field.value_offset..].starts_with(field.value));
        // Callers put these into the types of the `http` crate, which take nothing else.
        assert!(!field.name.is_empty() && field.name.iter().all(u8::is_ascii_graphic));
        assert!(field.value.iter().all(|&byte| byte == b'\t' || !byte.is_ascii_control()));
        format!("{}={}", field.name.escape_ascii(), field.value.escape_ascii())
    });
    spelled.collect()
}
