//! Which cookies are kept, and where they go.

use std::time::{Duration, SystemTime};

use super::*;
use crate::hooks::cookies::cookie::Cookie;
use crate::hooks::cookies::place::Place;
use crate::hooks::cookies::sites::Sites;

#[test]
fn a_cookie_goes_to_its_host_or_domain_and_under_its_path() {
    let cookies = ["wide=1; Domain=.Shop.test; Path=/", "root=2; path=/", "near=3"];
    let jar = jar_with(&cookies, "http://www.shop.test/cart/add?to=/a/b");
    for (to, expected) in [
        ("http://www.shop.test/cart", "near=3; wide=1; root=2"),
        ("https://WWW.shop.test:8443/cart/7?q", "near=3; wide=1; root=2"),
        ("http://www.shop.test/cartel", "wide=1; root=2"),
        ("http://a.www.shop.test/cart", "wide=1"),
        ("http://shop.test/", "wide=1"),
        ("http://myshop.test/", ""),
    ] {
        assert_eq!(sent(&jar, to), expected, "{to}");
    }
}

#[test]
fn a_later_cookie_takes_the_place_of_an_earlier_one() {
    let jar = jar_with(&["a=1", "b=2", "a=3", "a=4; Domain=shop.test"], "http://shop.test/");
    assert_eq!(sent(&jar, "http://shop.test/"), "a=3; b=2; a=4");
    jar.remove("a", &url("http://www.shop.test/"));
    assert_eq!(sent(&jar, "http://shop.test/"), "a=3; b=2");
    jar.clear();
    assert!(jar.all().is_empty());
}

#[test]
fn no_cookie_reaches_beyond_its_site() {
    let jar = Jar::new();
    for (domain, host) in [
        ("com", "shop.com"),
        (".co.uk", "shop.co.uk"),
        ("CO.UK.", "shop.co.uk."),
        ("github.io", "me.github.io"),
        ("amazonaws.com", "me.s3.amazonaws.com"),
        ("公司.cn", "shop.xn--55qx5d.cn"),
        ("corp", "app.corp"),
    ] {
        let (cookie, from) = (format!("a=1; Domain={domain}"), format!("http://{host}/"));
        assert_refused(&jar, &cookie, &from, "public suffix");
    }
    assert_refused(&jar, "a=1; Domain=other.com", "http://shop.com/", "does not cover");
    assert_refused(&jar, "a=1; Domain=0.0.1", "http://10.0.0.1/", "does not cover");
    for address in ["10.0.1", "0xa.0.0.1", "10.0.0.1.", "[::ffff:10.0.0.1]"] {
        let domain = if address.ends_with('.') { "0.1." } else { "0.1" };
        let (cookie, from) = (format!("a=1; Domain={domain}"), format!("http://{address}/"));
        assert_refused(&jar, &cookie, &from, "does not cover");
    }
    assert!(jar.all().is_empty());
}

#[test]
fn an_address_or_a_public_suffix_has_cookies_for_itself_alone() {
    for host in ["10.0.0.1", "[fd00::1]", "localhost", "github.io"] {
        let home = format!("http://{host}/");
        let jar = jar_with(&["a=1", &format!("a=2; Domain={host}")], &home);
        assert_eq!(sent(&jar, &home), "a=2");
        for other in ["11.0.0.1", "[fd00::2]", "a.localhost", "me.github.io"] {
            assert_eq!(sent(&jar, &format!("http://{other}/")), "");
        }
    }
}

#[test]
fn plain_http_can_neither_get_nor_set_nor_shadow_a_secure_cookie() {
    let jar = jar_with(&["id=1; Secure; Path=/app"], "https://www.shop.test/");
    let plain = "http://www.shop.test/app/";
    assert_eq!(sent(&jar, plain), "");
    assert_refused(&jar, "new=2; Secure", plain, "plain HTTP");
    for cookie in ["id=2", "id=; Max-Age=0", "id=2; Path=/app/a", "id=2; Domain=shop.test"] {
        assert_refused(&jar, cookie, plain, "has this name");
    }
    jar.add("id=3; Path=/apple", &url(plain)).unwrap();
    assert_eq!(sent(&jar, "https://www.shop.test/app/a"), "id=1");

    for loopback in ["http://localhost/", "http://127.0.0.2/", "http://[::1]/"] {
        assert_eq!(sent(&jar_with(&["id=1; Secure"], loopback), loopback), "id=1");
    }
}

