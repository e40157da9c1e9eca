//! How much a jar holds, and what makes room.

use super::*;

fn fill(jar: &Jar, from: &str, count: usize) {
    (0..count).for_each(|index| jar.add(format!("n{index}=1"), &url(from)).unwrap());
}

fn count(jar: &Jar, to: &str) -> usize {
    jar.matching(&url(to)).len()
}

#[test]
fn a_cookie_may_have_4096_bytes_and_an_attribute_1024() {
    let (from, long) = ("http://shop.test/", |length| "x".repeat(length));
    let jar = jar_with(&[&format!("a={}", long(4095))], from);
    assert_refused(&jar, &format!("ab={}", long(4095)), from, "4,096");
    assert_refused(&jar, "b=1", &format!("{from}{}/", long(1024)), "1,024");
    for (length, kept) in [(1023, 1024), (1024, 1)] {
        let jar = jar_with(&[&format!("a=1; Path=/{}", long(length))], from);
        assert_eq!(jar.all()[0].path().len(), kept);
    }
}

#[test]
fn a_very_long_url_has_the_cookies_of_its_path() {
    let (folder, long) = (format!("http://shop.test/{}", "x".repeat(1023)), "y".repeat(100_000));
    let jar = jar_with(&["a=1"], &format!("{folder}/{long}"));
    assert_refused(&jar, "b=2", &format!("{folder}/{long}/"), "1,024");
    assert_eq!(sent(&jar, &format!("{folder}/{long}/z")), "a=1");
    assert_eq!(sent(&jar, &format!("{folder}{long}")), "");
}

#[test]
fn a_full_site_loses_its_least_used_cookie_and_a_secure_one_last() {
    let cookies = ["safe=1; Secure; Path=/safe", "used=1; Path=/used", "idle=1; Path=/idle"];
    let jar = jar_with(&cookies, "https://shop.test/");
    for index in 0..500 {
        fill(&jar, &format!("http://host{index}.shop.test/"), 1);
        assert_eq!(sent(&jar, "http://shop.test/used"), "used=1");
    }
    assert_eq!(jar.all().len(), 180);
    assert_eq!(sent(&jar, "https://shop.test/safe"), "safe=1");
    assert_eq!(sent(&jar, "https://shop.test/idle"), "");
}

#[test]
fn sites_that_flood_a_jar_push_out_only_their_own_cookies() {
    let jar = Jar::new();
    fill(&jar, "http://shop.test/", 50);
    (0..70).for_each(|index| fill(&jar, &format!("http://flood{index}.test/"), 180));
    assert_eq!(jar.all().len(), 10_000);
    assert_eq!(count(&jar, "http://shop.test/"), 50);
}

#[test]
fn a_jar_full_of_small_sites_forgets_those_that_are_not_used() {
    let (jar, site) = (Jar::with_limits(180, 100), |index| format!("http://site{index}.test/"));
    (0..100).for_each(|index| fill(&jar, &site(index), 1));
    assert_eq!(count(&jar, &site(0)), 1);
    fill(&jar, "http://shop.test/", 20);
    assert_eq!(count(&jar, "http://shop.test/"), 20);
    let forgotten = (0..100).filter(|&index| count(&jar, &site(index)) == 0);
    assert_eq!(Vec::from_iter(forgotten), Vec::from_iter(1..=20));
}

#[test]
fn a_limit_of_zero_keeps_nothing() {
    for jar in [Jar::with_limits(0, 9), Jar::with_limits(9, 0)] {
        fill(&jar, "http://shop.test/", 2);
        assert!(jar.all().is_empty());
    }
}
