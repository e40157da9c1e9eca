//! How each type of setting is read and written. No error quotes a text.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::table::{self, Mistake};
use crate::config::{Hedge, HedgeDelay};

pub(super) trait Setting: Sized {
    fn read(value: Value) -> Result<Self, Mistake>;

    /// Null stands for a key that is left out.
    fn write(&self) -> Value;

    /// The value of a key that is left out, if it may be.
    fn if_absent() -> Option<Self> {
        None
    }
}

/// A text in [`ClientSettings`](super::ClientSettings) that may hold a password or a key. `Debug`
/// hides it, and serde writes it as it is.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl Setting for Secret {
    fn read(value: Value) -> Result<Self, Mistake> {
        String::read(value).map(Self)
    }

    fn write(&self) -> Value {
        self.0.write()
    }
}

impl Setting for String {
    fn read(value: Value) -> Result<Self, Mistake> {
        serde_json::from_value(value).map_err(|_| Mistake::new("must be text, in quotes"))
    }

    fn write(&self) -> Value {
        self.as_str().into()
    }
}

/// Implements [`Setting`] for numbers and switches, each with what to say of any other value. They may be
/// in quotes, which is how templates and environment variables give them.
macro_rules! scalars {
    ($($type:ty => $expected:expr,)*) => {$(
        impl Setting for $type {
            fn read(value: Value) -> Result<Self, Mistake> {
                let read = match value {
                    Value::String(text) => serde_json::from_str(&text),
                    value => serde_json::from_value(value),
                };
                read.map_err(|_| Mistake::new($expected))
            }

            fn write(&self) -> Value {
                (*self).into()
            }
        }
    )*};
}

scalars! {
    bool => "must be true or false",
    f64 => "must be a number",
    u32 => format!("must be a whole number from 0 to {}", u32::MAX),
    u64 => "must be a whole number of bytes, without a sign or a unit",
    usize => "must be a whole number, without a sign",
}

impl Setting for Duration {
    fn read(value: Value) -> Result<Self, Mistake> {
        read_duration(value, "")
    }

    fn write(&self) -> Value {
        match *self {
            NEVER => "never".into(),
            time => humantime::format_duration(time).to_string().into(),
        }
    }
}

impl Setting for Hedge {
    fn read(value: Value) -> Result<Self, Mistake> {
        if value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("adaptive")) {
            return Ok(Self::adaptive());
        }
        read_duration(value, ", \"adaptive\"").map(Self::after)
    }

    fn write(&self) -> Value {
        match self.0 {
            HedgeDelay::Fixed(delay) => delay.write(),
            HedgeDelay::Adaptive => "adaptive".into(),
        }
    }
}

impl<T: Setting> Setting for Option<T> {
    fn read(value: Value) -> Result<Self, Mistake> {
        T::read(value).map(Some)
    }

    fn write(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::write)
    }

    fn if_absent() -> Option<Self> {
        Some(None)
    }
}

impl<T: Setting> Setting for Vec<T> {
    fn read(value: Value) -> Result<Self, Mistake> {
        let Value::Array(items) = value else {
            return Err(Mistake::new(
                "must be a list of tables; in TOML, put two brackets around its name",
            ));
        };
        let read = |(index, item)| T::read(item).map_err(|mistake| mistake.at(index));
        items.into_iter().enumerate().map(read).collect()
    }

    fn write(&self) -> Value {
        if self.is_empty() { Value::Null } else { self.iter().map(T::write).collect() }
    }

    fn if_absent() -> Option<Self> {
        Some(Self::new())
    }
}

impl<T: Setting> Setting for BTreeMap<String, T> {
    fn read(value: Value) -> Result<Self, Mistake> {
        let Value::Object(entries) = value else {
            return Err(Mistake::new("must be a table, with a name as each key"));
        };
        let read = |(name, value): (String, _)| {
            let setting = T::read(value).map_err(|mistake| mistake.under(&name))?;
            Ok((name, setting))
        };
        entries.into_iter().map(read).collect()
    }

    fn write(&self) -> Value {
        let entries = self.iter().map(|(name, setting)| (name.as_str(), setting.write()));
        if self.is_empty() { Value::Null } else { table::write(entries) }
    }

    fn if_absent() -> Option<Self> {
        Some(Self::new())
    }
}

/// `other_words` lists what the key takes besides a duration, for the error.
fn read_duration(value: Value, other_words: &str) -> Result<Duration, Mistake> {
    let text = match value {
        // humantime would take "5M" for months, which nobody means by a timeout.
        Value::String(text) => text.trim().to_lowercase(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    };
    if text == "never" {
        return Ok(NEVER);
    }
    humantime::parse_duration(&text).map_err(|_| match text.parse::<f64>() {
        Ok(number) if (0.0..LARGEST_QUOTED).contains(&number) => Mistake::new(format!(
            "is a number without a unit, which could mean seconds or milliseconds: \
             write \"{number}s\" or \"{number}ms\""
        )),
        _ => Mistake::new(format!(
            "must be a duration such as \"250ms\", \"1.5s\" or \"2 min\"{other_words} or \"never\""
        )),
    })
}

/// What every builder takes for no limit.
pub(super) const NEVER: Duration = Duration::MAX;
/// A larger number is no duration in either unit.
const LARGEST_QUOTED: f64 = 1e10;