#[test]
fn a_prefix_holds_a_cookie_to_its_promise() {
    let from = "https://shop.test/";
    let jar = jar_with(&["__Secure-a=1; Secure", "__Host-b=2; Secure; Path=/"], from);
    for cookie in [
        "__Secure-c=3",
        "__sEcUrE-c=3",
        "__Host-c=3; Path=/",
        "__HOST-c=3; Secure",
        "__Host-c=3; Secure; Path=/a",
        "__Host-c=3; Secure; Path=/; Domain=shop.test",
    ] {
        assert_refused(&jar, cookie, from, "cookie needs");
    }
    assert_refused(&jar, "=__Host-c=3", from, "`name=`");
    assert_eq!(sent(&jar, from), "__Secure-a=1; __Host-b=2");
}

#[test]
fn names_and_values_go_back_byte_for_byte() {
    let (jar, from) = (Jar::new(), url("http://shop.test/"));
    for cookie in [&b"l\xe4=\xff\xa0; Comment=\xff"[..], b" q = \"a b,=%20\" ;;", b"e=\r\n"] {
        jar.add(cookie, &from).unwrap();
    }
    assert_eq!(jar.cookies(&from).unwrap().as_bytes(), b"l\xe4=\xff\xa0; q=\"a b,=%20\"; e=");
    assert_refused(&jar, "a=1\r\nX-Injected: 1", from.as_str(), "control character");
    assert_refused(&jar, "bare; Path=/", from.as_str(), "`name=`");
}

#[test]
fn a_date_is_read_in_every_form_that_servers_write() {
    let from = url("http://shop.test/");
    let place = Place::of(&from);
    let expiry = |date: &str| {
        let text = format!("a=1; expires={date}");
        Cookie::parse(text.as_bytes(), &place, SystemTime::now()).unwrap().expires()
    };
    for date in [
        "Tue, 02 Jan 2001 03:04:05 GMT",
        "Tuesday, 02-Jan-01 03:04:05 GMT",
        "Tue Jan  2 03:04:05 2001",
        "Fri, 2 JANUARY 2001 3:4:5 UTC",
        "\"tue, 02-jan-2001 03:04:05 +0000\"",
    ] {
        let expected = SystemTime::UNIX_EPOCH + Duration::from_secs(978_404_645);
        assert_eq!(expiry(date), Some(expected), "{date}");
    }
    for date in ["", "0", "never", "30 Feb 2001 03:04:05", "02 Jan 2001", "2 Jan 2001 25:00:00"] {
        assert_eq!(expiry(date), None, "{date}");
    }
}

#[test]
fn a_cookie_expires_and_max_age_wins() {
    let (past, from) = ("Expires=Thu, 01 Jan 1970 00:00:00 GMT", "http://shop.test/");
    let (gone, stays) = (format!("a=; {past}"), format!("c=3; Max-Age=60; {past}"));
    let jar = jar_with(&["a=1", "b=2", &gone, "b=; Max-Age=-1", &stays], from);
    assert_eq!(sent(&jar, from), "c=3");

    let from = url(from);
    let (place, now) = (Place::of(&from), SystemTime::now());
    let mut sites = Sites::new(9, 9);
    for text in ["hour=; Max-Age=3600", "ever=; Max-Age=99999999999999999999", "session="] {
        sites.insert(Cookie::parse(text.as_bytes(), &place, now).unwrap(), &place, now).unwrap();
    }
    for (days, expected) in [(0, 3), (1, 2), (399, 2), (400, 1)] {
        let mut count = 0;
        sites.visit(&place, now + Duration::from_secs(days * 24 * 3600), |_| count += 1);
        assert_eq!(count, expected, "after {days} days");
    }
}

