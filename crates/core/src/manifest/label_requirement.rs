//! A condition on one node label, from a `nodeSelector` or a node affinity.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::units::{Labels, Name};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LabelRequirement {
    pub key: Name,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl LabelRequirement {
    pub fn is_met_by(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }

    /// Returns whether the requirement is met if its label has this value, or is absent.
    pub fn accepts(&self, value: Option<&Name>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        let number = |text: Option<&Name>| text?.parse::<i64>().ok();
        let numbers = || number(value).zip(number(self.values.first()));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(has, bound)| has > bound),
            Operator::Lt => numbers().is_some_and(|(has, bound)| has < bound),
        }
    }
}

impl fmt::Display for LabelRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.operator, self.values.as_slice()) {
            (Operator::In, [value]) => write!(f, "{}={value}", self.key),
            (operator, []) => write!(f, "{} {operator:?}", self.key),
            (operator, values) => {
                write!(f, "{} {operator:?} ({})", self.key, values.iter().format(", "))
            }
        }
    }
}
