//! Reads and prints durations in the form that people write them.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

use super::Time;

const LONGEST: Duration = Duration::from_hours(366 * 24);

/// A duration as people write it: `90s`, `1h30m`, `30d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HumanDuration(pub Duration);

impl FromStr for HumanDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The parser would take `5M` for five months.
        if text.contains('M') {
            return Err(format!("`{text}` is ambiguous: write minutes as `m`"));
        }
        let why = match humantime::parse_duration(text) {
            Ok(duration) if duration <= LONGEST => return Ok(Self(duration)),
            Ok(_) => "is longer than the limit of one year",
            Err(_) => "is not a duration: write a number and a unit, as in 90s or 5m",
        };
        Err(format!("`{text}` {why}"))
    }
}

impl<'de> Deserialize<'de> for HumanDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

/// Serialization keeps the exact value, while `Display` rounds it.
impl Serialize for HumanDuration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() {
            0 => serializer.collect_str(&format_args!("{}s", self.0.as_secs())),
            nanos => serializer.collect_str(&format_args!("{}s {nanos}ns", self.0.as_secs())),
        }
    }
}

impl fmt::Display for HumanDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = match self.0.as_secs() {
            0 => Duration::from_millis(self.0.subsec_millis().into()),
            seconds => Duration::from_secs(seconds),
        };
        f.write_str(&humantime::format_duration(rounded).to_string().replace(' ', ""))
    }
}

/// Formats a moment as minutes and seconds, such as `5:07.3`.
pub fn clock(time: Time) -> String {
    let seconds = time.as_secs();
    let tenths = time.subsec_millis() / 100;
    format!("{}:{:02}.{tenths}", seconds / 60, seconds % 60)
}

impl JsonSchema for HumanDuration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9]", "examples": ["90s", "5m"]})
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn durations_are_read_in_their_usual_spellings() {
        for (text, seconds) in [("90s", 90), ("1h30m", 5400), ("1.5m", 90), ("30d", 2_592_000)] {
            assert_eq!(
                HumanDuration::deserialize(json!(text)).unwrap().0.as_secs(),
                seconds,
                "{text}"
            );
        }
    }

    #[test]
    fn a_duration_is_never_guessed() {
        for (value, why) in
            [(json!(5), "a unit"), (json!("5M"), "ambiguous"), (json!("2y"), "limit")]
        {
            assert!(HumanDuration::deserialize(value).unwrap_err().to_string().contains(why));
        }
    }
}
