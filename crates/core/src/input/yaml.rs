//! Prints values as YAML that is easy for people to read.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{FlowMap, FlowSeq};

/// A nested value goes on one line if its JSON is no longer than this.
const MAX_ONE_LINE_LENGTH: usize = 125;

pub fn to_yaml(value: &Value) -> String {
    // Every value that JSON can hold is YAML too.
    serde_saphyr::to_string(&StyledValue { value, depth: 0, is_step: false })
        .unwrap_or_else(|_| format!("{value:#}\n"))
}

struct StyledValue<'a> {
    value: &'a Value,
    depth: usize,
    is_step: bool,
}

impl Serialize for StyledValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { value, depth, is_step } = *self;
        let is_short =
            !is_step && depth > 1 && value.to_string().len() + 2 * depth <= MAX_ONE_LINE_LENGTH;
        let part = |value, is_step| StyledValue { value, depth: depth + 1, is_step };
        match value {
            Value::Object(_) if is_short => FlowMap(value).serialize(serializer),
            Value::Array(items) if is_short && !items.iter().any(Value::is_object) => {
                FlowSeq(items).serialize(serializer)
            }
            Value::Object(map) => serializer.collect_map(map.iter().map(|(key, child)| {
                let holds_steps = depth == 0 && key == "steps";
                (key, part(child, holds_steps))
            })),
            Value::Array(items) => {
                serializer.collect_seq(items.iter().map(|item| part(item, is_step)))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
