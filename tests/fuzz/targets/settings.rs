//! Any settings file is read without a panic, and what is read is written back unchanged.

#![no_main]

use libfuzzer_sys::fuzz_target;
use moorline::{Client, ClientSettings};

fuzz_target!(|members: &str| {
    let Ok(settings) = serde_json::from_str::<ClientSettings>(&format!("{{{members}}}")) else {
        return;
    };
    let written = serde_json::to_string(&settings).expect("settings can be written");
    let again = serde_json::from_str::<ClientSettings>(&written);
    assert_eq!(again.unwrap_or_else(|error| panic!("{written}: {error}")), settings, "{written}");
    // It is not built, since `min_idle` would dial.
    _ = Client::builder().settings(&settings);
});
