//! Reinterprets parsed YAML in the way that kubectl reads it.
//!
//! Plain scalars follow Go's YAML 1.1, and a key that is written twice keeps its last value.

use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;
use serde_json::Value;

use super::parsed::{Content, Parsed};

/// Reinterprets one document that was parsed from `text`.
pub struct KubectlReader<'a> {
    text: &'a str,
    /// This is false for chipless's own files. There, `<<` never overrides a key beside it, and
    /// `1.0` stays a float.
    is_manifest: bool,
}

impl<'a> KubectlReader<'a> {
    pub fn read(text: &'a str, document: Parsed) -> Result<Parsed, BadMerge> {
        let is_chipless_api = |(key, value): &(String, Parsed)| match &value.content {
            Content::Scalar(Value::String(api)) => {
                key == "apiVersion" && api.starts_with("chipless")
            }
            _ => false,
        };
        let is_manifest =
            !matches!(&document.content, Content::Map(all) if all.iter().any(is_chipless_api));
        Self { text, is_manifest }.value(document)
    }

    fn value(&self, mut parsed: Parsed) -> Result<Parsed, BadMerge> {
        parsed.content = match parsed.content {
            Content::Scalar(value) => Content::Scalar(match self.plain(&value, &parsed.spelling) {
                Some(spelling) => self.typed(spelling).unwrap_or_else(|| spelling.into()),
                None => value,
            }),
            Content::List(items) => Content::List(
                items.into_iter().map(|item| self.value(item)).collect::<Result<_, _>>()?,
            ),
            Content::Map(entries) => Content::Map(self.map(entries)?),
        };
        Ok(parsed)
    }

    fn map(&self, written: Vec<(String, Parsed)>) -> Result<Vec<(String, Parsed)>, BadMerge> {
        let mut entries: Vec<(String, Parsed)> = Vec::with_capacity(written.len());
        // This holds the index of each key in `entries`, and whether the map itself has the key.
        let mut seen = HashMap::<String, (usize, bool)>::default();
        for (key, value) in written {
            let value = self.value(value)?;
            let is_own = key != "<<";
            let new_entries = if is_own { vec![(key, value)] } else { merged(value)? };
            for (key, mut value) in new_entries {
                let (index, was_own) = seen.entry(key.clone()).or_insert((entries.len(), false));
                value.is_repeated = is_own && *was_own;
                match entries.get_mut(*index) {
                    None => entries.push((key, value)),
                    Some((_, old)) if is_own || !*was_own || self.is_manifest => *old = value,
                    Some(_) => {}
                }
                *was_own |= is_own;
            }
        }
        Ok(entries)
    }

    /// Returns the spelling of a scalar, unless it is quoted, tagged, a block, or several lines
    /// long.
    fn plain(&self, value: &Value, bytes: &Range<usize>) -> Option<&'a str> {
        let before = self.text.get(..bytes.start)?;
        let spelling = self.text.get(bytes.clone())?;
        if spelling.is_empty()
            || spelling.starts_with(['"', '\'', '|', '>'])
            || spelling.contains('\n')
        {
            return None;
        }
        // The text of a block begins its line, and a tag stands just before its scalar.
        let before = before.trim_end_matches(' ');
        let word = before.rsplit([' ', '\n', '[', ',']).next()?;
        let is_block_or_tagged = before.ends_with('\n') || word.starts_with('!');
        if value.is_string() && is_block_or_tagged { None } else { Some(spelling) }
    }

    /// Returns the value of a plain scalar, unless it is a string.
    fn typed(&self, spelling: &str) -> Option<Value> {
        match spelling {
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Some(true.into())
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False"
            | "FALSE" => Some(false.into()),
            "~" | "null" | "Null" | "NULL" => Some(Value::Null),
            _ if spelling.starts_with('.') => self.float(spelling),
            _ if spelling.starts_with(|c: char| c.is_ascii_digit() || "+-".contains(c)) => {
                let digits = spelling.replace('_', "");
                integer(&digits).or_else(|| self.float(&digits))
            }
            _ => None,
        }
    }

    fn float(&self, digits: &str) -> Option<Value> {
        let number = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
        // kubectl sends JSON, in which 4.0 is written 4.
        let is_whole =
            self.is_manifest && number as i64 as f64 == number && number < i64::MAX as f64;
        Some(if is_whole { (number as i64).into() } else { number.into() })
    }
}

