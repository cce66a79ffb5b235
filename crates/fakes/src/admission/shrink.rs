//! Shrinks a pod so that it fits a real node, and rewrites ResourceQuotas and LimitRanges so that
//! they still see its true size. Kubernetes itself then enforces them.

use chipless_core::{manifest::counts_for_placement, units::Quantity};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::IncomingPod;
use crate::stand_ins::{STAND_INS, StandIns};

impl IncomingPod {
    /// Replaces each container's CPU and memory with their stand-ins.
    pub fn use_stand_ins(&mut self) {
        for field in ["containers", "initContainers"] {
            let containers = self.json["spec"].get_mut(field).and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten() {
                if let Some(resources) = container.get_mut("resources") {
                    shrink(resources);
                }
            }
        }
    }
}

/// The API server has already given each limit a request.
fn shrink(resources: &mut Value) {
    let [mut requests, mut limits] = ["requests", "limits"].map(|side| {
        let mut amounts = resources[side].as_object().cloned().unwrap_or_default();
        amounts.retain(|name, _| counts_for_placement(name));
        amounts
    });
    for names in &STAND_INS {
        let request = take_real(&mut requests, names);
        let limit = take_real(&mut limits, names);
        for (name, amount) in [(names.request, request), (names.limit, limit)] {
            // An extended resource's limit must equal its request.
            if amount > Quantity::ZERO {
                requests.insert(name.into(), json!(names.count(amount)));
                limits.insert(name.into(), json!(names.count(amount)));
            }
        }
    }
    resources["requests"] = requests.into();
    resources["limits"] = limits.into();
}

/// Moves a real amount to its stand-in for ranges, and returns it. A zero stays behind, because a
/// quota refuses a container that names no amount, and a LimitRange would fill one in.
fn take_real(amounts: &mut Map<String, Value>, names: &StandIns) -> Quantity {
    let Some(real) = amounts.get_mut(names.real) else { return Quantity::ZERO };
    let written = std::mem::replace(real, json!("0"));
    let amount = Quantity::deserialize(&written).unwrap_or_default();
    amounts.insert(names.range.into(), written);
    amount
}

/// Adds a bound on a stand-in for each bound on CPU or memory. `old` is the quota before an update.
pub fn translate_quota(quota: &mut Value, old: &Value) {
    if let Some(hard) = quota.pointer_mut("/spec/hard").and_then(Value::as_object_mut) {
        for key in quota_keys().filter(|key| old["spec"]["hard"].get(&key.real).is_some()) {
            hard.shift_remove(&key.stand_in);
        }
        for QuotaKey { real, stand_in, names } in quota_keys() {
            let Some(bound) = amount(hard.get(&real)).map(|it| names.count(it)) else { continue };
            let lowest = amount(hard.get(&stand_in)).map_or(bound, |other| other.min(bound));
            hard.insert(stand_in, json!(lowest));
        }
    }
    // Kubernetes adds up the zeros of shrunk pods, but people and programs read these keys.
    if let Some(used) = quota.pointer_mut("/status/used").and_then(Value::as_object_mut) {
        for QuotaKey { real, stand_in, names } in quota_keys() {
            if let Some(count) = amount(used.get(&stand_in))
                && let Some(real) = used.get_mut(&real)
            {
                *real = json!(names.real_amount(count));
            }
        }
    }
}

/// Moves a LimitRange's bounds on CPU and memory to the stand-ins. Its defaults stay as well,
/// because they are filled in before a pod is shrunk.
pub fn translate_limit_range(limit_range: &mut Value) {
    let limits = limit_range.pointer_mut("/spec/limits").and_then(Value::as_array_mut);
    let fields = limits.into_iter().flatten().filter_map(Value::as_object_mut).flatten();
    for (field, amounts) in fields {
        let Some(amounts) = amounts.as_object_mut() else { continue };
        for names in &STAND_INS {
            let Some(amount) = amounts.get(names.real).cloned() else { continue };
            amounts.insert(names.range.into(), amount);
            if !field.starts_with("default") {
                amounts.shift_remove(names.real);
            }
        }
    }
}

/// A key of a quota, and the key that counts the same thing in shrunk pods.
struct QuotaKey {
    real: String,
    stand_in: String,
    names: &'static StandIns,
}

fn quota_keys() -> impl Iterator<Item = QuotaKey> {
    STAND_INS.iter().flat_map(|names| {
        let keys = [("", names.request), ("requests.", names.request), ("limits.", names.limit)];
        keys.map(|(prefix, stand_in)| QuotaKey {
            real: format!("{prefix}{}", names.real),
            stand_in: format!("requests.{stand_in}"),
            names,
        })
    })
}

fn amount(written: Option<&Value>) -> Option<Quantity> {
    Quantity::deserialize(written?).ok()
}
