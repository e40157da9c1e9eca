//! One thread reads a market-data socket and sends orders over HTTP, from a mio loop of its own.
//!
//! The client's driver is one more source in that loop. An order is written in the same pass as the
//! quote that prompted it, and its answer is booked in plain `Rc` state, with no lock and no other
//! thread between them.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::process::ExitCode;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use moorline::{Client, ResponseExt};
use moorline_examples::{Outcome, Server, exit_status};

const FEED: Token = Token(0);
const DRIVER: Token = Token(1);
const QUOTES: u32 = 500;
/// In cents. A quote at or below it is worth an order.
const LIMIT: u32 = 9_990;

fn main() -> ExitCode {
    exit_status(run())
}

fn run() -> Outcome {
    let venue = Server::start(|exchange| exchange.ok("filled"))?;
    let (client, mut driver) = Client::builder().timeout(Duration::from_secs(5)).build_driven()?;
    driver.block_on(client.warm_up(venue.url("/"), 2))?;
    let trader = Trader { client, orders_url: venue.url("/orders"), book: Rc::default() };

    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(16));
    let mut socket = TcpStream::connect(start_feed()?)?;
    poll.registry().register(&mut socket, FEED, Interest::READABLE)?;
    poll.registry().register(&mut SourceFd(&driver.as_raw_fd()), DRIVER, Interest::READABLE)?;
    let mut feed = Feed { socket: BufReader::new(socket), line: String::new(), is_open: true };

    while feed.is_open || trader.book.borrow().open_orders > 0 {
        match poll.poll(&mut events, driver.prepare_to_sleep()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result?,
        }
        driver.end_sleep();
        if events.iter().any(|event| event.token() == FEED) {
            while let Some(price) = feed.next_price()? {
                trader.handle_quote(price)?;
            }
        }
        // This writes the new orders, and runs the callbacks of those that were answered.
        driver.turn(Some(Duration::ZERO));
    }
    trader.book.take().report()
}

struct Trader {
    client: Client,
    orders_url: String,
    book: Rc<RefCell<Book>>,
}

impl Trader {
    fn handle_quote(&self, price: u32) -> Outcome {
        if price > LIMIT {
            return Ok(());
        }
        let (book, quoted_at) = (self.book.clone(), Instant::now());
        let order = self.client.post(&self.orders_url).query([("buy_at", price.to_string())]);
        order.send_then_local(move |result| {
            let mut book = book.borrow_mut();
            book.open_orders -= 1;
            match result.and_then(ResponseExt::error_for_status) {
                Ok(_) => book.fills.push(quoted_at.elapsed()),
                Err(error) => book.failures.push(error),
            }
        })?;
        self.book.borrow_mut().open_orders += 1;
        Ok(())
    }
}

#[derive(Default)]
struct Book {
    open_orders: usize,
    /// How long each took, from its quote.
    fills: Vec<Duration>,
    failures: Vec<moorline::Error>,
}

impl Book {
    fn report(mut self) -> Outcome {
        if let Some(error) = self.failures.pop() {
            return Err(error.into());
        }
        self.fills.sort();
        let median = self.fills.get(self.fills.len() / 2).ok_or("no order was sent")?;
        let mut out = io::stdout().lock();
        writeln!(out, "{QUOTES} quotes led to {} filled orders, on one thread", self.fills.len())?;
        writeln!(out, "from quote to fill: {median:.0?} at the median")?;
        Ok(())
    }
}

/// Prices, one on each line.
struct Feed {
    socket: BufReader<TcpStream>,
    /// It keeps the part of a line that has come so far.
    line: String,
    is_open: bool,
}

impl Feed {
    /// Returns `None` once the socket has no whole line left.
    fn next_price(&mut self) -> Outcome<Option<u32>> {
        match self.socket.read_line(&mut self.line) {
            Ok(0) => self.is_open = false,
            Ok(_) => return Ok(Some(std::mem::take(&mut self.line).trim().parse()?)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }
}

/// Starts a server that sends one subscriber a quote each millisecond, and then hangs up.
fn start_feed() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        let (mut subscriber, _) = listener.accept()?;
        subscriber.set_nodelay(true)?;
        for index in 0..QUOTES {
            let price = 9_980 + index * 37 % 50;
            subscriber.write_all(format!("{price}\n").as_bytes())?;
            thread::sleep(Duration::from_millis(1));
        }
        io::Result::Ok(())
    });
    Ok(address)
}
