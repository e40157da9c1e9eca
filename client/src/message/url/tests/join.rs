//! Resolving references (RFC 3986 5.2).

use crate::message::{ErrorKind, Url};

const ORIGIN: &str = "https://shop.test:8443";

fn base() -> Url {
    format!("{ORIGIN}/eu/books/list;v=2?page=1").parse().unwrap()
}

/// A result that starts with `/` is on the base's origin.
#[track_caller]
fn assert_joins(cases: &[(&str, &str)]) {
    for (reference, expected) in cases {
        let origin = if expected.starts_with('/') { ORIGIN } else { "" };
        assert_eq!(base().join(reference).unwrap().as_str(), format!("{origin}{expected}"));
    }
}

#[test]
fn a_relative_path_replaces_the_last_segment_and_the_query() {
    assert_joins(&[
        ("new", "/eu/books/new"),
        ("./new/", "/eu/books/new/"),
        ("new;v=3?sort=up#end", "/eu/books/new;v=3?sort=up"),
        (";v=3", "/eu/books/;v=3"),
        ("./isbn:123", "/eu/books/isbn:123"),
        ("12:30", "/eu/books/12:30"),
        ("/help", "/help"),
    ]);
}

#[test]
fn without_a_path_the_bases_is_kept() {
    assert_joins(&[
        ("", "/eu/books/list;v=2?page=1"),
        ("#end/../up", "/eu/books/list;v=2?page=1"),
        ("?page=2", "/eu/books/list;v=2?page=2"),
        ("?", "/eu/books/list;v=2?"),
    ]);
}

#[test]
fn dot_segments_are_resolved_and_stop_at_the_root() {
    assert_joins(&[
        (".", "/eu/books/"),
        ("..", "/eu/"),
        ("../music", "/eu/music"),
        ("../..", "/"),
        ("../../../../help", "/help"),
        ("/../help", "/help"),
        ("/./help/.", "/help/"),
        ("old;v=1/.././new", "/eu/books/new"),
        ("/..//other.test/", "//other.test/"),
    ]);
}

#[test]
fn dots_within_a_name_or_a_query_are_text() {
    assert_joins(&[
        (".hidden", "/eu/books/.hidden"),
        ("..more", "/eu/books/..more"),
        ("and..", "/eu/books/and.."),
        ("new?from=/a/../b", "/eu/books/new?from=/a/../b"),
    ]);
}

#[test]
fn a_reference_with_a_host_takes_at_most_the_scheme() {
    assert_joins(&[
        ("//cdn.test", "https://cdn.test/"),
        ("//cdn.test:81/a?b", "https://cdn.test:81/a?b"),
        ("HTTP://CDN.test/A", "http://cdn.test/A"),
        ("/go?to=http://cdn.test/", "/go?to=http://cdn.test/"),
    ]);
}

/// Servers build these by putting a relative path after their own URL.
#[test]
fn dot_segments_are_resolved_after_a_host_too() {
    assert_joins(&[
        ("https://cdn.test/app/../login", "https://cdn.test/login"),
        ("//cdn.test/./a?b=/../c", "https://cdn.test/a?b=/../c"),
    ]);
}

#[test]
fn a_path_is_encoded_as_it_would_be_in_a_whole_url() {
    assert_joins(&[
        (" a b/é?c d ", "/eu/books/a%20b/%C3%A9?c%20d"),
        ("/a%2fb/%7E/5%", "/a%2fb/%7E/5%25"),
        ("/a|b/[1]/{c}", "/a|b/[1]/{c}"),
    ]);
}

#[test]
fn a_backslash_does_not_start_a_host() {
    for reference in ["\\\\other.test", "/\\other.test"] {
        assert!(base().join(reference).unwrap().has_origin_of(&base()));
    }
}

#[test]
fn a_reference_that_is_no_http_url_is_refused() {
    for reference in ["mailto:me@shop.test", "app://done", "https:page", "//", "//a:99999", "a\nb"]
    {
        assert_eq!(base().join(reference).expect_err(reference).kind(), ErrorKind::InvalidUrl);
    }
}

#[test]
fn the_bases_credentials_are_not_passed_on() {
    let base: Url = "http://me:pw@shop.test/".parse().unwrap();
    for reference in ["", "next", "//other.test"] {
        assert_eq!(base.join(reference).unwrap().take_credentials(), None);
    }
}
