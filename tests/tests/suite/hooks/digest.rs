//! Digest authentication: against a server that does the sums of RFC 7616 itself, and against Apache.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use moorline::{Client, ClientBuilder, ErrorKind, Hedge, Replay, ResponseExt, Upload, Url};
use moorline_tests::{
    Fetch, Gate, Launch, Reply, Request, Scratch, Server, apache, block_on, builder, client,
    finish, ms, ok, redirect, response,
};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::values;

fn logging_in() -> ClientBuilder {
    builder().digest_auth("me", "hunter2")
}

/// The parameters of a request's Digest answer. None of ours holds a comma or a quote.
fn answer(request: &Request) -> Option<HashMap<&str, &str>> {
    let pairs = request.header("authorization")?.strip_prefix("Digest ")?.split(", ");
    let pairs = pairs.filter_map(|pair| pair.split_once('='));
    Some(pairs.map(|(name, value)| (name, value.trim_matches('"'))).collect())
}

fn hash(parts: &[&str]) -> String {
    hex::encode(Sha256::digest(parts.join(":")))
}

/// A server's state. The first part of each path is its realm, and every user's password is `hunter2`.
#[derive(Default)]
struct Guard {
    /// How many answers one nonce is good for.
    uses: usize,
    /// The counts that have been used with each nonce that it has given out.
    nonces: Vec<HashSet<String>>,
}

impl Guard {
    fn reply(&mut self, request: &Request) -> Reply {
        let realm = request.target.split(['/', '?']).nth(1).unwrap();
        let is_right = |it: &HashMap<&str, &str>| {
            let secret = hash(&[it["username"], realm, "hunter2"]);
            let asked = hash(&[request.method.as_str(), &request.target]);
            it["response"] == hash(&[&secret, it["nonce"], it["nc"], it["cnonce"], "auth", &asked])
        };
        let right = answer(request).filter(is_right);
        if let Some(answer) = &right {
            let counts = &mut self.nonces[answer["nonce"].parse::<usize>().unwrap()];
            if counts.len() < self.uses && counts.insert(answer["nc"].to_owned()) {
                return match request.target.split_once("?to=") {
                    Some((_, location)) => redirect(307, location),
                    None => ok([answer["username"].as_bytes(), &request.body].concat()),
                };
            }
        }
        let (nonce, stale) = (self.nonces.len(), right.is_some());
        self.nonces.push(HashSet::new());
        let challenge = format!(
            r#"Digest realm="{realm}", nonce="{nonce}", qop="auth", algorithm=SHA-256, stale={stale}"#
        );
        response(401, &[("WWW-Authenticate", &challenge)], "who are you")
    }
}

fn guarded(uses: usize) -> Server {
    let guard = Mutex::new(Guard { uses, ..Guard::default() });
    Server::replying(move |request| guard.lock().reply(request))
}

/// A server that gives every request a 401 with these challenges.
fn challenging(challenges: &'static [&str]) -> Server {
    let fields = Vec::from_iter(challenges.iter().map(|it| ("WWW-Authenticate", *it)));
    Server::replying(move |_| response(401, &fields, ""))
}

fn attempts(client: &Client, url: &str) -> u32 {
    client.get(url).succeed().attempts
}

#[test]
fn a_client_is_challenged_only_when_it_has_no_good_nonce() {
    let (server, client) = (guarded(3), logging_in().launch());
    assert_eq!(client.post(server.url("/a?b=c d")).body(" too").fetch().body(), "me too");
    assert_eq!([(); 5].map(|()| attempts(&client, &server.url("/a"))), [1, 1, 2, 1, 1]);
}

#[test]
fn requests_at_once_all_get_in_though_nonces_last_once_and_realms_differ() {
    let (server, client) = (guarded(1), logging_in().launch());
    for _ in 0..3 {
        let urls = (0..30).map(|number| server.url(&format!("/realm{}", number % 3)));
        finish(Vec::from_iter(urls.map(|url| client.get(url).send())));
    }
    assert_eq!(server.requests().len(), 2 * 90);
}

