//! Parsing URLs.

use http::Uri;

use crate::message::{ErrorKind, IntoUrl, Url};

fn url(text: &str) -> Url {
    text.parse().unwrap()
}

#[track_caller]
fn assert_refused(texts: &[&str], reason: &str) {
    for text in texts {
        let error = text.parse::<Url>().expect_err(text);
        assert_eq!(error.kind(), ErrorKind::InvalidUrl);
        assert!(error.to_string().contains(reason), "{text}: {error}");
    }
}

#[test]
fn the_path_ends_at_the_first_question_mark() {
    for (text, path, query) in [
        ("http://shop.test", "/", None),
        ("http://shop.test?", "/", Some("")),
        ("http://shop.test/a b#c?d", "/a%20b", None),
        ("http://shop.test/a%3F?b=/c?é#e", "/a%3F", Some("b=/c?%C3%A9")),
    ] {
        let url = url(text);
        assert_eq!((url.path(), url.query()), (path, query));
    }
}

#[test]
fn a_url_is_split_into_what_a_request_needs() {
    for (text, host, port, authority, target) in [
        ("http://Shop.Test", "shop.test", 80, "shop.test", "/"),
        ("HTTPS://shop.test:443?q", "shop.test", 443, "shop.test", "/?q"),
        ("https://shop.test:80/A#b", "shop.test", 80, "shop.test:80", "/A"),
        ("http://shop.test:/", "shop.test", 80, "shop.test", "/"),
        ("http://shop.test:08080", "shop.test", 8080, "shop.test:8080", "/"),
        ("http://my_db.test.:65535", "my_db.test.", 65535, "my_db.test.:65535", "/"),
        ("http://[2001:DB8::1]", "2001:db8::1", 80, "[2001:db8::1]", "/"),
        ("http://me:pw@[::1]:81/a@b", "::1", 81, "[::1]:81", "/a@b"),
        ("http://shop.test?to=me@other.test", "shop.test", 80, "shop.test", "/?to=me@other.test"),
        ("http://shop.test#@other.test", "shop.test", 80, "shop.test", "/"),
    ] {
        let url = url(text);
        assert_eq!((url.host(), url.port(), url.path_and_query()), (host, port, target));
        assert_eq!(url.authority(), authority.as_bytes());
    }
}

#[test]
fn a_bad_port_never_falls_back_to_the_default() {
    let texts =
        ["99999", "65536", "0", "-1", "+80", "8o", " 80"].map(|it| format!("http://a:{it}/"));
    assert_refused(&texts.each_ref().map(String::as_str), "port");

    let accepted_by_http = Uri::from_static("http://a:99999/");
    assert!(accepted_by_http.into_url().unwrap_err().to_string().contains("port"));
}

#[test]
fn an_empty_host_is_refused() {
    assert_refused(
        &["http://", "http:///path", "http://:80", "http://me@/", "https://?q"],
        "no host",
    );
}

#[test]
fn a_missing_or_unknown_scheme_is_named() {
    let without =
        ["", "shop.test", "shop.test:80/a", "//shop.test", "/a", "a/?to=http://b", "://a"];
    assert_refused(&without, "no scheme");
    assert_refused(&["ftp://a/"], "`ftp`");
    assert_refused(
        &["file:///a", "wsx://a", "http+unix://a", "htps://a"],
        "neither http nor https",
    );
}

#[test]
fn a_host_that_cannot_be_sent_says_what_to_do() {
    #[cfg(not(feature = "idna"))]
    for cure in ["`idna` feature", "punycode"] {
        assert_refused(&["http://bücher.test", "http://b%C3%BCcher.test"], cure);
    }
    assert_refused(&["http://2001:db8::1/"], "brackets");
    assert_refused(
        &["http://[::1", "http://[a.test]", "http://[::1]x", "http://[::1%25lo]"],
        "IPv6",
    );
    assert_refused(&["http://a b/", "http://a%2eb/", "http://{host}/", "http://a\\b"], "character");
    assert_refused(&["http://a.test\\@b.test/"], "backslash");
    assert_refused(&[&format!("http://{}", "a".repeat(255))], "longer");
}

#[test]
#[cfg(feature = "idna")]
fn an_international_host_is_one_name_however_it_is_typed() {
    for (typed, host) in [
        ("bücher.example", "xn--bcher-kva.example"),
        ("BÜCHER.Example", "xn--bcher-kva.example"),
        ("bu\u{308}cher。example", "xn--bcher-kva.example"),
        ("b%C3%bccher.example", "xn--bcher-kva.example"),
        ("_a.bücher.example.", "_a.xn--bcher-kva.example."),
        ("faß.example", "xn--fa-hia.example"),
        ("ｓｈｏｐ１.example", "shop1.example"),
    ] {
        let url: Url = format!("https://me:pw@{typed}:8443/ü").parse().unwrap();
        assert_eq!(url.as_str(), format!("https://{host}:8443/%C3%BC"));
        assert_eq!((url.host(), url.port()), (host, 8443));
    }
}

#[test]
#[cfg(feature = "idna")]
fn mapping_turns_no_name_into_another_authority() {
    let refused = |hosts: &[&str], why| {
        hosts.iter().for_each(|host| assert_refused(&[&format!("http://{host}/")], why));
    };
    refused(&["a.test／.b.test", "a.test＠b.test", "a.test：81", "a.test？.b.test"], "character");
    refused(&["a.test＃.b", "a＼b", "a℀b.test", "ü%2Fb", "ü%40b", "ü％41", "［ü］"], "character");
    refused(&["ü b.test", "ü\r\nb.test", "ü%00.test", "a\u{a0}b.test"], "character");
    refused(
        &["１２７.０.０.１", "127。0。0。1。", "127.0.0.\u{ad}1", "①", "０Ｘ７f.０xA"],
        "IP address",
    );
    refused(&["\u{ad}", "ü..test", &"ü".repeat(60), &"ü.".repeat(40)], "DNS name");
    refused(&[&"ü".repeat(100_000)], "longer");
    refused(&["b%FCcher.test", "a\u{202e}b.test", "\u{308}a.test", "aא.test"], "UTS 46");
}

