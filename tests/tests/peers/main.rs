//! The client against real servers, each started on loopback by its test.
//!
//! They need Debian's `nginx-light`, `apache2-bin`, `nodejs`, `nghttp2-server`, `haproxy`,
//! `python3-grpcio` and `python3-websockets`, so they run only when asked for:
//! `cargo test -p moorline-tests --test peers -- --ignored`.

mod apache;
mod http2;
#[cfg(feature = "multipart")]
mod multipart;
mod nginx;
mod node;
mod rotation;
mod websocket;

/// The value of a field that the response must have.
#[track_caller]
fn header<'a, B>(response: &'a http::Response<B>, name: &str) -> &'a str {
    response.headers()[name].to_str().unwrap()
}