#[test]
fn a_wrong_password_is_tried_once_and_a_nonce_that_is_always_stale_twice() {
    for (server, password, tries) in [(guarded(9), "wrong", 1), (guarded(0), "hunter2", 2)] {
        let client = builder().digest_auth("me", password).launch();
        for round in 1..=2 {
            let response = client.get(server.url("/a")).try_fetch().unwrap();
            assert_eq!(
                (response.status().as_u16(), &**response.body()),
                (401, &b"who are you"[..])
            );
            assert_eq!(server.requests().iter().filter_map(answer).count(), round * tries);
        }
    }
}

#[test]
fn a_request_that_cannot_go_again_gets_its_401_and_lets_the_next_one_in() {
    let upload = || Upload::from_reader(&b" too"[..], None);
    let [first, second] = [guarded(9), guarded(9)];
    let client = logging_in().launch();
    let streamed = || client.put(first.url("/a")).body(upload());
    let once_only = || client.post(second.url("/a")).body(" too").replay(Replay::Never);
    for request in [&streamed as &dyn Fn() -> _, &once_only] {
        assert_eq!(request().try_fetch().unwrap().status(), 401);
        assert_eq!(request().fetch().body(), "me too");
    }
    assert_eq!([first, second].map(|server| server.requests().len()), [2, 2]);
}

#[test]
fn each_hop_on_the_origin_is_answered_and_no_other_origin_is() {
    let (home, other) = (guarded(9), guarded(9));
    let (near, far) = (home.url("/a?to=/b?to=/c"), home.url(&format!("/a?to={}", other.url("/a"))));
    let (plain, with_login) = (client(), logging_in().launch());
    let own = |url| plain.get(url).digest_auth("me", "hunter2");
    for request in [with_login.get(&near), own(&near)] {
        assert_eq!(request.fetch().body(), "me");
    }
    for request in [with_login.get(&far), own(&far)] {
        assert_eq!(request.try_fetch().unwrap().status(), 401);
    }
    assert_eq!(values(&other, "authorization"), ["", ""]);
}

#[test]
fn the_clients_login_stays_with_its_base_url_and_out_of_lanes_that_are_somebody_else() {
    let (home, other) = (guarded(9), guarded(9));
    let elsewhere: Url = other.url("/a").parse().unwrap();
    let base = other.url("/");
    let client = (logging_in().base_url(home.url("/")))
        .lane("same", |lane| lane)
        .lane("guest", |lane| lane.default_header("Authorization", "Bearer guest"))
        .lane("you", |lane| lane.digest_auth("you", "hunter2"))
        .lane("abroad", |lane| lane.base_url(base))
        .launch();
    assert_eq!(client.lane("same").get("a").fetch().body(), "me");
    assert_eq!(client.lane("you").get("a").fetch().body(), "you");
    for request in
        [client.lane("guest").get("a"), client.lane("abroad").get("a"), client.get(&elsewhere)]
    {
        let response = request.try_fetch().unwrap();
        assert_eq!((response.status().as_u16(), response.info().attempts), (401, 1));
    }
    assert_eq!(values(&other, "authorization"), ["", ""]);
    assert_eq!(client.get(&elsewhere).digest_auth("you", "hunter2").fetch().body(), "you");
}

#[test]
fn the_last_login_that_was_given_is_the_one_that_is_sent() {
    let server = guarded(9);
    let hooked = || builder().on_unauthorized(|_, _, refresh| refresh.bearer_auth("hook"));
    let client = hooked().default_header("Authorization", "default");
    let client = client.digest_auth("me", "hunter2").launch();
    assert_eq!(client.get(server.url("/a")).fetch().body(), "me");
    let request = client.get(server.url("/a").replace("://", "://url:pw@")).bearer_auth("early");
    assert_eq!(request.digest_auth("you", "hunter2").fetch().body(), "you");
    let request = hooked().launch().get(server.url("/a")).digest_auth("you", "hunter2");
    assert_eq!(request.fetch().body(), "you");
    let is_digest_or_none = |it: &String| it.is_empty() || it.starts_with("Digest ");
    assert!(values(&server, "authorization").iter().all(is_digest_or_none));

    let server = guarded(9);
    client.get(server.url("/a")).bearer_auth("own").try_fetch().unwrap();
    let client = logging_in().on_unauthorized(|_, _, it| it.bearer_auth("hook")).launch();
    client.get(server.url("/a")).try_fetch().unwrap();
    assert_eq!(values(&server, "authorization"), ["Bearer own", "", "Bearer hook"]);
}

