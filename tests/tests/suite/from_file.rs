//! Settings that serde reads and writes.

use std::time::Duration;

use moorline::{ClientSettings, ErrorKind, Hedge};
use moorline_tests::{
    Fetch, Launch, Server, arrival, builder, eventually, holding_for_ever, last_request, ms, ok,
    response,
};

const FULL: &str = r#"
io_threads = 1
max_total = 300
max_body_size = 1_000_000
timeout = "1.5s"
lease_timeout = "250ms"
idle_timeout = "2 min"
connection_ttl = "never"
drain_timeout = 0
https_only = false
hedge = "adaptive"
base_url = "https://user:hunter2@example.com/v2/"
proxy = "http://user:hunter2@proxy.example.com:3128"
retry = { times = 3, first_backoff = "10ms" }
retry_budget = { ratio = 0.25, reserve = 4 }

[headers]
x-api-key = "hunter2"

[[routes]]
url = "https://db.example.com/?key=hunter2"
route_limit = 4

[lanes.cancel]
max_per_route = 2
hedge = "5ms"
routes = [{ url = "/", min_idle = 2 }]

[lanes.plain]
"#;

fn read(toml: &str) -> ClientSettings {
    toml::from_str(toml).unwrap()
}

/// The error for the same settings in TOML and in JSON, which must say the same.
#[track_caller]
fn refusal(toml: &str) -> String {
    let error = toml::from_str::<ClientSettings>(toml).unwrap_err();
    let json = toml::from_str::<serde_json::Value>(toml).unwrap().to_string();
    let of_json = serde_json::from_str::<ClientSettings>(&json).unwrap_err().to_string();
    assert!(of_json.starts_with(error.message()), "{of_json}");
    let all = format!("{error} {error:?} {of_json}");
    assert!(!all.contains("hunter2"), "{all}");
    error.message().to_owned()
}

#[test]
fn what_is_written_is_read_back_in_toml_and_json() {
    let mut settings = read(FULL);
    assert_eq!(settings.lanes["cancel"].hedge, Some(Hedge::after(ms(5))));
    settings.read_timeout = Some(Duration::new(40_000_000, 1));
    settings.max_pending = Some(usize::MAX);
    for settings in [settings, ClientSettings::default()] {
        assert_eq!(read(&toml::to_string(&settings).unwrap()), settings);
        let json = serde_json::to_string(&settings).unwrap();
        assert_eq!(serde_json::from_str::<ClientSettings>(&json).unwrap(), settings);
    }
    assert_eq!(
        serde_json::to_string(&read("timeout = '0.25s'")).unwrap(),
        r#"{"timeout":"250ms"}"#
    );
}

#[test]
fn durations_are_read_as_people_write_them() {
    for (text, millis) in [
        ("250ms", 250),
        ("250 ms", 250),
        ("1.5s", 1_500),
        (" 30 Seconds ", 30_000),
        ("2 min", 120_000),
        ("5M", 300_000),
        ("1h 30m", 5_400_000),
    ] {
        assert_eq!(read(&format!("timeout = '{text}'")).timeout, Some(ms(millis)), "{text}");
    }
    assert_eq!(read("timeout = 'never'").timeout, Some(Duration::MAX));
}

