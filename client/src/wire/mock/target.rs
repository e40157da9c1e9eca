//! Which requests a scripted reply is for.

use std::fmt;

use http::Method;

use super::received::Received;
use crate::message::Url;

pub(super) struct Target {
    method: Method,
    /// A path is parsed behind a stand-in for the origin, so that it is encoded as a request's is.
    url: Url,
    has_origin: bool,
}

impl Target {
    #[track_caller]
    pub(super) fn new(method: impl TryInto<Method>, target: &str) -> Self {
        let Ok(method) = method.try_into() else {
            panic!("a mock needs a method such as \"GET\" or `Method::GET`");
        };
        let has_origin = !target.starts_with('/');
        let origin = if has_origin { "" } else { "http://any" };
        match format!("{origin}{target}").parse() {
            Ok(url) => Self { method, url, has_origin },
            Err(error) => {
                panic!("a mock needs a path that starts with `/`, or a whole URL: {error}")
            }
        }
    }

    pub(super) fn matches(&self, request: &Received) -> bool {
        let ((path, query), (its_path, its_query)) = (split(&self.url), split(&request.url));
        self.method == request.method
            && (!self.has_origin || self.url.has_origin_of(&request.url))
            && path == its_path
            && (query.is_none() || query == its_query)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.has_origin {
            true => f.write_str(&describe(&self.method, &self.url)),
            false => write!(f, "{} {}", self.method, without_query(&self.url)),
        }
    }
}

/// A test's author needs the path to find the mistake. A query is where keys go, so it stays hidden.
pub(super) fn describe(method: &Method, url: &Url) -> String {
    let host = url.authority().escape_ascii();
    format!("{method} {}://{host}{}", url.scheme(), without_query(url))
}

fn without_query(url: &Url) -> String {
    let (path, query) = split(url);
    format!("{path}{}", query.map_or("", |_| "?…"))
}

fn split(url: &Url) -> (&str, Option<&str>) {
    let target = url.path_and_query();
    target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)))
}