#[test]
fn the_answer_covers_what_hooks_have_changed_and_is_marked_secret() {
    let (server, seen) = (guarded(9), Arc::new(Mutex::new(String::new())));
    let record = seen.clone();
    let settings = logging_in().before_attempt(|attempt| Ok(attempt.add_query([("k", "v")])?));
    let settings = settings.on_head(move |it, _| *record.lock() = format!("{:?}", it.headers()));
    assert_eq!(settings.launch().get(server.url("/a")).fetch().body(), "me");
    assert!(seen.lock().contains(r#""authorization": Sensitive"#), "{seen:?}");
}

#[test]
fn a_hedges_copy_answers_the_challenge_too() {
    let guard = Mutex::new(Guard { uses: 9, ..Guard::default() });
    let server = Server::start(move |mut peer| {
        loop {
            let request = peer.request()?;
            if answer(&request).is_some_and(|it| it["nc"] == "00000001") {
                return peer.wait_for_close();
            }
            let reply = guard.lock().reply(&request);
            peer.send(reply)?;
        }
    });
    let client = logging_in().hedge(Hedge::after(ms(200))).launch();
    assert_eq!(client.get(server.url("/a")).fetch().body(), "me");
}

#[test]
fn a_hedge_that_is_refused_does_not_beat_the_attempt_that_is_being_served() {
    let (guard, refused) = (Mutex::new(Guard { uses: 9, ..Guard::default() }), Gate::new());
    let server = Server::start(move |mut peer| {
        loop {
            let request = peer.request()?;
            let reply = guard.lock().reply(&request);
            match answer(&request).map(|it| it["nc"]) {
                Some("00000001") => {
                    peer.wait_for(&refused)?;
                    peer.delay(ms(100))?;
                    peer.send(reply)?;
                }
                // As a replica would that does not know the nonce.
                Some(_) => {
                    peer.send(response(
                        401,
                        &[("WWW-Authenticate", "Digest realm=a, nonce=0")],
                        "",
                    ))?;
                    refused.open();
                }
                None => peer.send(reply)?,
            }
        }
    });
    let client = logging_in().hedge(Hedge::after(ms(200))).launch();
    assert_eq!(client.get(server.url("/a")).fetch().body(), "me");
}

#[test]
fn a_session_keeps_the_key_of_its_first_answer() {
    let server = Server::replying(|request| match answer(request) {
        Some(_) => ok(""),
        None => {
            let challenge = "Digest realm=r, nonce=n, qop=auth, algorithm=SHA-256-sess";
            response(401, &[("WWW-Authenticate", challenge)], "")
        }
    });
    let client = logging_in().launch();
    assert_eq!([(); 2].map(|()| attempts(&client, &server.url("/"))), [2, 1]);
    let requests = server.requests();
    let [first, second] = [1, 2].map(|index| answer(&requests[index]).unwrap());
    let key = hash(&[&hash(&["me", "r", "hunter2"]), "n", first["cnonce"]]);
    let sum = hash(&[&key, "n", "00000002", second["cnonce"], "auth", &hash(&["GET", "/"])]);
    assert_eq!(second["response"], sum);
}

#[test]
fn the_answer_to_a_connect_names_its_target() {
    let server = challenging(&["Digest realm=r, nonce=n"]);
    _ = block_on(logging_in().launch().connect(server.url("/"), "db.test:5432").send_upgrade());
    assert_eq!(answer(&server.requests()[1]).unwrap()["uri"], "db.test:5432");
}

#[test]
fn a_lane_without_the_login_does_not_get_the_header_that_it_replaced() {
    let server = guarded(9);
    let settings = logging_in().base_url(server.url("/").replace("://", "://me:hunter2@"));
    let client = settings.lane("keyed", |lane| lane.secret_default_header("x-key", "k")).launch();
    client.lane("keyed").get("a").try_fetch().unwrap();
    assert_eq!(values(&server, "authorization"), [""]);
}

#[test]
fn challenges_are_read_as_servers_write_them() {
    for (challenges, algorithm) in [
        (&[r#"digest Realm="r",nonce="n",qop="auth-int, auth""#][..], Some("MD5")),
        (&[r#"Digest realm=r, nonce=n, qop=auth, algorithm="sha-256""#], Some("SHA-256")),
        (&[r#"Basic realm="r", Digest realm="r", nonce="n", qop="auth""#], Some("MD5")),
        (&["Negotiate abc==", "Digest realm=r, nonce=n, qop=auth, algorithm=md5"], Some("MD5")),
        (
            &[
                "Digest realm=r, nonce=n, qop=auth, algorithm=SHA-3",
                "Digest realm=r, nonce=n, qop=auth, algorithm=SHA-512-256-SESS",
                "Digest realm=r, nonce=n, qop=auth, algorithm=MD5",
            ],
            Some("SHA-512-256-sess"),
        ),
        (&["Negotiate abc==, Digest realm=r, nonce=n, qop=auth, NTLM abc=="], Some("MD5")),
        (&[r#"Digest realm="r", nonce="n""#], None),
    ] {
        let server = challenging(challenges);
        logging_in().launch().get(server.url("/")).try_fetch().unwrap();
        let second = &server.requests()[1];
        assert_eq!(answer(second).unwrap().get("algorithm").copied(), algorithm, "{challenges:?}");
    }
}

#[test]
fn a_server_that_asks_for_basic_is_never_given_the_password() {
    let server = challenging(&[r#"Basic realm="r""#]);
    assert_eq!(logging_in().launch().get(server.url("/")).try_fetch().unwrap().status(), 401);
    assert_eq!(values(&server, "authorization"), [""]);
}

#[test]
fn a_challenge_that_cannot_be_answered_is_an_error_with_its_reason() {
    for (challenge, reason) in [
        (&["Digest realm=r, nonce=n, algorithm=SHA-3"], "algorithm"),
        (&["Digest realm=r, nonce=n, qop=auth-int"], "auth-int"),
        (&["Digest realm=r, nonce=n, algorithm=SHA-256"], "no `qop`"),
        (&["Digest realm=r, nonce=n, algorithm=MD5-sess"], "no `qop`"),
        (&["Digest realm=r"], "`nonce`"),
        (&[r#"Digest realm="Bücher", nonce=n"#], "not ASCII"),
        (&[r#"Digest realm="r, nonce=n"#], "malformed"),
    ] {
        let server = challenging(challenge);
        let request = logging_in().launch().get(server.url("/"));
        let shown = format!("{request:?}");
        let error = request.fail();
        assert_eq!((error.kind(), error.status().unwrap().as_u16()), (ErrorKind::Protocol, 401));
        let shown = format!("{shown} {error} {error:?}");
        assert!(shown.contains(reason) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
#[ignore = "needs Apache httpd"]
fn apache_takes_our_answers() {
    let scratch = Scratch::new();
    scratch.write("page", "secret");
    // The MD5 of `me:the realm:hunter2`.
    scratch.write("users", "me:the realm:ba21e123aa0458a2e908f70bb1668eb6\n");
    let modules = ["auth_digest", "authn_core", "authn_file", "authz_user"];
    let settings = r#"<Location />
        AuthType Digest
        AuthName "the realm"
        AuthUserFile users
        Require valid-user
        </Location>"#;
    let (_daemon, address) = apache(scratch, &modules, settings);
    let (url, client) =
        (format!("http://{address}/page?q=a b"), logging_in().http1_only().launch());
    assert_eq!([(); 3].map(|()| attempts(&client, &url)), [2, 1, 1]);
    assert_eq!(client.post(&url).body("x").fetch().body(), "secret");
    assert_eq!(client.get(&url).digest_auth("me", "wrong").try_fetch().unwrap().status(), 401);
}
