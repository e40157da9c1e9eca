//! Any `Set-Cookie` values leave a jar within its limits. Each cookie stays on its site, stays one
//! cookie in the `Cookie` line, and can be saved and restored.

#![no_main]

use std::fmt::Debug;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use libfuzzer_sys::fuzz_target;
use moorline::Url;
use moorline::cookies::{Cookie, CookieStore, Jar};

/// Each with the site that it is on.
const ORIGINS: [(&str, &str); 8] = [
    ("https://shop.example.com", "example.com"),
    ("http://shop.example.com", "example.com"),
    ("https://example.com", "example.com"),
    ("https://one.co.uk", "one.co.uk"),
    ("https://two.co.uk", "two.co.uk"),
    ("https://co.uk", "co.uk"),
    ("http://10.0.0.1", "10.0.0.1"),
    ("https://[::1]", "::1"),
];
const PER_SITE: usize = 3;
const IN_ALL: usize = 5;

// Each line is a response: a byte that picks the origin, the rest of the URL, a tab and the value.
fuzz_target!(|input: &[u8]| {
    let jar = Jar::with_limits(PER_SITE, IN_ALL);
    for line in input.split(|&byte| byte == b'\n').take(2 * IN_ALL) {
        let Some((&origin, line)) = line.split_first() else { continue };
        let (origin, site) = ORIGINS[usize::from(origin) % ORIGINS.len()];
        let mut halves = line.rsplitn(2, |&byte| byte == b'\t');
        let (value, rest) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        let rest = String::from_utf8_lossy(rest);
        let Ok(url) = format!("{origin}{rest}").parse::<Url>() else { continue };

        jar.set_cookies(&mut [value].into_iter(), &url);
        assert!(jar.all().len() <= IN_ALL && jar.matching(&url).len() <= PER_SITE);

        let alone = Jar::new();
        if alone.add(value, &url).is_ok() {
            alone.all().iter().for_each(check_restoring);
            if rest.is_empty() || rest.starts_with('/') {
                check_reach(&alone, site);
            }
        }
    }
});

fn check_reach(jar: &Jar, own_site: &str) {
    let Some(cookie) = jar.all().pop() else { return };
    for (origin, site) in ORIGINS {
        let url: Url = format!("{origin}{}", cookie.path()).parse().expect("a valid path");
        if let Some(line) = jar.cookies(&url) {
            assert_eq!(site, own_site, "the cookie has left its site");
            assert!(
                url.is_https() || !cookie.is_secure(),
                "a `Secure` cookie went over plain HTTP"
            );
            assert!(!line.as_bytes().contains(&b';'), "one cookie became two");
        }
    }
}

fn check_restoring(cookie: &Cookie) {
    let ((text, url), jar) = (cookie.to_set_cookie(), Jar::new());
    jar.add(&text, &url).unwrap_or_else(|error| panic!("{}: {error}", text.escape_ascii()));
    match &jar.all()[..] {
        [restored] => assert_eq!(describe(restored), describe(cookie)),
        // The text has whole seconds.
        _ => assert!(cookie.expires().is_some_and(is_imminent), "{}", text.escape_ascii()),
    }
}

fn is_imminent(time: SystemTime) -> bool {
    time < SystemTime::now() + Duration::from_secs(1)
}

fn describe(cookie: &Cookie) -> impl PartialEq + Debug {
    let second = |time: SystemTime| time.duration_since(UNIX_EPOCH).map(|it| it.as_secs()).ok();
    (
        (cookie.name(), cookie.value().as_bytes(), cookie.domain(), cookie.path()),
        (cookie.is_host_only(), cookie.is_secure(), cookie.is_http_only()),
        cookie.expires().map(second),
    )
}