#[test]
fn a_jar_can_be_saved_and_restored() {
    let cookies = ["a=1", "b=2; Domain=shop.test; Path=/x; Max-Age=99; HttpOnly", "c=3; Secure"];
    let jar = jar_with(&cookies, "https://www.shop.test/x;v=1/y");
    jar.add("d=4", &url("http://[fd00::1]/").join("/me@shop.test/").unwrap()).unwrap();
    let restored = Jar::new();
    for (text, from) in jar.all().iter().map(Cookie::to_set_cookie) {
        restored.add(text, &from).unwrap();
    }

    let describe = |it: &Cookie| {
        let flags = (it.is_host_only(), it.is_secure(), it.is_http_only());
        let expires = it.expires().map(httpdate::fmt_http_date);
        format!("{:?} {} {} {flags:?} {expires:?}", it.pair(), it.domain(), it.path())
    };
    let [before, after] = [jar, restored].map(|it| Vec::from_iter(it.all().iter().map(describe)));
    assert_eq!((before.len(), before), (4, after));
}

#[test]
fn neither_debug_nor_a_refusal_shows_a_cookie() {
    let from = url("http://shop.test/hunter2/");
    let jar = jar_with(&["hunter2=hunter2"], from.as_str());
    let error = jar.add("hunter2=hunter2; Domain=hunter2.test", &from).unwrap_err();
    let cookie = jar.get("hunter2", &from).unwrap();
    let shown =
        format!("{jar:?} {cookie:?} {:?} {:?} {error:?}", cookie.value(), jar.cookies(&from));
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[test]
fn no_text_causes_a_panic_and_what_is_kept_can_be_restored() {
    let pieces = Vec::from_iter(
        "a|=|=|;|; |é|\t|.|/|Domain=|shop.test|Path=|Max-Age=|-|9999|Secure|__Host-|Expires=|\
         1 Jan |00 |0:0:0 |xn--|%|\\"
            .split('|'),
    );
    let hosts =
        ["shop.test", "a..shop.test.", ".", "a.1", "0x7f.1", "xn--a.test", "[::ffff:1.2.3.4]"];
    let (jar, mut random) = (Jar::new(), fastrand::Rng::with_seed(1));
    for _ in 0..5000 {
        let host = random.choice(hosts).unwrap();
        let mut text = |most| {
            String::from_iter((0..random.usize(..most)).map(|_| *random.choice(&pieces).unwrap()))
        };
        let from = url(&format!("https://{host}/{}", text(4).replace('\t', "")));
        _ = jar.add(format!("a{}={}", text(2), text(12)), &from);
        jar.cookies(&from);
    }
    assert!(jar.all().len() > 100);
    for (text, from) in jar.all().iter().map(Cookie::to_set_cookie) {
        Jar::new().add(text, &from).unwrap();
    }
}

#[test]
fn a_path_is_matched_as_it_is_sent() {
    for path in ["/t/{id}", "/t/a^b", "/t/a\\b", "/t/../u", "/t/%2e/u"] {
        let from = format!("http://shop.test{path}/login");
        let jar = jar_with(&[&format!("told=1; Path={path}"), "implied=2"], &from);
        assert_eq!(sent(&jar, &from), "told=1; implied=2", "{path}");
        assert_eq!(jar.get("implied", &url(&from)).unwrap().path(), path);
    }
    let jar = jar_with(&["a=1; Path=/admin"], "http://shop.test/");
    for path in ["/files/../admin", "/files/%2E%2E/admin", "/admin\\x"] {
        assert_eq!(sent(&jar, &format!("http://shop.test{path}")), "", "{path}");
    }
}

#[test]
fn a_path_that_a_url_would_escape_needs_no_escapes() {
    for path in ["/bücher", "/my shop", "/100%"] {
        let jar = jar_with(&[&format!("a=1; Path={path}")], "http://shop.test/");
        assert_eq!(sent(&jar, &format!("http://shop.test{path}/7")), "a=1", "{path}");
    }
}

#[test]
fn a_host_that_no_browser_would_call_has_cookies_too() {
    for host in ["web.1", "123456789012", "xn--a.test"] {
        let home = format!("http://{host}/");
        assert_eq!(sent(&jar_with(&["a=1"], &home), &home), "a=1", "{host}");
    }
}
