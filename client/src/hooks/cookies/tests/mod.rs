mod limits;
mod rules;

use super::{CookieStore, Jar};
use crate::message::Url;

fn url(text: &str) -> Url {
    text.parse().unwrap()
}

fn jar_with(cookies: &[&str], from: &str) -> Jar {
    let jar = Jar::new();
    cookies.iter().for_each(|cookie| jar.add(cookie, &url(from)).unwrap());
    jar
}

fn sent(jar: &Jar, to: &str) -> String {
    jar.cookies(&url(to)).map_or(String::new(), |it| it.to_str().unwrap().to_owned())
}

#[track_caller]
fn assert_refused(jar: &Jar, cookie: &str, from: &str, why: &str) {
    let error = jar.add(cookie, &url(from)).unwrap_err();
    assert!(error.to_string().contains(why), "{cookie}: {error}");
}
