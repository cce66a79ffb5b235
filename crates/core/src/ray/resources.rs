//! The names of Ray's standard resources, and the amounts that Ray takes.

use serde_json::Value;

use crate::units::Quantity;

pub const CPU: &str = "CPU";
pub const GPU: &str = "GPU";
pub const TPU: &str = "TPU";
pub const MEMORY: &str = "memory";
pub const OBJECT_STORE_MEMORY: &str = "object_store_memory";

/// Returns the standard Ray resource that KubeRay maps a name in a group's `resources` to.
pub fn standard_resource_name(name: &str) -> Option<&'static str> {
    match name.to_lowercase().as_str() {
        "cpu" => Some(CPU),
        "memory" => Some(MEMORY),
        crate::catalogue::keys::TPU => Some(TPU),
        name => name.ends_with("gpu").then_some(GPU),
    }
}

/// Returns whether Ray would give this many GPUs to one actor or task.
pub fn is_whole_or_a_share(gpus: Quantity) -> bool {
    gpus.milli() < 1000 || gpus.milli() % 1000 == 0
}

/// Returns whether a number at any depth has a fourth decimal. Ray keeps that digit, and a
/// [`Quantity`] does not. A token amount below a thousandth is as good as one.
pub fn has_a_rounded_amount(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_some_and(|amount| {
            amount > 0.001 && (amount * 10_000.0).round() % 10.0 != 0.0 && amount.fract() != 0.0
        }),
        Value::String(text) => text.parse::<f64>().is_ok_and(|it| has_a_rounded_amount(&it.into())),
        Value::Array(items) => items.iter().any(has_a_rounded_amount),
        Value::Object(fields) => fields.values().any(has_a_rounded_amount),
        _ => false,
    }
}
