//! A label selector says which Ray nodes an actor, a task or a bundle may run on.

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

use crate::{
    input::{Document, InputError},
    manifest::{is_label_key, is_label_value},
    units::{Labels, Name},
};

const USAGE: &str = r#"write "A", "!A", "in(A,B)" or "!in(A,B)", in quotes"#;

/// A node matches if it meets every constraint. It is written as a map, in Ray's syntax.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelSelector(Arc<[LabelConstraint]>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelConstraint {
    pub key: Name,
    pub condition: LabelCondition,
}

/// One of `A`, `!A`, `in(A,B)` and `!in(A,B)`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelCondition {
    /// A negated condition also matches a node that lacks the label.
    pub is_negated: bool,
    pub values: Vec<Name>,
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn constraints(&self) -> &[LabelConstraint] {
        &self.0
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|LabelConstraint { key, condition }| {
            labels.get(key).is_some_and(|value| condition.values.contains(value))
                != condition.is_negated
        })
    }

    /// YAML reads an unquoted `!A` as a tag on nothing, so that constraint would be lost.
    pub fn refuse_empty_conditions(selector: &Document) -> Result<(), InputError> {
        match selector.entries().iter().find(|(_, condition)| condition.is_null()) {
            Some((_, condition)) => Err(condition.error(USAGE)),
            None => Ok(()),
        }
    }

    /// Makes a selector for nodes that have exactly these values.
    pub fn of_values<'a>(labels: impl IntoIterator<Item = (&'a str, Name)>) -> Self {
        let constraint = |(key, value): (&str, Name)| LabelConstraint {
            key: key.into(),
            condition: LabelCondition { is_negated: false, values: vec![value] },
        };
        labels.into_iter().map(constraint).collect()
    }
}

impl FromIterator<LabelConstraint> for LabelSelector {
    fn from_iter<I: IntoIterator<Item = LabelConstraint>>(constraints: I) -> Self {
        Self(constraints.into_iter().sorted().dedup().collect())
    }
}

impl LabelCondition {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('!');
        let body = unsigned.unwrap_or(text);
        let values: Vec<Name> = match body.strip_prefix("in(") {
            Some(list) => list.strip_suffix(')')?.split(',').map(|it| it.trim().into()).collect(),
            None => vec![body.into()],
        };
        let is_valid = |value: &Name| !value.is_empty() && is_label_value(value);
        values.iter().all(is_valid).then_some(Self { is_negated: unsigned.is_some(), values })
    }
}

impl<'de> Deserialize<'de> for LabelCondition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // YAML reads an unquoted worker ID as a number.
        let condition = match Value::deserialize(deserializer)? {
            Value::String(text) => Self::parse(&text),
            Value::Number(number) if number.is_u64() => Self::parse(&number.to_string()),
            _ => None,
        };
        condition.ok_or_else(|| D::Error::custom(USAGE))
    }
}

impl<'de> Deserialize<'de> for LabelSelector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let constraint = |(key, condition): (Name, LabelCondition)| {
            if is_label_key(&key) {
                Ok(LabelConstraint { key, condition })
            } else {
                Err(D::Error::custom(format!("`{key}` is not the key of a label")))
            }
        };
        BTreeMap::deserialize(deserializer)?.into_iter().map(constraint).collect()
    }
}

impl Serialize for LabelSelector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|it| (&it.key, it.condition.to_string())))
    }
}

impl JsonSchema for LabelSelector {
    fn schema_name() -> Cow<'static, str> {
        "LabelSelector".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "additionalProperties": {"type": ["string", "integer"]}})
    }
}

impl fmt::Display for LabelCondition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_negated { "!" } else { "" };
        match &self.values[..] {
            [only] => write!(f, "{sign}{only}"),
            values => write!(f, "{sign}in({})", values.join(",")),
        }
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constraints = self.0.iter().map(|it| format!("{}: {}", it.key, it.condition));
        write!(f, "{{{}}}", constraints.format(", "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_negated_condition_matches_a_node_without_the_label() {
        let nodes = [vec![("gpu", "L4")], vec![("gpu", "T4")], vec![]].map(|labels| {
            labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<Labels>()
        });
        for (condition, expected) in [
            ("L4", [true, false, false]),
            ("!L4", [false, true, true]),
            ("in(L4, T4)", [true, true, false]),
            ("!in(L4,T4)", [false, false, true]),
        ] {
            let selector = LabelSelector::deserialize(json!({"gpu": condition})).unwrap();
            assert_eq!(nodes.each_ref().map(|it| selector.matches(it)), expected, "{condition}");
            assert_eq!(LabelSelector::deserialize(json!(selector)).unwrap(), selector);
        }
    }

    #[test]
    fn what_ray_would_refuse_is_refused() {
        for condition in [json!("in(A"), json!("in()"), json!("A B"), json!("!"), json!(true)] {
            assert!(LabelSelector::deserialize(json!({"a": condition})).is_err(), "{condition}");
        }
    }
}
