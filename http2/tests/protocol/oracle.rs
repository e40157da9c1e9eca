//! Random exchanges with the server of the `h2` crate, which echoes each request.
//!
//! It checks our frames, HPACK and flow control, and we read its own. It is polled by hand, over a
//! pipe that cuts both directions at random.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use fastrand::Rng;
use h2::{RecvStream, SendStream};
use moorline_http2::*;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::link::*;
use crate::seeded::for_each_seed;
use crate::transcript::request;
use crate::wire::Pairs;

#[test]
fn h2_echoes_fields_bodies_and_trailers_under_any_settings() {
    for_each_seed(20, |rng| {
        let pipe = Pipe::default();
        let mut server = pin!(serve(pipe.clone(), rng.fork()));
        let mut client = Client {
            link: Link::cold(&Config { assumed_stream_limit: 1, ..small_windows() }),
            waiting: (0..20).map(|_| Message::random(rng)).collect(),
            open: HashMap::new(),
        };
        for _ in 0..100_000 {
            client.turn(&pipe, rng);
            assert!(server.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            if client.waiting.is_empty() && client.open.is_empty() {
                return;
            }
        }
        panic!("the exchanges are stuck");
    });
}

struct Message {
    fields: Pairs,
    body: Vec<u8>,
    trailers: Pairs,
    uploaded: usize,
    released: usize,
}

impl Message {
    fn random(rng: &mut Rng) -> Self {
        let size = rng.choice([0, 1, 1_000, 16_384, 100_000]).unwrap();
        let mut body = vec![0; size];
        rng.fill(&mut body);
        let trailers = if rng.bool() { random_fields(rng) } else { Vec::new() };
        Self { fields: random_fields(rng), body, trailers, uploaded: 0, released: 0 }
    }
}

/// The names differ, as `h2` keeps no order between them otherwise.
fn random_fields(rng: &mut Rng) -> Pairs {
    let mut field = |place| {
        let size = rng.choice([0, 1, 20, 20, 20, 300, 9_000]).unwrap();
        let mut letters = Rng::with_seed(rng.u64(..3));
        (format!("x-{place}"), (0..size).map(|_| letters.char('!'..='~')).collect())
    };
    (0..6).map(&mut field).collect()
}

fn as_fields(pairs: &Pairs) -> impl Iterator<Item = RequestField<'_>> {
    pairs.iter().map(|(name, value)| RequestField::new(name, value))
}

struct Client {
    link: Link,
    waiting: Vec<Message>,
    open: HashMap<StreamId, Message>,
}

impl Client {
    fn turn(&mut self, pipe: &Pipe, rng: &mut Rng) {
        let Self { link, waiting, open } = self;
        let mut pipe = pipe.0.borrow_mut();
        let count = rng.usize(..=pipe.to_client.len());
        link.feed(pipe.to_client.drain(..count).as_slice());
        assert!(link.events().iter().all(|event| matches!(event, Event::StreamLimit(_))));
        open.retain(|&stream, sent| {
            let echo = link.response(stream);
            link.client.release_capacity(stream, echo.body.len() - sent.released);
            sent.released = echo.body.len();
            if echo.end.is_some() {
                assert!(echo.fields == sent.fields && echo.trailers == sent.trailers);
                assert!(echo.body == sent.body);
            }
            echo.end.is_none()
        });

        let head = request("POST", BodyLength::Unknown);
        while let Some(message) = waiting.last()
            && let Ok(stream) =
                link.client.open_stream(&head, || as_fields(&message.fields), 0, &mut link.scratch)
        {
            open.insert(stream, waiting.pop().unwrap());
        }
        while let Some((stream, _)) = link.client.poll_writable() {
            let message = open.get_mut(&stream).unwrap();
            message.uploaded +=
                link.client.send_data(stream, &message.body[message.uploaded..], false);
            if message.uploaded == message.body.len() {
                link.client.send_trailers(stream, as_fields(&message.trailers));
            }
        }
        if let Some(bytes) = link.client.poll_transmit() {
            let count = rng.usize(..=bytes.len());
            pipe.to_server.extend(&bytes[..count]);
            link.client.handle_transmitted(count, &mut link.scratch);
        }
    }
}

async fn serve(pipe: Pipe, mut rng: Rng) {
    let mut connection = h2::server::Builder::new()
        .max_concurrent_streams(rng.u32(1..10))
        .initial_window_size(rng.u32(2_000..200_000))
        .header_table_size(rng.choice([0, 100, 4_096, 65_536]).unwrap())
        .max_header_list_size(1 << 20)
        .handshake::<_, Bytes>(pipe)
        .await
        .unwrap();
    let mut echoes = Vec::new();
    std::future::poll_fn(|cx| {
        while let Poll::Ready(accepted) = connection.poll_accept(cx) {
            let (request, mut responder) = accepted.unwrap().unwrap();
            let (head, body) = request.into_parts();
            assert_eq!(head.uri, "https://example.com/a");
            let mut response = http::Response::new(());
            *response.headers_mut() = head.headers;
            echoes.push(Box::pin(echo(body, responder.send_response(response, false).unwrap())));
        }
        echoes.retain_mut(|echo| echo.as_mut().poll(cx).is_pending());
        Poll::Pending
    })
    .await
}

async fn echo(mut request: RecvStream, mut response: SendStream<Bytes>) {
    while let Some(data) = request.data().await {
        let data = data.unwrap();
        request.flow_control().release_capacity(data.len()).unwrap();
        response.send_data(data, false).unwrap();
    }
    match request.trailers().await.unwrap() {
        Some(trailers) => response.send_trailers(trailers).unwrap(),
        None => response.send_data(Bytes::new(), true).unwrap(),
    }
}

#[derive(Clone, Default)]
struct Pipe(Rc<RefCell<Queues>>);

#[derive(Default)]
struct Queues {
    to_server: VecDeque<u8>,
    to_client: Vec<u8>,
}

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let count =
            io::Read::read(&mut self.0.borrow_mut().to_server, buffer.initialize_unfilled())?;
        buffer.advance(count);
        if count == 0 { Poll::Pending } else { Poll::Ready(Ok(())) }
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.borrow_mut().to_client.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
