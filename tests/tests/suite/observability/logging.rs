//! What the log tells, and what neither it nor an error may.

use std::fmt::Write;

use log::Level;
use moorline::{Proxy, ResponseExt};
use moorline_tests::{
    Audited, Fetch, Refusing, SHORT, Server, audited, block_on, builder, eventually, logs, ok,
    response, scenario,
};

#[test]
fn the_debug_log_tells_each_connections_story() {
    scenario(|| {
        logs::capture();
        let server =
            Server::replying(|it| if it.target == "/close" { ok("").closing() } else { ok("") });
        let client = audited();
        client.get(server.url("/keep-alive")).fetch();
        let id = client.get(server.url("/close")).fetch().info().connection_id.unwrap();

        let subject = format!("connection #{id} to http://{} ", server.address());
        eventually(|| logs::lines(Level::Debug).iter().any(|line| line.contains(" closed: ")));
        let lines = logs::lines(Level::Debug);
        let story = Vec::from_iter(lines.iter().filter_map(|line| line.strip_prefix(&subject)));
        let [opened, "reused", closed] = story[..] else { panic!("{lines:#?}") };
        assert!(opened.starts_with("opened on moorline-io-"), "{opened}");
        assert_eq!(closed, format!("closed: {}", moorline::CloseReason::ServerDeclined));
        assert_eq!(logs::lines(Level::Info), [""; 0], "a healthy client is quiet");
    });
}

#[test]
fn the_debug_log_tells_why_a_connection_could_not_be_opened() {
    scenario(|| {
        logs::capture();
        let (refusing, client) = (Refusing::new(), audited());
        client.get(refusing.url("/")).fail();
        let tells =
            |line: &String| line.contains("could not be opened") && line.contains("refused");
        eventually(|| logs::lines(Level::Debug).iter().any(tells));
    });
}

#[test]
fn no_secret_is_in_the_log_in_an_error_or_in_debug_output() {
    // The second is how both `user:hunter2` and `name:hunter2` end in Basic authentication.
    const SECRETS: [&str; 2] = ["hunter2", "podW50ZXIy"];
    scenario(|| {
        logs::capture();
        let refusing = Refusing::new();
        let server = Server::start(|mut peer| {
            loop {
                match peer.request()?.target.split('/').nth(1) {
                    Some("good") => peer.send(ok(""))?,
                    Some("garbled") => {
                        peer.send(response(200, &[("Set-Cookie", "hunter2\0")], ""))?
                    }
                    Some("moved") => peer.send(response(
                        302,
                        &[("Location", "ftp://user:hunter2@x/hunter2")],
                        "",
                    ))?,
                    Some("silent") => peer.wait_for_close()?,
                    _ => return peer.reset(),
                }
            }
        });
        let builder = builder().default_header("x-api-key", "hunter2").read_timeout(SHORT);
        let mut shown = format!("{builder:?}");
        let client = Audited::new(builder);

        let url = |scheme, address, page| {
            format!("{scheme}://user:hunter2@{address}/{page}/hunter2?key=hunter2")
        };
        let at = |page| client.post(url("http", server.address(), page));
        let proxy = Proxy::all(&format!("http://name:hunter2@{}", refusing.address())).unwrap();
        for request in [
            at("good"),
            at("garbled"),
            at("moved"),
            at("silent"),
            at("reset"),
            at("good").header("cookie", "hunter2\r\n"),
            at("good").header("authorization: hunter2", ""),
            at("good").proxy(proxy),
            client.get(url("http", refusing.address(), "")),
            client.get(url("ftp", server.address(), "")),
            client.get("http://user:hunter2@localhost:99999/"),
            client.get("user:hunter2@localhost/"),
        ] {
            let request =
                request.header("cookie", "id=hunter2").state_token("hunter2").body("hunter2");
            write!(shown, "\n{request:?}").unwrap();
            match block_on(request.send()) {
                Ok(answer) => write!(shown, "\n{answer:?}").unwrap(),
                Err(error) => {
                    write!(shown, "\n{:?}", error.info()).unwrap();
                    let first: &dyn std::error::Error = &error;
                    for error in std::iter::successors(Some(first), |error| error.source()) {
                        write!(shown, "\n{error} {error:?}").unwrap();
                    }
                }
            }
        }
        write!(shown, "\n{client:?} {:?}", client.snapshot()).unwrap();
        drop(client);

        let head = &server.requests()[0].head;
        assert!(
            SECRETS.iter().all(|secret| head.contains(secret)),
            "the secrets were not sent: {head}"
        );
        let logged = logs::lines(Level::Trace);
        assert!(!logged.is_empty());
        for line in shown.lines().chain(logged.iter().map(String::as_str)) {
            assert!(!SECRETS.iter().any(|secret| line.contains(secret)), "a secret is in: {line}");
        }
    });
}
