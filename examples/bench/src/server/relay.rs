//! Puts a server 50 ms away, by holding all bytes for half of that in each direction.
//!
//! It reads whatever comes, however much it holds, so only the client's window limits the speed.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub(super) fn serve(listener: &TcpListener, upstream: SocketAddr) {
    for client in listener.incoming().flatten() {
        if let Err(error) = join(client, upstream) {
            eprintln!("the relay could not reach its server: {error}");
        }
    }
}

fn join(client: TcpStream, upstream: SocketAddr) -> io::Result<()> {
    let server = TcpStream::connect(upstream)?;
    forward(client.try_clone()?, server.try_clone()?)?;
    forward(server, client)
}

/// Starts two threads, which end when either socket does.
fn forward(mut source: TcpStream, mut sink: TcpStream) -> io::Result<()> {
    sink.set_nodelay(true)?;
    let (sender, pieces) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 256 * 1024];
        while let Ok(count @ 1..) = source.read(&mut buffer) {
            if sender.send((Instant::now() + ONE_WAY, buffer[..count].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if sink.write_all(&piece).is_err() {
                break;
            }
        }
        // This fails only if the other side has already gone.
        let _ = sink.shutdown(Shutdown::Write);
    });
    Ok(())
}

const ONE_WAY: Duration = Duration::from_millis(25);