#[test]
fn a_control_character_is_refused_and_not_dropped() {
    assert_refused(
        &["http://a/b\r\nc", "http://a/?b\tc", "http://a/\0", "http://a/\x7f"],
        "control",
    );
}

#[test]
fn the_length_limit_counts_encoded_bytes() {
    let mut longest = url(&format!("http://a/{}", "x".repeat(Url::MAX_BYTES - "http://a/".len())));
    assert_refused(&[&format!("{longest}x")], "limit");
    assert_refused(&[&format!("http://a/{}", "é".repeat(Url::MAX_BYTES / 4))], "limit");
    assert!(longest.append_query("q").is_err());
}

#[test]
fn credentials_are_decoded_into_a_sensitive_value() {
    for (user_info, expected) in [
        ("a:b", Some("Basic YTpi")),
        ("%61:%62", Some("Basic YTpi")),
        ("a", Some("Basic YTo=")),
        (":b", Some("Basic OmI=")),
        ("a:b:c", Some("Basic YTpiOmM=")),
        ("a:b@c", Some("Basic YTpiQGM=")),
        ("", None),
    ] {
        let credentials = url(&format!("http://{user_info}@shop.test/")).take_credentials();
        assert_eq!(credentials.as_ref().map(|value| value.to_str().unwrap()), expected);
        assert!(credentials.is_none_or(|value| value.is_sensitive()));
    }
}

#[test]
fn credentials_are_never_shown() {
    let url = url("https://me:hunter2@shop.test/private?key=1");
    assert_eq!(url.to_string(), "https://shop.test/private?key=1");
    assert_eq!(format!("{url:?}"), "Url(https://shop.test/…)");

    for broken in [
        "me:hunter2@shop.test",
        "ftp://me:hunter2@shop.test",
        "http://me:hunter2@shop.test:99999",
        "http://me:hunter2/more@shop.test",
        "http://me:hunter2#more@shop.test",
        "http://me:hunter2@",
    ] {
        let error = broken.parse::<Url>().expect_err(broken);
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn a_password_that_ends_the_authority_early_is_refused_with_the_cure() {
    for user_info in [
        "me:p@hunter2/x",
        "me:p@hunter2?x",
        "me:p@hunter2#x",
        "me:p@hunter2/",
        "me:p@hunter2/a@b",
        "me:p@hunter2.x#y",
        "me:hunter2/x",
        "me:/hunter2",
        "me:?hunter2",
        "me:1234#hunter2",
    ] {
        for address in ["shop.test", "shop:81/a?b", "[::1]"] {
            let text = format!("http://{user_info}@{address}");
            let base = url("http://base.test");
            for outcome in [text.parse(), base.join(&text), base.join(&text["http:".len()..])] {
                let error = outcome.expect_err(&text);
                let shown = format!("{error} {error:?}");
                assert!(shown.contains("%2F") && !shown.contains("hunter2"), "{shown}");
            }
        }
    }
    assert_refused(&["http://me:p@hunter2/x@shop/"], "%2F");
    assert!(Uri::from_static("http://me:p@hunter2/x@shop.test").into_url().is_err());
}

#[test]
fn an_at_sign_after_a_likely_host_is_only_text() {
    for (text, host) in [
        ("http://shop/users/me@mail.test", "shop"),
        ("http://shop:81/users/me@mail.test", "shop"),
        ("http://me:pw@shop:81?to=me@mail.test", "shop"),
        ("http://me:pw@shop.test/users/me@mail.test#me@mail.test", "shop.test"),
        ("http://me:pw@localhost/users/me@mail.test", "localhost"),
        ("http://me:pw@registry/@scope/package", "registry"),
        ("http://token@shop/users/me@mail.test", "shop"),
    ] {
        assert_eq!(url(text).host(), host);
    }
}

#[test]
fn an_origin_is_the_scheme_the_host_and_the_port() {
    let base = url("http://shop.test/a");
    assert!(base.has_origin_of(&url("HTTP://me@SHOP.test:80/b")));
    for other in ["https://shop.test:80", "http://shop.test:81", "http://shop.test.other.test"] {
        assert!(!base.has_origin_of(&url(other)), "{other}");
    }
}

#[test]
fn whatever_parses_is_one_token_that_parses_to_itself() {
    const PIECES: [&str; 20] = [
        "a", "B", "1", "é", " ", "\n", "%", "%2f", "/", "//", "..", ".", "?", "#", ":", "@", "\\",
        "[", "]", "[::1]",
    ];
    let (mut random, base, mut parsed) = (fastrand::Rng::with_seed(1), url("http://a/b/c?d"), 0);
    for _ in 0..5000 {
        let text = String::from_iter((0..random.usize(..8)).map(|_| PIECES[random.usize(..20)]));
        for mut found in [format!("http://{text}").parse(), base.join(&text)].into_iter().flatten()
        {
            found.take_credentials();
            assert!(found.as_bytes().iter().all(u8::is_ascii_graphic), "{text:?}");
            assert!(found.path_and_query().starts_with('/'), "{text:?}");
            assert_eq!(url(found.as_str()), found, "{text:?}");
            parsed += 1;
        }
    }
    assert!(parsed > 2500, "only {parsed} were parsed");
}
