//! A proxy's URL and its list of exceptions are read without a panic, and no part of a password is
//! shown or taken for the host.

#![no_main]

use libfuzzer_sys::fuzz_target;
use moorline::Proxy;

const PASSWORD: &str = "open-sesame";
const SCHEMES: [&str; 7] = ["http", "https", "socks", "socks4", "socks4a", "socks5", "socks5h"];
const ADDRESS: &str = "proxy.test:3128";

fuzz_target!(|input: (&str, &str, &str)| {
    let (text, list, more) = input;
    let is_other_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && !SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known))
    };
    let outcome = Proxy::all(text);
    if text.trim().split_once("://").is_some_and(|(scheme, _)| is_other_scheme(scheme)) {
        assert!(outcome.is_err(), "{text:?} was taken for {outcome:?}");
    }

    // `Debug` shows the host that would be looked up.
    let plain = Proxy::all(ADDRESS).expect("a valid address");
    for scheme in ["", "http://"] {
        if !text.to_ascii_lowercase().contains(PASSWORD) {
            let outcome = Proxy::all(&format!("{scheme}user:{PASSWORD}{text}"));
            let message = outcome.as_ref().err().map(ToString::to_string);
            let shown = format!("{outcome:?} {message:?}");
            assert!(!shown.contains(PASSWORD), "{shown}");
        }

        let password = format!("{text}{PASSWORD}{more}");
        match Proxy::all(&format!("{scheme}user:{password}@{ADDRESS}")) {
            Ok(proxy) => assert_eq!(format!("{proxy:?}"), format!("{plain:?}"), "{password:?}"),
            Err(error) => {
                let looks_like_scheme = scheme.is_empty() && password.starts_with("//");
                let has_control = password.bytes().any(|byte| byte.is_ascii_control());
                assert!(looks_like_scheme || has_control, "{password:?}: {error}");
                assert!(!format!("{error} {error:?}").contains(PASSWORD), "{error}");
            }
        }
    }

    _ = plain.clone().only(list);
    let in_two_calls = plain.clone().except(list).except(more);
    let in_one = plain.except(&format!("{list},{more}"));
    assert_eq!(format!("{in_one:?}"), format!("{in_two_calls:?}"));
});
