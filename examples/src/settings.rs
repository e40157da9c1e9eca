//! A client's settings from a TOML file.

use std::fs;
use std::path::Path;

use moorline::ClientSettings;

use crate::Outcome;

/// Reads the file at `path`, which is in UTF-8, or in UTF-16 with a byte order mark.
pub fn read_settings(path: &Path) -> Outcome<ClientSettings> {
    let name = path.display();
    let bytes = fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(format!("{name} is not UTF-8, or UTF-16 with a BOM: save it as UTF-8").into());
    }
    // The error's own text would show the line, which may hold a password.
    toml::from_str(&text).map_err(|error| {
        let line = error.span().map(|span| 1 + text[..span.start].matches('\n').count());
        let place = line.map(|line| format!(", line {line}")).unwrap_or_default();
        format!("{name}{place}: {}", error.message()).into()
    })
}
