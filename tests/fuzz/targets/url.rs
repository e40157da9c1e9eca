//! Whatever parses as a URL, or results from `join`, is safe to send and parses to itself.

#![no_main]

use libfuzzer_sys::fuzz_target;
use moorline::Url;

fuzz_target!(|input: (&str, &str)| {
    let (text, reference) = input;
    // The prefixes let an empty corpus reach the host and the path at once.
    for prefix in ["", "http://", "https://user:password@host:8443/a/b"] {
        let Ok(base) = [prefix, text].concat().parse::<Url>() else { continue };
        check(&base);
        let Ok(joined) = base.join(reference) else { continue };
        let without_credentials = check(&joined);
        if !reference.contains('@') {
            assert_eq!(joined, without_credentials, "credentials came along");
        }
        if !reference.contains("//") {
            assert_eq!(origin(&joined), origin(&base), "a path led to another origin");
        }
    }
});

/// Returns the URL parsed again.
fn check(url: &Url) -> Url {
    let text = url.as_str();
    assert!(text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#'), "{text:?}");
    assert!(url.path_and_query().starts_with('/'), "{text}");
    let before_path = text.strip_suffix(url.path_and_query()).expect("the target comes last");
    assert!(!before_path.contains('@') && !url.host().is_empty() && url.port() != 0, "{text}");

    let again = text.parse::<Url>().unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!((again.as_str(), origin(&again)), (text, origin(url)));
    again
}

fn origin(url: &Url) -> (bool, &str, u16) {
    (url.is_https(), url.host(), url.port())
}
