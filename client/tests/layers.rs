//! Holds the shape of the crate: imports point one way, and the exchange knows no protocol or socket.

use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn a_folder_imports_only_those_that_lib_rs_lists_after_it() {
    let lib = fs::read_to_string(source().join("lib.rs")).unwrap();
    let layers =
        Vec::from_iter(lib.lines().filter_map(|it| it.strip_prefix("mod ")?.strip_suffix(';')));
    assert!(layers.len() > 1, "`lib.rs` lists no folders");
    // Nothing is above the first.
    for (depth, layer) in layers.iter().enumerate().skip(1) {
        for (file, line) in code_under(&source().join(layer)) {
            // This refuses a group and a re-export of `lib.rs` too, which would hide the folder.
            for path in line.split("crate::").skip(1) {
                let folder = path.split(|it: char| !it.is_alphanumeric() && it != '_').next();
                let is_below = folder.is_some_and(|folder| layers[depth..].contains(&folder));
                assert!(is_below, "{file:?} must name `{layer}` or a folder after it: {line}");
            }
            let levels = file.iter().filter(|part| *part != "mod.rs").count();
            let leaves = line.contains(&"super::".repeat(levels)) && !line.ends_with("super::*;");
            assert!(!leaves, "{file:?} must name another folder with `crate::`: {line}");
        }
    }
}

#[test]
fn a_codec_is_known_only_to_its_wire_and_the_tunnel() {
    for (codec, users) in [
        ("moorline_http1", &["wire/http1", "open/tunnel/connect.rs"][..]),
        ("moorline_http2", &["wire/http2"]),
    ] {
        let importers = files_with(&source(), codec);
        assert!(!importers.is_empty());
        for file in importers {
            assert!(users.iter().any(|user| file.starts_with(user)), "{file:?} imports {codec}");
        }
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

/// The files under `path` that have `text` outside their comments.
fn files_with(path: &Path, text: &str) -> Vec<PathBuf> {
    let lines = code_under(path).into_iter();
    lines.filter_map(|(file, line)| line.contains(text).then_some(file)).collect()
}

/// Each line under `path` that is no comment, with its file named from `src`.
fn code_under(path: &Path) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| code_under(&entry.unwrap().path())).collect();
    }
    let (file, text) = (path.strip_prefix(source()).unwrap(), fs::read_to_string(path).unwrap());
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    code.map(|line| (file.to_owned(), line.to_owned())).collect()
}
