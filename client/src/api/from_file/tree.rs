//! A format's data as a tree of values.
//!
//! `Value` alone would pass over two mistakes. It keeps the last of two equal keys, and it makes null of
//! a number that is not finite, as if the key were left out.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

use super::table::Mistake;

/// The tree, or the first mistake in it. A format's own error could not gather the keys above that.
pub(super) struct Tree(Result<Value, Mistake>);

impl Tree {
    pub(super) fn into_value(self) -> Result<Value, Mistake> {
        // With serde_json's `arbitrary_precision`, a fraction comes as a map that only `Value` knows.
        Value::deserialize(self.0?).map_err(|_| Mistake::new("cannot be read"))
    }

    fn leaf<E>(value: impl Into<Value>) -> Result<Self, E> {
        Ok(Self(Ok(value.into())))
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(format: D) -> Result<Self, D::Error> {
        format.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table, a list, text, a number, true or false")
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Tree, E> {
        Tree::leaf(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Tree, E> {
        Tree::leaf(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Tree, E> {
        Tree::leaf(value)
    }

    /// TOML gives a number above `i64::MAX` in this way.
    fn visit_i128<E: Error>(self, value: i128) -> Result<Tree, E> {
        Ok(Tree(u64::try_from(value).map(Value::from).map_err(|_| Mistake::new("is out of range"))))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Tree, E> {
        let mistake = || Mistake::new("must be finite; a timeout without a limit is \"never\"");
        Ok(Tree(Number::from_f64(value).map(Value::Number).ok_or_else(mistake)))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Tree, E> {
        Tree::leaf(value)
    }

    fn visit_unit<E: Error>(self) -> Result<Tree, E> {
        Tree::leaf(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Tree, E> {
        Tree::leaf(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, format: D) -> Result<Tree, D::Error> {
        Tree::deserialize(format)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Tree, A::Error> {
        let mut items = Vec::new();
        while let Some(Tree(item)) = list.next_element()? {
            items.push(item.map_err(|mistake| mistake.at(items.len())));
        }
        Ok(Tree(items.into_iter().collect()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Tree, A::Error> {
        let mut table = Ok(Map::new());
        // A format wants all of a table read, also after a mistake.
        while let Some((key, Tree(value))) = entries.next_entry::<String, _>()? {
            table = table.and_then(|mut table| {
                let twice = table.contains_key(&key).then(|| Mistake::new("is given twice"));
                let value = twice.map_or(value, Err).map_err(|mistake| mistake.under(&key))?;
                table.insert(key, value);
                Ok(table)
            });
        }
        Ok(Tree(table.map(Value::Object)))
    }
}
