//! The threads that read files and readers.

use std::io::{Cursor, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use moorline::{Client, ErrorKind, Upload};
use moorline_tests::{
    Fetch, Gate, KIB, Launch, MIB, PATIENCE, Progress, ReadWith, Server, assert_same, block_on,
    builder, child, client, echo, eventually, noise, ok, process,
};
use rustix::process::{Resource, Rlimit, getrlimit, getuid, setrlimit};

const MANY: usize = 200;

fn roomy_client() -> Client {
    builder().max_total(2 * MANY).max_per_route(2 * MANY).launch()
}

fn workers() -> usize {
    process::threads("moorline-upload").len()
}

fn no_thread_is_left() -> bool {
    workers() == 0 && process::threads("moorline-spawn").is_empty()
}

#[test]
fn files_and_readers_that_do_not_block_share_a_few_threads() {
    child::isolated(|| {
        let gate = Gate::new();
        let go_on = gate.clone();
        let server = Server::builder().receive_buffer(16 * KIB).start(move |mut peer| {
            let request = peer.head()?;
            peer.wait_for(&go_on)?;
            let length = peer.copy_body(&request, &mut io::sink())?;
            peer.ok(length.to_string())
        });
        let (content, file) = (noise(MIB), Arc::new(tempfile::tempfile().unwrap()));
        file.write_all_at(&content, 0).unwrap();
        let client = builder().max_per_route(MANY).send_buffer_size(16 * KIB).launch();
        // Idle workers end, so on a busy machine only one of them is sure to see any.
        let (report, seen_by_a_worker) = mpsc::channel();
        let sent = Vec::from_iter((0..MANY).map(|number| {
            let upload = match number % 2 {
                _ if number == MANY - 1 => {
                    let report = report.clone();
                    let count = ReadWith(move |_: &mut [u8]| {
                        report.send(workers()).unwrap();
                        Ok(0)
                    });
                    Upload::from_reader(count.chain(Cursor::new(content.clone())), None)
                }
                0 => Upload::from_file_range(file.clone(), 0..MIB as u64).unwrap(),
                _ => Upload::from_reader(Cursor::new(content.clone()), None),
            };
            client.put(server.url("/")).body(upload).send()
        }));

        let mut most = seen_by_a_worker.recv_timeout(PATIENCE).unwrap();
        eventually(|| {
            most = most.max(workers());
            server.requests().len() == MANY
        });
        gate.open();
        for pending in sent {
            most = most.max(workers());
            assert_eq!(block_on(pending).unwrap().body(), &MIB.to_string());
        }
        // Four, and some more for reads that a busy machine has kept waiting.
        assert!((1..=24).contains(&most), "{most} threads");
        eventually(no_thread_is_left);
    });
}

#[test]
fn readers_and_pipes_that_block_hold_up_no_other_upload() {
    let (server, client, gate) = (echo(), roomy_client(), Gate::new());
    let (entered, mut writers) = (Progress::default(), Vec::new());
    let blocked = Vec::from_iter((0..MANY).map(|number| {
        let upload = if number % 4 == 0 {
            let (reader, writer) = io::pipe().unwrap();
            writers.push(writer);
            entered.add(1);
            Upload::from_file(OwnedFd::from(reader).into()).unwrap()
        } else {
            let (gate, entered) = (gate.clone(), entered.clone());
            let reader = ReadWith(move |_: &mut [u8]| {
                entered.add(1);
                gate.wait();
                Ok(0)
            });
            Upload::from_reader(reader, None)
        };
        client.put(server.url("/")).body(upload).send()
    }));
    eventually(|| entered.now() == MANY);

    let beside = Upload::from_reader(Cursor::new(noise(MIB)), None);
    assert_same(client.put(server.url("/")).body(beside).fetch().body(), &noise(MIB));
    gate.open();
    drop(writers);
    for pending in blocked {
        assert_eq!(block_on(pending).unwrap().body(), "");
    }
}

#[test]
fn readers_that_compute_without_end_hold_up_no_other_upload() {
    let (server, client, gate, entered) = (echo(), client(), Gate::new(), Progress::default());
    let _spinning = Vec::from_iter((0..5).map(|_| {
        let (gate, entered) = (gate.clone(), entered.clone());
        let reader = ReadWith(move |_: &mut [u8]| {
            entered.add(1);
            let start = std::time::Instant::now();
            while !gate.is_open() && start.elapsed() < 2 * PATIENCE {
                thread::yield_now();
            }
            Ok(0)
        });
        client.put(server.url("/")).body(Upload::from_reader(reader, None)).send()
    }));
    eventually(|| entered.now() == 5);
    gate.open();
}

/// A new thread inherits its parent's settings, such as the pinning of a reactor.
#[test]
fn no_upload_thread_is_started_by_a_reactor() {
    const NICEST: i32 = 19;
    let own_priority = || rustix::process::getpriority_process(None).unwrap();
    let hook = |_| rustix::process::setpriority_process(None, NICEST).unwrap();
    let (server, client) = (echo(), builder().on_thread_start(hook).launch());
    let (priorities, priority) = mpsc::channel();
    let reader = ReadWith(move |_: &mut [u8]| {
        priorities.send(own_priority()).unwrap();
        Ok(0)
    });
    client.put(server.url("/")).body(Upload::from_reader(reader, None)).fetch();
    assert_eq!(priority.recv().unwrap(), own_priority());
}

#[test]
fn shutdown_ends_the_threads_and_drops_the_readers() {
    child::isolated(|| {
        let server = Server::builder().receive_buffer(64 * KIB).start(|peer| peer.stall());
        let (client, taken, held) = (client(), Progress::default(), Arc::new(()));
        let (count, hold) = (taken.clone(), held.clone());
        let endless = ReadWith(move |into: &mut [u8]| {
            count.add(Arc::strong_count(&hold));
            Ok(into.len())
        });
        let pending = client.put(server.url("/")).body(Upload::from_reader(endless, None)).send();
        taken.at_rest();
        client.shutdown(Duration::ZERO).unwrap();
        assert_eq!(block_on(pending).unwrap_err().kind(), ErrorKind::Shutdown);
        eventually(|| no_thread_is_left() && Arc::strong_count(&held) == 1);
    });
}

#[test]
fn at_the_thread_limit_an_upload_is_out_of_resources_and_later_ones_work() {
    if !child::is_current() {
        let server = Server::replying(|request| ok(&request.body));
        return child::rerun(&[("URL", &server.url("/"))]);
    }
    if getuid().is_root() {
        // The limit does not bind root. The client's threads inherit this thread's user.
        rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534)).unwrap();
    }
    let usual = getrlimit(Resource::Nproc);
    let allow_threads = |yes| {
        let current = if yes { usual.current } else { Some(0) };
        setrlimit(Resource::Nproc, Rlimit { current, ..usual }).unwrap();
    };
    let (url, client) = (std::env::var("URL").unwrap(), client());
    let put = |upload| client.put(&url).body(upload);
    let small = || Upload::from_reader(&b"small"[..], None);

    allow_threads(false);
    let error = put(small()).fail();
    assert_eq!(error.kind(), ErrorKind::OutOfResources);
    assert!(error.to_string().contains("limit on threads"), "{error}");

    // The same holds when the only thread there is stays blocked.
    allow_threads(true);
    let (reader, writer) = io::pipe().unwrap();
    let entered = Gate::new();
    let tell = entered.clone();
    let first = ReadWith(move |_: &mut [u8]| {
        tell.open();
        Ok(0)
    });
    let blocked = put(Upload::from_reader(first.chain(reader), None)).send();
    entered.wait();
    // A worker that is slow to start is joined by a spare, which at first has its parent's name.
    eventually(|| workers() == 1 && process::threads("moorline-spawn").len() == 1);
    allow_threads(false);
    assert_eq!(put(small()).fail().kind(), ErrorKind::OutOfResources);

    allow_threads(true);
    assert_eq!(put(small()).fetch().body(), "small");
    drop(writer);
    assert_eq!(block_on(blocked).unwrap().body(), "");
}
