//! The variables and `no_proxy`, in the forms that other clients honour.

use super::Fields;
use crate::config::Proxy;
use crate::message::{Error, ErrorKind};
use crate::policy::proxy::choose;

fn environment(variables: Fields<'_>) -> Proxy {
    Proxy::from_variables(|wanted| {
        variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| (*value).to_owned())
    })
}

/// The proxy's host and port, or `direct`.
fn route(proxy: &Proxy, url: &str) -> Result<String, Error> {
    let server = choose(proxy, &url.parse().unwrap())?;
    Ok(server.map_or("direct".to_owned(), |server| server.url.host_and_port()))
}

#[track_caller]
fn assert_routes(variables: Fields<'_>, expected: [&str; 2]) {
    let proxy = environment(variables);
    assert_eq!(
        ["http://a.test", "https://a.test"].map(|url| route(&proxy, url).unwrap()),
        expected
    );
}

#[track_caller]
fn assert_no_proxy(list: &str, direct: &[&str], proxied: &[&str]) {
    let proxy = environment(&[("all_proxy", "p:1"), ("no_proxy", list)]);
    for (hosts, expected) in [(direct, "direct"), (proxied, "p:1")] {
        for host in hosts {
            assert_eq!(route(&proxy, &format!("http://{host}/")).unwrap(), expected, "{host}");
        }
    }
}

#[test]
fn each_scheme_has_its_variable_and_falls_back_to_all_proxy() {
    assert_routes(&[], ["direct", "direct"]);
    assert_routes(&[("http_proxy", "p:1")], ["p:1", "direct"]);
    assert_routes(&[("https_proxy", "p:1")], ["direct", "p:1"]);
    assert_routes(&[("ALL_PROXY", "all:1"), ("http_proxy", "p:1")], ["p:1", "all:1"]);
    assert_routes(&[("all_proxy", "all:1"), ("HTTPS_PROXY", "p:1")], ["all:1", "p:1"]);
}

#[test]
fn upper_case_http_proxy_counts_except_under_cgi() {
    assert_routes(&[("HTTP_PROXY", "p:1")], ["p:1", "direct"]);
    assert_routes(&[("HTTP_PROXY", "p:1"), ("all_proxy", "all:1")], ["p:1", "all:1"]);
    for method in ["GET", ""] {
        let [cgi, header] = [("REQUEST_METHOD", method), ("HTTP_PROXY", "header:1")];
        assert_routes(&[cgi, header], ["direct", "direct"]);
        assert_routes(&[cgi, header, ("ALL_PROXY", "p:1")], ["p:1", "p:1"]);
        assert_routes(&[cgi, header, ("http_proxy", "p:1")], ["p:1", "direct"]);
    }
}

#[test]
fn lower_case_wins() {
    assert_routes(&[("HTTP_PROXY", "upper:1"), ("http_proxy", "p:1")], ["p:1", "direct"]);
    assert_routes(&[("HTTPS_PROXY", "upper:1"), ("https_proxy", "p:1")], ["direct", "p:1"]);
    assert_routes(&[("ALL_PROXY", "upper:1"), ("all_proxy", "p:1")], ["p:1", "p:1"]);
    assert_routes(&[("all_proxy", "p:1"), ("NO_PROXY", "*"), ("no_proxy", "b")], ["p:1", "p:1"]);
}

#[test]
fn an_empty_variable_is_not_set() {
    assert_routes(
        &[("http_proxy", ""), ("https_proxy", " "), ("HTTPS_PROXY", "p:1")],
        ["direct", "p:1"],
    );
}

#[test]
fn the_scheme_and_the_port_may_be_left_out() {
    for (value, expected) in [
        ("p", "p:1080"),
        ("http://p/", "p:1080"),
        ("http://p:80", "p:80"),
        (" HTTP://P:3128/\r\n", "p:3128"),
        ("\"http://p:3128\"", "p:3128"),
        ("http:/me:pw@p:3128", "p:3128"),
        ("//p:3128", "p:3128"),
        ("https://p", "p:443"),
        ("https:/me:pw@p:80", "p:80"),
        ("p:3128/path?query#fragment", "p:3128"),
        ("me:p%40ss@[::1]:3128", "[::1]:3128"),
    ] {
        assert_routes(&[("all_proxy", value)], [expected; 2]);
    }
}

