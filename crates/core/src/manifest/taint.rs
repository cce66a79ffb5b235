//! The taints of nodes, and the tolerations of pods that match them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: Name,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub value: Name,
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl TaintEffect {
    fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

impl Taint {
    /// Kubernetes puts this taint on a node whose kubelet has stopped reporting.
    pub const UNREACHABLE: Self = Self {
        key: Name::new_static("node.kubernetes.io/unreachable"),
        value: Name::new_static(""),
        effect: TaintEffect::NoExecute,
    };

    /// Returns whether Kubernetes itself sets the taint, because of a node condition or a cordon.
    pub fn follows_a_condition(&self) -> bool {
        self.key.starts_with("node.kubernetes.io/")
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect.as_str())
    }
}

/// In a toleration, an empty key or effect matches any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    key: Name,
    operator: Name,
    #[serde(skip_serializing_if = "str::is_empty")]
    value: Name,
    effect: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) toleration_seconds: Option<i64>,
}

impl Toleration {
    /// Makes a toleration of any `NoSchedule` taint with this key.
    pub fn of(key: &str) -> Self {
        Self {
            key: key.into(),
            operator: "Exists".into(),
            effect: "NoSchedule".into(),
            ..Self::default()
        }
    }

    /// Refuses what the API server would refuse.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let exists = self.operator == "Exists";
        if !["", "Equal", "Exists"].contains(&self.operator.as_str()) {
            Err("the `operator` of a toleration is Equal or Exists")
        } else if !["", "NoSchedule", "PreferNoSchedule", "NoExecute"]
            .contains(&self.effect.as_str())
        {
            Err("the `effect` of a toleration is NoSchedule, PreferNoSchedule or NoExecute")
        } else if exists && !self.value.is_empty() {
            Err("a toleration with `operator: Exists` has no `value`")
        } else if !exists && self.key.is_empty() {
            Err("a toleration without a `key` needs `operator: Exists`")
        } else if self.toleration_seconds.is_some() && self.effect != "NoExecute" {
            Err("`tolerationSeconds` needs `effect: NoExecute`")
        } else {
            Ok(())
        }
    }

    pub(super) fn covers(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
            && (self.effect.is_empty() || self.effect == taint.effect.as_str())
    }
}
