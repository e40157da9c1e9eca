//! A client, and all that it has handed out, in the child of a `fork`.

#![allow(unsafe_code, reason = "only `libc` offers `fork`")]

use std::io::Read;
use std::panic;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use moorline::{Error, ErrorKind, ResponseExt, Upload};
use moorline_tests::{
    Fetch, Gate, Launch, PATIENCE, Server, audited, beginning, block_on, builder, failure, holding,
    https, scenario, success, text,
};
use rustix::process::{Pid, WaitOptions, waitpid};

/// Runs `body` on `state` in a forked child, which must pass. Returns the parent's own `state`.
fn in_fork<T>(state: T, body: impl FnOnce(T)) -> T {
    // SAFETY: the child leaves through `_exit`, and glibc keeps its allocator usable there.
    let Some(child) = Pid::from_raw(unsafe { libc::fork() }) else {
        // SAFETY: it takes a plain number. It ends a child that hangs.
        unsafe { libc::alarm(PATIENCE.as_secs() as u32) };
        let has_failed = panic::catch_unwind(AssertUnwindSafe(|| body(state))).is_err();
        // SAFETY: it ends the process and runs nothing else.
        unsafe { libc::_exit(has_failed.into()) }
    };
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0), "{status:?}");
    state
}

#[track_caller]
fn assert_refused(error: Error) {
    assert_eq!(error.kind(), ErrorKind::Shutdown);
    assert!(error.to_string().contains("build a new client"), "{error}");
}

#[test]
fn after_a_fork_a_driver_does_nothing_and_the_parent_goes_on() {
    scenario(|| {
        let gate = Gate::new();
        let server = https().start(holding(&gate));
        let driven = || builder().io_threads(1).build_driven().unwrap();
        let (client, driver) = driven();
        client.warm_up(server.url("/"), 2).wait().unwrap();
        let held = client.get(server.url("/held")).send();

        let (mut driver, held) = in_fork((driver, held), |(mut driver, held)| {
            assert!(!driver.turn(None));
            assert_refused(driver.block_on(held).unwrap_err());
            assert_refused(client.spawn_local(async {}).unwrap_err());
            drop(driver);
            let (client, _driver) = driven();
            client.get(server.url("/child")).send().wait().unwrap();
        });

        gate.open();
        assert_eq!(driver.block_on(held).unwrap().body(), "/held");
        assert!(client.post(server.url("/")).send().wait().unwrap().info().reused);
        assert_eq!(server.targets().iter().filter(|target| *target == "/held").count(), 1);
    });
}

#[test]
fn after_a_fork_every_call_fails_or_does_nothing_and_the_parent_goes_on() {
    scenario(|| {
        let gate = Gate::new();
        let server = https().start(holding(&gate));
        let halfway = Server::start({
            let gate = gate.clone();
            move |mut peer| {
                peer.request()?;
                peer.send(beginning(4, ""))?;
                peer.wait_for(&gate).and_then(|()| peer.more("rest"))
            }
        });
        let (client, url) = (builder().launch(), &server.url("/"));
        let held = [(); 2].map(|()| client.get(server.url("/held")).send());
        let lease = success(client.lease(url).acquire());
        let body = success(client.get(halfway.url("/")).send_streaming()).into_body();
        let (sender, upload) = Upload::channel(None);
        let uploading = client.put(url).body(upload).send();
        success(client.warm_up(url, 5));

        let state = (client, held, lease, body, sender);
        let (client, held, lease, mut body, mut sender) = in_fork(state, |state| {
            let (client, [waited, dropped], lease, mut body, mut sender) = state;
            assert_refused(client.get(url).fail());
            assert_refused(client.get(url).send_then(|_| ()).unwrap_err());
            assert_refused(failure(client.lease(url).acquire()));
            assert_refused(failure(client.warm_up(url, 9)));
            assert_refused(lease.get(url).fail());
            assert_refused(waited.wait().unwrap_err());
            assert_refused(body.read(&mut [0]).unwrap_err().downcast().unwrap());
            assert_refused(block_on(sender.send("child")).unwrap_err());
            assert_refused(client.set_max_total(1).unwrap_err());
            assert_refused(client.set_min_idle(url, 9).unwrap_err());
            assert_refused(client.route_stats(url).unwrap_err());
            assert_refused(client.shutdown(Duration::ZERO).unwrap_err());
            assert_eq!((client.close_idle(Duration::ZERO), client.close_expired()), (0, 0));
            assert_eq!((client.stats().leased, client.snapshot().routes.len()), (0, 0));
            drop((dropped, lease, body, sender, client));

            assert_eq!(text(audited().get(server.url("/child")).send()), "/child");
        });

        gate.open();
        assert_eq!(held.map(text), ["/held"; 2]);
        assert_eq!(text(lease.get(url).send()), "/");
        assert_eq!(std::io::read_to_string(&mut body).unwrap(), "rest");
        block_on(sender.send("parent")).unwrap();
        sender.finish();
        success(uploading);
        assert!(client.post(url).fetch().info().reused);
    });
}