/// A `<<` whose value, at these bytes, is neither a map nor a list of maps.
pub struct BadMerge(pub Range<usize>);

/// Returns the entries that a `<<` adds. In a list of maps the first one wins, so its entries come
/// last.
fn merged(value: Parsed) -> Result<Vec<(String, Parsed)>, BadMerge> {
    match value.content {
        Content::Map(entries) => Ok(entries),
        Content::List(maps) => maps.into_iter().rev().map(merged).flatten_ok().collect(),
        Content::Scalar(Value::Null) => Ok(Vec::new()),
        Content::Scalar(_) => Err(BadMerge(value.bytes)),
    }
}

fn integer(digits: &str) -> Option<Value> {
    let unsigned = digits.strip_prefix(['+', '-']).unwrap_or(digits).to_ascii_lowercase();
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (rest, radix) = prefixes
        .into_iter()
        .find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)))?;
    if rest.starts_with(['+', '-']) {
        return None;
    }
    let size = if unsigned == "0" { 0 } else { u64::from_str_radix(rest, radix).ok()? };
    if digits.starts_with('-') {
        0i64.checked_sub_unsigned(size).map(Value::from)
    } else {
        Some(size.into())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::{Value, json};

    use crate::input::parse;

    fn read(text: &str) -> Value {
        parse(Path::new("a.yaml"), text.into()).unwrap()[0].value_with_nulls()
    }

    /// The right values are what `kubectl annotate --local -o json` 1.34 printed.
    #[test]
    fn scalars_are_what_kubectl_takes_them_for() {
        for (spellings, value) in [
            (
                &["0755", "+0755", "0o755", "0O755", "0x1ED", "0X1ed", "4_9__3_", "4.93e2"][..],
                json!(493),
            ),
            (&["-0b101", "-5.", "-05", "!!int \"-5\""], json!(-5)),
            (&["089", "89.0"], json!(89)),
            (&["0", "00", "-0"], json!(0)),
            (&[".5", "00.5", "0_.5"], json!(0.5)),
            (&["y", "Yes", "ON", "true"], json!(true)),
            (&["N", "no", "Off", "FALSE"], json!(false)),
            (&["~", "Null", ""], Value::Null),
            (&["'0755'", "\"0755\"", "!!str 0755", "! 0755", "|-\n  0755"], json!("0755")),
        ] {
            for spelling in spellings {
                assert_eq!(read(&format!("a: &a {spelling}\nb: *a"))["b"], value, "{spelling}");
                assert_eq!(read(&format!("a: {spelling}\nb: 1"))["a"], value, "{spelling}");
            }
        }
        let strings = [
            "yEs",
            "oN",
            "tRue",
            "nUll",
            "_1",
            "._5",
            "1:30",
            "2001-12-14",
            "inf",
            "-inf",
            "NaN",
            "1e999",
            "12e03456",
            "0x",
            "1e",
            "0.1.2",
            "=",
        ];
        for spelling in strings {
            assert_eq!(read(&format!("a: {spelling}"))["a"], spelling);
        }
    }

    #[test]
    fn a_merge_key_overrides_what_is_before_it_only_in_a_manifest() {
        let text = "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 3, <<: [*a, *b], r: 3}\n";
        assert_eq!(read(text)["c"], json!({"p": 1, "q": 1, "r": 3}));
        let own = format!("apiVersion: chipless.test/v1\n{text}");
        assert_eq!(read(&own)["c"], json!({"p": 3, "q": 1, "r": 3}));
    }

    #[test]
    fn a_long_run_of_comments_is_passed_over() {
        let comments = "# a: 1\n".repeat(5000);
        assert_eq!(
            read(&format!("a:\n{comments}  - [\n{comments}  1]\n{comments}"))["a"],
            json!([[1]])
        );
    }
}