#[test]
fn a_proxy_that_cannot_be_used_is_an_error_and_never_direct() {
    for (value, reason) in [
        ("socks6://me:hunter2@p:1080", "scheme"),
        #[cfg(not(feature = "socks"))]
        ("socks5h://me:hunter2@p:1080", "feature `socks`"),
        #[cfg(feature = "socks")]
        (&format!("socks5h://me:{}@p", "hunter2".repeat(37)), "255 bytes"),
        #[cfg(not(feature = "socks"))]
        ("socks4a:/me:hunter2@p", "`socks4a`"),
        #[cfg(feature = "socks")]
        ("socks4a://me%00hunter2@p", "zero byte"),
        ("hunter2://me@p", "scheme"),
        ("http://hunter2/more@p", "which part is the host"),
        ("http://me:hunter2\tmore@p", "control character"),
        ("http://me:a@hunter2/more@", "no host"),
        ("p:3128:me:hunter2", "user:password@host:port"),
        ("http://me:hunter2@p:99999", "port"),
        ("http://", "no host"),
    ] {
        let proxy = environment(&[("https_proxy", value), ("all_proxy", "p:1"), ("no_proxy", "b")]);
        for error in [route(&proxy, "https://a").unwrap_err(), Proxy::all(value).unwrap_err()] {
            let shown = format!("{error} {error:?} {proxy:?}");
            assert_eq!(error.kind(), ErrorKind::Proxy);
            assert!(shown.contains(reason) && !shown.contains("hunter2"), "{shown}");
        }
        assert_eq!(
            ["http://a", "https://b"].map(|url| route(&proxy, url).unwrap()),
            ["p:1", "direct"]
        );
    }
}

#[test]
fn a_name_covers_itself_and_its_subdomains_on_any_port() {
    for list in ["corp.test", ".corp.test", "CORP.Test."] {
        let direct = ["corp.test", "corp.test:81", "a.b.Corp.test", "corp.test."];
        assert_no_proxy(list, &direct, &["notcorp.test", "corp.test.other.test", "test"]);
    }
}

#[test]
fn entries_are_set_apart_by_commas_semicolons_and_white_space() {
    assert_no_proxy(" a,b , c\td,,.,", &["a", "b", "c", "d"], &["e", "e."]);
    assert_no_proxy("'a;b'", &["a", "b"], &["e"]);
    // A block in YAML, or a file with CRLF, leaves line ends in the value.
    assert_no_proxy("a,\nb\r\n", &["a", "b"], &["e"]);
}

#[test]
fn a_lone_star_is_every_host_also_in_a_list() {
    for list in ["*", " * ", "b.test,*", "*, b.test"] {
        assert_no_proxy(list, &["a.test", "192.0.2.1", "[2001:db8::1]"], &[]);
    }
    assert_no_proxy("*.,.*,.*.,:80,[],*:99999", &[], &["a.test", "a.test.", "192.0.2.1"]);
}

#[test]
fn a_star_stands_for_any_text() {
    for list in ["*.corp.test", "*.CORP.test."] {
        let direct = ["a.corp.test", "a.b.Corp.test:81", "a.corp.test."];
        assert_no_proxy(list, &direct, &["corp.test", "notcorp.test", "a.corp.test.other.test"]);
    }
    assert_no_proxy("*corp.test", &["corp.test", "a.corp.test", "mycorp.test"], &["corp.test.a"]);
    assert_no_proxy("build-*", &["build-7", "build-7.test"], &["build", "a.build-7"]);
    assert_no_proxy("*.svc.*.test", &["a.svc.eu.test"], &["a.svc.test", "a.eu.test"]);
    assert_no_proxy("ab*ba", &["abba"], &["aba"]);
}

#[test]
fn the_start_of_an_address_covers_addresses_and_no_name() {
    for list in ["192.0.*", "192.0.*.*", "192.0."] {
        assert_no_proxy(list, &["192.0.2.1"], &["192.1.2.1", "192.0.a.test"]);
    }
    for list in ["2001:db8:*", "[2001:db8:*", "2001:*"] {
        assert_no_proxy(list, &["[2001:DB8::1]"], &["[2002:db8::1]"]);
    }
}

#[test]
fn an_entry_with_a_port_covers_that_port_only() {
    for (entry, host) in [
        ("corp.test", "a.corp.test"),
        (".corp.test.", "corp.test"),
        ("*.corp.test", "a.corp.test"),
        ("192.0.2.1", "192.0.2.1"),
        ("[2001:db8::1]", "[2001:db8::1]"),
        ("*", "a.test"),
    ] {
        let (right, wrong) = (format!("{host}:81"), format!("{host}:8181"));
        assert_no_proxy(&format!("{entry}:81"), &[&right], &[&wrong, host]);
        assert_no_proxy(&format!("{entry}:"), &[&right, host], &[]);
        assert_no_proxy(&format!("{entry}:99999,{entry}:x"), &[], &[&right, host]);
    }
    assert_routes(&[("all_proxy", "p:1"), ("no_proxy", "a.test:443")], ["p:1", "direct"]);
    assert_no_proxy("2001:db8::1:81", &["[2001:db8::1:81]"], &["[2001:db8::1]:81"]);
}

