//! Whatever a response's fields say of redirects, retries, upgrades, charsets, cookies and logins,
//! the request completes, and its secret goes to no other origin and into no error.

#![no_main]

mod mocked;

use libfuzzer_sys::fuzz_target;
use moorline::bytes::Bytes;
use moorline::http::{HeaderValue, Response};
use moorline::testing::Reply;
use moorline::{Error, ErrorKind, ResponseExt};

const TOKEN: &str = "open-sesame";
const STATUSES: [u16; 8] = [101, 200, 301, 303, 307, 401, 429, 503];
const NAMES: [&str; 8] = [
    "location",
    "retry-after",
    "date",
    "upgrade",
    "content-type",
    "connection",
    "set-cookie",
    "www-authenticate",
];

// After the status, each line is a field: a byte that picks the name, and the value.
fuzz_target!(|input: &[u8]| {
    let Some((&status, lines)) = input.split_first() else { return };
    if String::from_utf8_lossy(input).to_lowercase().contains("sesame") {
        return;
    }
    let status = STATUSES[usize::from(status) % STATUSES.len()];
    let mut reply = Reply::new(status).body(input.to_vec());
    for line in lines.split(|&byte| byte == b'\n').take(NAMES.len()) {
        let Some((&name, value)) = line.split_first() else { continue };
        let Ok(value) = HeaderValue::from_bytes(value.trim_ascii()) else { continue };
        reply = reply.header(NAMES[usize::from(name) % NAMES.len()], value);
    }

    mocked::with_client(|client, driver, mock| {
        let earlier = mock.requests().len();
        mock.otherwise(move |_| Some(reply.clone()));
        let request = client.get("a/b?c").bearer_auth(TOKEN);
        let error = match status {
            101 => driver.block_on(request.header("upgrade", "websocket").send_upgrade()).err(),
            401 => driver.block_on(request.digest_auth("me", TOKEN).send()).err(),
            _ => driver.block_on(request.send()).and_then(read).err(),
        };
        if let Some(error) = error {
            assert_ne!(error.kind(), ErrorKind::Panicked, "{error}");
            assert!(!format!("{error} {error:?}").contains(TOKEN), "{error}");
        }
        for request in &mock.requests()[earlier..] {
            let url = &request.url;
            let is_home = url.is_https() && (url.host(), url.port()) == ("api.example.com", 443);
            assert!(is_home || request.header("authorization").is_none(), "it went to {url:?}");
        }
    });
});

fn read(response: Response<Bytes>) -> Result<String, Error> {
    response.cookies().iter().for_each(|cookie| drop(cookie.to_set_cookie()));
    response.text()
}
