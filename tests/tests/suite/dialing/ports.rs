//! Ephemeral ports, in a network namespace that has few of them.

use std::process::Command;
use std::{env, fs, thread};

use moorline_tests::{Audited, Server, builder, echo_target, loopback, success};

#[test]
#[ignore = "needs `unshare`, `ip`, and the right to make a network namespace"]
fn with_a_local_address_each_port_still_serves_every_server() {
    if env::var_os(MARKER).is_none() {
        return rerun_in_a_namespace();
    }
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
    fs::write("/proc/sys/net/ipv4/ip_local_port_range", "40000 40099").unwrap();

    let servers =
        [1, 2, 3, 4].map(|n| Server::builder().at(loopback(1, 8000 + n)).start(echo_target));
    let builder = builder().local_address(loopback(9, 0).ip()).max_per_route(60).max_total(240);
    let client = Audited::new(builder);
    servers.iter().for_each(|server| success(client.warm_up(server.url("/"), 60)));
    assert_eq!(client.stats().available, 240);
}

fn rerun_in_a_namespace() {
    let output = Command::new("unshare")
        .args(["--user", "--map-root-user", "--net"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--ignored"])
        .env(MARKER, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

const MARKER: &str = "MOORLINE_TEST_NAMESPACE";