#[test]
fn an_environment_that_names_no_proxy_clears_none() {
    let mut proxy = Proxy::all("p:1").unwrap();
    proxy.update(environment(&[("no_proxy", "*")]));
    assert_eq!(route(&proxy, "http://a.test").unwrap(), "p:1");
}

#[test]
fn addresses_match_by_value_or_by_range() {
    assert_no_proxy("192.0.2.1", &["192.0.2.1:81"], &["192.0.2.10", "192.0.2.2"]);
    assert_no_proxy("192.0.2.77/25", &["192.0.2.0", "192.0.2.127"], &["192.0.2.128", "a.test"]);
    assert_no_proxy(
        "2001:db8::1,[2001:db8::2]",
        &["[2001:DB8:0::1]", "[2001:db8::2]"],
        &["[2001:db8::3]"],
    );
    assert_no_proxy("2001:db8::/48", &["[2001:db8::9]"], &["[2001:db8:1::9]", "192.0.2.1"]);
    assert_no_proxy("[2001:db8::]/48", &["[2001:db8::9]"], &["[2001:db8:1::9]"]);
    assert_no_proxy("::ffff:192.0.2.1", &["192.0.2.1", "[::ffff:192.0.2.1]"], &["192.0.2.2"]);
    assert_no_proxy("::ffff:192.0.2.0/120", &["192.0.2.9"], &["192.0.3.9"]);
    assert_no_proxy("0.0.0.0/0", &["192.0.2.1"], &["a.test", "[2001:db8::1]"]);
    assert_no_proxy("2.1,192.0.2.0/33", &[], &["192.0.2.1"]);
}

#[test]
fn loopback_is_direct_unless_the_proxy_was_set_in_code() {
    let loopback = ["localhost", "api.localhost", "127.0.0.9:81", "[::1]", "[::ffff:127.0.0.1]"];
    assert_no_proxy("", &loopback, &["localhost.test", "127.0.0.1.test"]);
    assert_eq!(route(&Proxy::all("p:1").unwrap(), "http://localhost").unwrap(), "p:1");
}

#[test]
fn a_proxy_for_some_hosts_leaves_the_others_to_earlier_settings() {
    let only = |url, list| Proxy::all(url).unwrap().only(list).unwrap();
    let routes = |proxy: &Proxy| {
        ["http://a.test", "https://x.b.test", "http://own.b.test", "http://10.9.1.1", "https://c"]
            .map(|url| route(proxy, url).unwrap())
    };
    let mut proxy = only("b:1", "B.test").only("10.9.0.0/16").unwrap().except("own.b.test");
    assert_eq!(routes(&proxy), ["direct", "b:1", "direct", "b:1", "direct"]);

    let mut later = environment(&[("all_proxy", "p:1"), ("no_proxy", "c, b.test")]);
    later.update(proxy.clone());
    assert_eq!(routes(&later), ["p:1", "b:1", "direct", "b:1", "direct"]);
    later.update(only("x:1", "x.*"));
    assert_eq!(routes(&later), ["p:1", "x:1", "direct", "b:1", "direct"]);

    proxy.update(Proxy::http("all:1").unwrap());
    assert_eq!(routes(&proxy), ["all:1", "b:1", "all:1", "all:1", "direct"]);
}

#[test]
fn a_slip_in_the_hosts_that_need_a_proxy_is_an_error_and_never_direct() {
    let only = |list| Proxy::all("p:1").unwrap().only(list);
    for (list, reason) in [
        ("", "empty"),
        (" , ", "empty"),
        ("a.test, https://b.test", "entry 2"),
        ("http://me:hunter2@b.test:80", "entry 1"),
        ("a.test/", "entry 1"),
        ("a.test/*", "entry 1"),
        ("'a.test'", "entry 1"),
        ("a..test", "entry 1"),
        ("a.test|b.test", "entry 1"),
        ("a.test:http", "entry 1"),
        ("10.0.0.0/33", "entry 1"),
        ("10.0.0", "entry 1"),
        ("*.", "entry 1"),
        ("a.test:*", "entry 1"),
        ("10.0.0.1:*", "entry 1"),
        (".*.a.test", "entry 1"),
        ("10..*", "entry 1"),
        ("300.*", "entry 1"),
    ] {
        let shown = format!("{:?}", only(list).expect_err(list));
        assert!(shown.contains(reason) && !shown.contains("hunter2"), "{shown}");
    }
    only("*, .a.test., *.b_c.test:81; build-* 10.* 10.1. [::1]:80 fd00::/8 fd00:*").unwrap();
    assert!(environment(&[]).only("").is_err());
    assert!(Proxy::none().only("a.test").unwrap_err().to_string().contains("`except`"));
}
