//! YAML for people to read, from the values that chipless makes.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{FlowMap, FlowSeq};

/// What is no longer than this as JSON goes on one line.
const ONE_LINE: usize = 125;

pub fn to_yaml(value: &Value) -> String {
    // Every value that JSON can hold is YAML too.
    serde_saphyr::to_string(&Styled { value, depth: 0, is_step: false })
        .unwrap_or_else(|_| format!("{value:#}\n"))
}

struct Styled<'a> {
    value: &'a Value,
    depth: usize,
    is_step: bool,
}

impl Serialize for Styled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { value, depth, is_step } = *self;
        let is_short = !is_step && depth > 1 && value.to_string().len() + 2 * depth <= ONE_LINE;
        let part = |value, is_step| Styled { value, depth: depth + 1, is_step };
        match value {
            Value::Object(_) if is_short => FlowMap(value).serialize(serializer),
            Value::Array(items) if is_short && !items.iter().any(Value::is_object) => {
                FlowSeq(items).serialize(serializer)
            }
            Value::Object(map) => serializer.collect_map(
                map.iter().map(|(key, it)| (key, part(it, depth == 0 && key == "steps"))),
            ),
            Value::Array(items) => serializer.collect_seq(items.iter().map(|it| part(it, is_step))),
            scalar => scalar.serialize(serializer),
        }
    }
}
