//! The Ray resources that a group declares, through any of the four ways it can.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use super::ray_spec::GroupSpec;
use crate::{
    catalogue::keys,
    input::{Document, InputError},
    units::{Name, Quantity},
};

/// Ray's standard resources.
pub mod names {
    use crate::units::{Quantity, Resources};

    pub const CPU: &str = "CPU";
    pub const GPU: &str = "GPU";
    pub const TPU: &str = "TPU";
    pub const MEMORY: &str = "memory";

    /// The one that KubeRay takes a name in a group's `resources` for.
    pub fn standard(name: &str) -> Option<&'static str> {
        match name.to_lowercase().as_str() {
            "cpu" => Some(CPU),
            "memory" => Some(MEMORY),
            crate::catalogue::keys::TPU => Some(TPU),
            name => name.ends_with("gpu").then_some(GPU),
        }
    }

    /// What a request uses up of a node. A share must fit on one GPU, so 0.6 takes a whole one.
    pub fn footprint(request: &Resources) -> Resources {
        let mut footprint = request.clone();
        if let share @ 1..1000 = request.get(GPU).milli() {
            footprint.set(GPU, Quantity::from_milli(1000 / (1000 / share)));
        }
        footprint
    }
}

/// Unlike in `Resources`, a zero is kept: a node detects only what it was not told.
pub type Declared = BTreeMap<Name, Quantity>;

/// The group's `resources` come first, then `rayStartParams`, then the container's limits, and
/// last its requests.
pub fn declared(group: &GroupSpec, document: &Document) -> Result<Declared, InputError> {
    let mut declared = Declared::new();
    for container in group.template.spec.containers.iter().take(1) {
        for (name, amount) in
            container.resources.requests().iter().chain(container.resources.limits.iter())
        {
            let ray_name = match &**name {
                keys::CPU => names::CPU,
                keys::MEMORY => names::MEMORY,
                keys::TPU => names::TPU,
                name if name.ends_with("gpu") => names::GPU,
                _ => continue,
            };
            declared.insert(ray_name.into(), Quantity::whole(amount.units()));
        }
    }
    for (flag, text) in &group.ray_start_params {
        let refuse = |wanted: &str| {
            document.near("rayStartParams").near(flag).error(format!("`{flag}` takes {wanted}"))
        };
        let ray_name = match flag.as_str() {
            "num-cpus" => names::CPU,
            "num-gpus" => names::GPU,
            "memory" => names::MEMORY,
            "resources" => {
                declared.extend(
                    custom::<Quantity>(text)
                        .ok_or_else(|| refuse(r#"quoted JSON, as in '"{\"Custom\": 1}"'"#))?,
                );
                continue;
            }
            _ => continue,
        };
        let amount = text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()));
        declared.insert(ray_name.into(), amount.ok_or_else(|| refuse("a whole number"))?);
    }
    for (name, &amount) in &group.resources {
        match names::standard(name) {
            Some(standard) => declared.insert(standard.into(), Quantity::whole(amount.units())),
            None => declared.insert(name.clone(), amount),
        };
    }
    Ok(declared)
}

/// The flag is JSON inside the quotes that protect it from the shell.
pub(super) fn custom<T: DeserializeOwned>(flag: &str) -> Option<BTreeMap<Name, T>> {
    let json = flag.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?;
    serde_json::from_str(&json.replace('\\', "")).ok()
}
