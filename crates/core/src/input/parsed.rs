//! The output of the YAML parser, which has byte ranges but does not know its file yet.

use std::{fmt, ops::Range};

use serde::{
    de,
    de::{Deserialize, Deserializer, MapAccess, SeqAccess},
};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

pub struct Parsed {
    /// The place where the value is used.
    pub bytes: Range<usize>,
    /// The place where the value is written. For an alias, that is at its anchor.
    pub spelling: Range<usize>,
    pub content: Content<Parsed>,
    pub is_repeated: bool,
}

#[derive(Debug)]
pub enum Content<T> {
    Scalar(Value),
    List(Vec<T>),
    Map(Vec<(String, T)>),
}

impl From<&Value> for Parsed {
    fn from(value: &Value) -> Self {
        let content = match value {
            Value::Array(items) => Content::List(items.iter().map(Self::from).collect()),
            Value::Object(map) => {
                Content::Map(map.iter().map(|(key, child)| (key.clone(), child.into())).collect())
            }
            scalar => Content::Scalar(scalar.clone()),
        };
        Self { bytes: 0..0, spelling: 0..0, content, is_repeated: false }
    }
}

fn bytes_of(location: Location) -> Range<usize> {
    let start = location.span().byte_offset().unwrap_or(0) as usize;
    start..start + location.span().byte_len().unwrap_or(0) as usize
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, defined, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self {
            bytes: bytes_of(referenced),
            spelling: bytes_of(defined),
            content: value,
            is_repeated: false,
        })
    }
}

impl<'de> Deserialize<'de> for Content<Parsed> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(Content::Scalar(value.into()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for ContentVisitor {
    type Value = Content<Parsed>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars! {
        visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Content::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, mut child)) = map.next_entry::<Spanned<String>, Parsed>()? {
            // An entry's place covers its key, and also its value if that is a scalar.
            let key_bytes = bytes_of(key.referenced);
            let is_scalar = matches!(child.content, Content::Scalar(_));
            let end = if is_scalar { child.bytes.end.max(key_bytes.end) } else { key_bytes.end };
            child.bytes = key_bytes.start..end;
            entries.push((key.value, child));
        }
        Ok(Content::Map(entries))
    }
}
