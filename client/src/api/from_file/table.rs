//! A struct of settings as a table of keys.
//!
//! serde's derive is not used. Its errors quote the value, which may be a secret, and in JSON they do
//! not name the key. Here a format only yields a tree of values, and the errors are our own.

use std::fmt;

use serde_json::{Map, Value};

use super::value::Setting;

/// Defines a public struct with public fields, which is a [`Setting`] and which serde can handle.
macro_rules! table {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $key:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$doc])* pub $key: $type,)*
        }

        impl value::Setting for $name {
            fn read(value: serde_json::Value) -> Result<Self, table::Mistake> {
                let mut table = table::Table::new(value, &[$(stringify!($key)),*])?;
                Ok(Self { $($key: table.take(stringify!($key))?,)* })
            }

            fn write(&self) -> serde_json::Value {
                table::write([$((stringify!($key), self.$key.write()),)*])
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(format: D) -> Result<Self, D::Error> {
                let value = tree::Tree::deserialize(format)?.into_value();
                value.and_then(value::Setting::read).map_err(serde::de::Error::custom)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, format: S) -> Result<S::Ok, S::Error> {
                value::Setting::write(self).serialize(format)
            }
        }
    };
}
pub(super) use table;

/// The keys of a table that have yet to be read.
pub(super) struct Table(Map<String, Value>);

impl Table {
    /// Fails if `value` has a key that is not among `keys`.
    pub(super) fn new(value: Value, keys: &[&str]) -> Result<Self, Mistake> {
        let known = || keys.join(", ");
        let Value::Object(table) = value else {
            return Err(Mistake::new(format!("must be a table with keys from: {}", known())));
        };
        match table.keys().find(|key| !keys.contains(&key.as_str())) {
            Some(key) => {
                Err(Mistake::new(format!("is unknown; the keys here are: {}", known())).under(key))
            }
            None => Ok(Self(table)),
        }
    }

    pub(super) fn take<T: Setting>(&mut self, key: &str) -> Result<T, Mistake> {
        let setting = match self.0.remove(key) {
            None | Some(Value::Null) => T::if_absent().ok_or_else(|| Mistake::new("is missing")),
            Some(value) => T::read(value),
        };
        setting.map_err(|mistake| mistake.under(key))
    }
}

/// Leaves out the keys that have no value, since TOML has no null.
pub(super) fn write<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let set = entries.into_iter().filter(|(_, value)| !value.is_null());
    Value::Object(set.map(|(key, value)| (key.to_owned(), value)).collect())
}

/// What is wrong with a value, and where that is.
pub(super) struct Mistake {
    /// Each key has a dot before it.
    path: String,
    problem: String,
}

impl Mistake {
    pub(super) fn new(problem: impl Into<String>) -> Self {
        Self { path: String::new(), problem: problem.into() }
    }

    /// A key is cut where it stops looking like a name, as a URL or a whole header may stand there.
    pub(super) fn under(self, key: &str) -> Self {
        let is_of_name = |it: char| it.is_alphanumeric() || "_-. ".contains(it);
        let name =
            String::from_iter(key.chars().take_while(|&it| is_of_name(it)).take(LONGEST_NAME));
        let cut = if name.len() < key.len() { "…" } else { "" };
        Self { path: format!(".{name}{cut}{}", self.path), ..self }
    }

    pub(super) fn at(self, index: usize) -> Self {
        Self { path: format!("[{index}]{}", self.path), ..self }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.strip_prefix('.') {
            Some(path) => write!(f, "the setting `{path}` {}", self.problem),
            None => write!(f, "the client's settings {}", self.problem),
        }
    }
}

/// Twice that of any key, so that an error stays one line.
const LONGEST_NAME: usize = 64;
