//! The threads that a client starts: the hook that sees them, their cores, and their wake-ups.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use moorline::{Client, ClientBuilder, ThreadRole, Upload};
use moorline_tests::{builder, child, echo, eventually, ip, process, thread_name};
use parking_lot::Mutex;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::rig::{NOW, bounded, driven, driven_with, mirror};

#[test]
fn one_hook_sees_every_thread_with_its_role_in_either_mode() {
    use ThreadRole::{Dial, Dns, Io, Spawn, Upload};
    bounded(|| {
        let (settings, seen) = watched(thread_name);
        use_every_helper(&settings.io_threads(2).build().unwrap());
        eventually(|| seen.lock().len() >= 6);
        let names = ["dial", "dns", "spawn", "upload", "io-0", "io-1"];
        let roles = [Dial, Dns, Spawn, Upload, Io(0), Io(1)];
        let expected = roles.into_iter().zip(names.map(|name| format!("moorline-{name}")));
        assert_eq!(HashSet::<_>::from_iter(seen.lock().clone()), expected.clone().collect());

        let (settings, seen) = watched(thread_name);
        let (client, _driver) = driven_with(settings);
        use_every_helper(&client);
        assert_eq!(HashSet::<_>::from_iter(seen.lock().clone()), expected.take(4).collect());
    });
}

#[test]
fn a_hook_that_panics_stops_no_thread() {
    bounded(|| {
        let settings = || watched(|| panic!("in the hook")).0;
        use_every_helper(&settings().build().unwrap());
        let (client, _driver) = driven_with(settings());
        use_every_helper(&client);
    });
}

#[test]
fn on_thread_start_runs_on_the_drivers_thread_as_reactor_zero() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let hook = move |index| noted.lock().push((index, thread::current().id()));
    let _driven = driven_with(builder().on_thread_start(hook));
    assert_eq!(*seen.lock(), [(0, thread::current().id())]);
}

#[test]
fn the_helpers_keep_off_the_core_to_which_the_builder_is_pinned() {
    bounded(|| {
        let allowed = cores();
        let mut pinned = CpuSet::new();
        pinned.set(allowed[0]);
        sched_setaffinity(None, &pinned).unwrap();
        let (settings, seen) = watched(cores);
        let (client, _driver) = driven_with(settings);
        use_every_helper(&client);

        // A process that has one core gives them no other.
        let expected = if allowed.len() == 1 { &allowed } else { &allowed[1..] };
        assert!(seen.lock().len() >= 4);
        for (role, cores) in &*seen.lock() {
            assert_eq!(cores, expected, "{role:?}");
        }
        assert_eq!(cores(), [allowed[0]]);
    });
}

#[test]
fn the_helpers_stay_on_the_one_core_that_the_whole_process_is_confined_to() {
    child::isolated(|| {
        let (core, mut confined) = (cores()[0], CpuSet::new());
        confined.set(core);
        for thread in process::threads("") {
            sched_setaffinity(rustix::process::Pid::from_raw(thread.id), &confined).unwrap();
        }
        let (settings, seen) = watched(cores);
        drop(driven_with(settings));
        assert_eq!(*seen.lock(), [(ThreadRole::Dial, vec![core])]);
    });
}

#[test]
fn a_driven_client_has_no_io_thread() {
    child::isolated(|| {
        let (server, (client, _driver)) = (mirror(), driven());
        client.get(server.url("/")).send().wait().unwrap();
        let names = process::threads("moorline-").into_iter().map(|thread| thread.name);
        assert_eq!(Vec::from_iter(names), ["moorline-dial"]);
    });
}

/// Sockets are written with `send`, so each `write` of this thread is a wake-up.
#[test]
fn a_warm_request_from_the_drivers_thread_wakes_nobody() {
    fn writes() -> String {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find(|line| line.starts_with("syscw")).unwrap().to_owned()
    }
    bounded(|| {
        let server = mirror();
        let (client, mut driver) = driven_with(builder().connection_ttl(Duration::MAX));
        let get = || client.get(server.url("/")).send();
        get().wait().unwrap();
        let before = writes();
        driver.block_on(async { get().await.and(get().await) }).unwrap();
        driver.prepare_to_sleep();
        driver.end_sleep();
        let pending = get();
        driver.turn(NOW);
        pending.wait().unwrap();
        assert_eq!(writes(), before);

        driver.prepare_to_sleep();
        get().wait().unwrap();
        assert_ne!(writes(), before, "a wake-up is not counted");
    });
}

type Seen<T> = Arc<Mutex<Vec<(ThreadRole, T)>>>;

/// Settings whose hook notes each thread's role, and what `look` returns there.
fn watched<T: Send + 'static>(look: fn() -> T) -> (ClientBuilder, Seen<T>) {
    let seen = Seen::default();
    let noted = seen.clone();
    let settings = builder().resolver(|_: &str| Ok(vec![ip(1)])).on_each_thread(move |role| {
        let found = look();
        noted.lock().push((role, found));
    });
    (settings, seen)
}

/// Uploads a reader to a name that must be looked up.
fn use_every_helper(client: &Client) {
    let (server, upload) = (echo(), Upload::from_reader(io::Cursor::new("data"), None));
    let response = client.put(server.url_at("looked-up.test", "/")).body(upload).send().wait();
    assert_eq!(response.unwrap().body(), "data");
}

fn cores() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect()
}
