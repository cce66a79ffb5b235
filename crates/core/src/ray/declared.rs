//! The Ray resources that a group declares, through any of the four ways it can.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use super::spec::GroupSpec;
use crate::{
    catalogue::keys,
    input::{Document, InputError},
    ray,
    units::{Name, Quantity},
};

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
                keys::CPU => ray::CPU,
                keys::MEMORY => ray::MEMORY,
                keys::TPU => ray::TPU,
                name if name.ends_with("gpu") => ray::GPU,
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
            "num-cpus" => ray::CPU,
            "num-gpus" => ray::GPU,
            "memory" => ray::MEMORY,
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
        match ray::standard(name) {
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
