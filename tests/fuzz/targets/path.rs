//! No text that is given for a path leads to another origin, or out of the base URL.

#![no_main]

mod mocked;

use libfuzzer_sys::fuzz_target;
use moorline::testing::Reply;
use moorline::{ErrorKind, ResponseExt, Url};

use crate::mocked::BASE_URL;

fuzz_target!(|path: &str| {
    mocked::with_client(|client, driver, mock| {
        mock.otherwise(|_| Some(Reply::new(204)));
        let response = match driver.block_on(client.get(path).send()) {
            Ok(response) => response,
            Err(error) => return assert_eq!(error.kind(), ErrorKind::InvalidUrl, "{error}"),
        };
        let url = response.info().url.as_ref().expect("the request was sent");
        assert!(url.as_str().starts_with("https://api.example.com/"), "{}", url.as_str());
        // A whole URL may name any path of the origin.
        if !path.contains("://") {
            let base: Url = BASE_URL.parse().expect("it is valid");
            let resolved = base.join(url.as_str()).expect("it was sent");
            assert!(resolved.as_str().starts_with(BASE_URL), "{}", url.as_str());
        }
    });
});
