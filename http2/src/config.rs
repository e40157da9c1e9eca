//! What the caller chooses for a connection.

use std::time::Duration;

/// The settings of a [`Connection`](crate::Connection).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// How many bytes of one response may have arrived and not been released.
    ///
    /// The caller so holds at most this much for each open stream. A download gets at least three
    /// quarters of it in each round trip: 60 MiB/s over 50 ms with the default of 4 MiB. It is
    /// brought within 65,535 and 2³¹ − 1.
    pub stream_window: u32,
    /// How many bytes of all responses may be on their way.
    ///
    /// This credit returns on arrival, so that a paused stream holds up no other, and costs no
    /// memory. The default is 1 GiB, and the range is that of `stream_window`.
    pub connection_window: u32,
    /// How many streams may be open until the server has named its limit.
    ///
    /// The default is 100, the least that RFC 9113 6.5.2 recommends to servers. The limit of an
    /// earlier connection to the same server is a better guess.
    pub assumed_stream_limit: u32,
    /// After how much silence a PING is sent while a stream is open.
    ///
    /// The default is never, because gRPC servers punish it: see
    /// [`GoAway::is_too_many_pings`](crate::GoAway::is_too_many_pings).
    pub keep_alive: Option<Duration>,
    /// Whether `keep_alive` also holds while no stream is open. The default is false.
    pub keep_alive_while_idle: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            stream_window: 4 << 20,
            connection_window: 1 << 30,
            assumed_stream_limit: 100,
            keep_alive: None,
            keep_alive_while_idle: false,
        }
    }
}
