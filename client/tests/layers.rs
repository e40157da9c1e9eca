//! Holds the shape of the crate: imports point one way, and the exchange knows no protocol or socket.

use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn a_folder_imports_only_those_that_lib_rs_lists_after_it() {
    let lib = fs::read_to_string(source().join("lib.rs")).unwrap();
    let layers =
        Vec::from_iter(lib.lines().filter_map(|it| it.strip_prefix("mod ")?.strip_suffix(';')));
    assert!(layers.len() > 1, "`lib.rs` lists no folders");
    for (depth, layer) in layers.iter().enumerate() {
        for above in &layers[..depth] {
            let importers = files_with(&source().join(layer), &format!("crate::{above}"));
            assert!(importers.is_empty(), "`{above}` is above {importers:?}");
        }
    }
}

#[test]
fn only_the_http1_wire_and_the_tunnel_know_http1() {
    let importers = files_with(&source(), "moorline_http1");
    assert!(!importers.is_empty());
    for file in importers {
        assert!(file.starts_with("wire/http1") || file == Path::new("open/tunnel.rs"), "{file:?}");
    }
}

#[test]
fn the_exchange_and_the_rules_have_no_socket_or_clock() {
    for folder in ["exchange", "policy"] {
        for name in ["Transport", "Instant::now", ".elapsed()"] {
            let mut users = files_with(&source().join(folder), name);
            users.retain(|file| !file.iter().any(|part| part == "tests"));
            assert!(users.is_empty(), "`{name}` is in {users:?}");
        }
    }
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The files under `path` that have `text` outside their comments, named from `src`.
fn files_with(path: &Path, text: &str) -> Vec<PathBuf> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| files_with(&entry.unwrap().path(), text)).collect();
    }
    let code = fs::read_to_string(path).unwrap();
    let has_it =
        code.lines().any(|line| !line.trim_start().starts_with("//") && line.contains(text));
    Vec::from_iter(has_it.then(|| path.strip_prefix(source()).unwrap().to_owned()))
}
