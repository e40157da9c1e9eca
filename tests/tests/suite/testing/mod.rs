//! The `testing` feature.

mod engine;
mod feeding;
mod scripts;

use moorline::testing::Mock;
use moorline::{Client, ClientBuilder};
use moorline_tests::{Launch, builder};

fn mocked() -> (Mock, Client) {
    mocked_with(builder())
}

fn mocked_with(settings: ClientBuilder) -> (Mock, Client) {
    let mock = Mock::new();
    let client = settings.mock(&mock).launch();
    (mock, client)
}

/// The kit's resolver knows no such name, so a request that missed the mock would go nowhere.
fn url(path: &str) -> String {
    format!("https://shop.test{path}")
}