#[test]
fn an_unknown_or_bad_key_is_refused_by_name_and_no_secret_is_quoted() {
    for (toml, expected) in [
        ("max_totl = 5", "`max_totl` is unknown; the keys here are: io_threads,"),
        ("[lanes.cancel]\nio_threads = 1", "`lanes.cancel.io_threads` is unknown"),
        ("[[routes]]\nurl = 'http://a'\n[[routes]]\nmin_idle = 1", "`routes[1].url` is missing"),
        ("retry = { first_backoff = '1s' }", "`retry.times` is missing"),
        ("max_total = -1", "`max_total` must be a whole number"),
        ("max_total = 'hunter2'", "`max_total` must be a whole number"),
        ("timeout = 30", r#"`timeout` is a number without a unit"#),
        ("timeout = '1.5'", r#"write "1.5s" or "1.5ms""#),
        ("timeout = '-1s'", "`timeout` must be a duration"),
        ("timeout = '5 hunter2'", "`timeout` must be a duration"),
        ("hedge = true", r#""adaptive" or "never""#),
        ("proxy = ['http://u:hunter2@p']", "`proxy` must be text"),
        ("headers = 'Authorization: hunter2'", "`headers` must be a table"),
        ("routes = ['http://u:hunter2@a']", "`routes[0]` must be a table"),
        ("[routes.'http://u:hunter2@a']", "`routes` must be a list"),
        ("'http://u:hunter2@a' = 1", "`http…` is unknown"),
        ("proxy = 'http://u:hunter2@p'\nnope = 1", "`nope` is unknown"),
    ] {
        let message = refusal(toml);
        assert!(message.contains(expected), "{message}");
    }
    assert!(!format!("{:?}", read(FULL)).contains("hunter2"));
}

#[test]
fn build_refuses_a_value_that_cannot_work_by_name() {
    for (toml, expected) in [
        ("io_threads = 0", "`io_threads`"),
        ("timeout = '0s'", "`timeout`"),
        ("tcp_keepalive_retries = 3", "needs `tcp_keepalive`"),
        ("interface = ''", "`interface`"),
        ("proxy = 'ftp://u:hunter2@p'", "`proxy`"),
        ("base_url = 'ftp://u:hunter2@a'", "`base_url`"),
        ("headers = { x-key = \"hunter2\\n\" }", "`x-key`"),
        ("routes = [{ url = 'ftp://u:hunter2@a' }]", "`routes[0].url`"),
        ("routes = [{ url = 'http://a', route_limit = 0 }]", "`route_limit`"),
        ("lanes.slow.read_timeout = 0", "\"slow\": `read_timeout`"),
    ] {
        let error = builder().settings(&read(toml)).build().unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(text.contains(expected) && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn the_settings_take_effect_between_earlier_and_later_calls() {
    let (held, busy) = (holding_for_ever(), Server::replying(|_| response(503, &[], "")));
    let warm = Server::replying(|_| ok(""));
    let settings = read(&format!(
        "lease_timeout = '10ms'\nmax_redirects = 1\nretry = {{ times = 2, longest_backoff = 0 }}\n\
         headers = {{ x-team = 'rope' }}\nuser_agent = 'file'\n\
         routes = [{{ url = '{}', route_limit = 1 }}]\n\
         [lanes.warm]\nbase_url = '{}'\nroutes = [{{ url = '/', min_idle = 2 }}]",
        held.url("/"),
        warm.url("/v2/"),
    ));
    let client = builder()
        .lease_timeout(Duration::MAX)
        .settings(&settings)
        .user_agent("code")
        .lane("warm", |lane| lane.default_header("x-lane", "code"))
        .launch();

    let _holder = client.get(held.url("/held")).send();
    arrival(&held, "/held");
    let error = client.get(held.url("/")).fail();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::LeaseTimeout, Some("route_limit")));
    assert_eq!(client.get(busy.url("/")).succeed().retries, 2);

    eventually(|| warm.accepts() >= 2);
    client.lane("warm").get("orders").fetch();
    let request = last_request(&warm);
    assert_eq!((&*request.target, request.header("x-lane")), ("/v2/orders", Some("code")));
    assert_eq!(
        [request.header("x-team"), request.header("user-agent")],
        [Some("rope"), Some("code")]
    );
}

#[test]
fn fetch_takes_its_file_as_editors_save_it_and_shows_no_line_of_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        moorline_examples::read_settings(file.path()).map_err(|error| error.to_string())
    };
    let text = include_str!("../../../examples/fetch.toml");
    let windows = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
    let utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| Vec::from_iter(windows.encode_utf16().flat_map(to_bytes));
    for bytes in
        [text.as_bytes(), windows.as_bytes(), &utf16(u16::to_le_bytes), &utf16(u16::to_be_bytes)]
    {
        let settings = load(bytes).unwrap();
        assert_eq!((settings.timeout, settings.routes[0].route_limit), (Some(ms(1_500)), Some(2)));
    }
    assert!(load(&utf16(u16::to_le_bytes)[2..]).unwrap_err().contains("save it as UTF-8"));
    let error = load(b"timeout = '1s'\nproxy = http://u:hunter2@p").unwrap_err();
    assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_key_that_is_given_twice_or_as_infinity_is_not_passed_over() {
    for (json, expected) in [
        (r#"{"timeout": "1s", "timeout": "2s"}"#, "`timeout` is given twice"),
        (r#"{"lanes": {"a": {"max_pending": 1}, "a": {}, "b": {}}}"#, "`lanes.a` is given twice"),
        (r#"{"routes": [{"url": "/", "url": "/"}, {}]}"#, "`routes[0].url` is given twice"),
    ] {
        let message = serde_json::from_str::<ClientSettings>(json).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    for key in ["timeout", "max_total", "lanes.slow.read_timeout"] {
        for number in ["inf", "nan"] {
            let error = toml::from_str::<ClientSettings>(&format!("{key} = {number}")).unwrap_err();
            assert!(error.message().contains(&format!("`{key}` must be finite")), "{error}");
        }
    }
}

#[test]
fn never_is_refused_where_it_could_mean_off() {
    for (toml, key) in [
        ("busy_poll = 'never'", "`busy_poll`"),
        ("dns_cache_time = 'never'", "`dns_cache_time`"),
        ("lanes.a.retry = { times = 1, first_backoff = 'never' }", "`retry.first_backoff`"),
    ] {
        let message = builder().settings(&read(toml)).build().unwrap_err().to_string();
        assert!(message.contains(key) && message.contains("write 0"), "{message}");
    }
}

#[test]
fn a_route_without_its_scheme_is_not_taken_for_the_base_urls() {
    for base in ["", "base_url = 'https://api.example.com'"] {
        let toml = format!("{base}\nroutes = [{{ url = 'db.example.com', route_limit = 1 }}]");
        let message = builder().settings(&read(&toml)).build().unwrap_err().to_string();
        assert!(message.contains("`routes[0].url`"), "{message}");
    }
}

#[test]
fn a_files_header_replaces_that_of_an_earlier_call() {
    let server = Server::replying(|_| ok(""));
    let settings = read("headers = { accept = 'text/csv' }");
    let client = builder().default_header("Accept", "text/html").settings(&settings).launch();
    client.get(server.url("/")).succeed();
    assert_eq!(last_request(&server).header("accept"), Some("text/csv"));
}

#[test]
fn a_files_secret_headers_stay_on_their_server() {
    let other = Server::replying(|_| ok(""));
    let elsewhere = other.url("/");
    let home = Server::replying(move |_| response(302, &[("location", &elsewhere)], ""));
    let client = builder()
        .settings(&read(&format!(
            "base_url = '{}'\nheaders.x-team = 'rope'\nsecret_headers.x-api-key = 'hunter2'\n\
             lanes.other.base_url = '{}'",
            home.url("/"),
            other.url("/"),
        )))
        .launch();
    for client in [client.clone(), client.lane("other")] {
        client.get("/").succeed();
        let request = last_request(&other);
        assert_eq!([request.header("x-team"), request.header("x-api-key")], [Some("rope"), None]);
    }
    assert_eq!(last_request(&home).header("x-api-key"), Some("hunter2"));
}

#[test]
#[cfg(feature = "cookies")]
fn a_file_turns_cookies_on_and_a_lane_turns_them_off() {
    let server = Server::replying(|_| response(200, &[("set-cookie", "a=1")], ""));
    let settings = read("cookie_store = true\nlanes.bare.cookie_store = false");
    let client = builder().settings(&settings).launch();
    client.get(server.url("/")).succeed();
    for (client, expected) in [(client.lane("bare"), None), (client, Some("a=1"))] {
        client.get(server.url("/")).succeed();
        assert_eq!(last_request(&server).header("cookie"), expected);
    }
}

#[test]
#[cfg(not(feature = "cookies"))]
fn a_file_that_wants_cookies_names_their_feature() {
    let error = builder().settings(&read("cookie_store = true")).build().unwrap_err();
    assert!(error.to_string().contains("`cookies` feature"), "{error}");
}

#[test]
fn numbers_and_switches_may_be_in_quotes_as_templates_and_variables_give_them() {
    let quoted = "max_total = '30'\nhttps_only = 'true'\nuser_agent = '7'\n\
                  retry_budget = { ratio = '0.5', reserve = ' 4' }";
    let bare = "max_total = 30\nhttps_only = true\nuser_agent = '7'\n\
                retry_budget = { ratio = 0.5, reserve = 4 }";
    assert_eq!(read(quoted), read(bare));
    assert!(refusal("max_total = '1.5'").contains("`max_total` must be a whole number"));
}
