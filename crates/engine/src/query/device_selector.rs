//! Evaluates the CEL selectors of DRA claims on the devices of a ResourceSlice.

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, extractors::This};
use chipless_core::units::Quantity;
use serde_json::{Value, json};

use super::{Expression, expression::to_cel};

impl Expression {
    /// Returns whether this selects a device of a driver. Of Kubernetes' additions to CEL it has
    /// only the comparison of quantities, so any other is an error.
    pub fn selects(&self, driver: &str, device: &Value) -> Result<bool, String> {
        static WITH_STRINGS: LazyLock<Arc<Env>> = LazyLock::new(|| {
            let mut env = Env::stdlib();
            env.add_extension(cel::extensions::strings).expect("no name is declared twice");
            env.into()
        });
        let mut context = Context::with_env(WITH_STRINGS.clone());
        let declared = [
            context.add_function("quantity", |text: Arc<String>| units(&text)),
            context.add_function("isGreaterThan", |This(own): This<i64>, other: i64| own > other),
            context.add_function("isLessThan", |This(own): This<i64>, other: i64| own < other),
            context.add_function("compareTo", |This(own): This<i64>, other: i64| {
                own.cmp(&other) as i64
            }),
        ];
        declared.into_iter().collect::<Result<(), _>>().map_err(|error| error.to_string())?;
        let mut subject = json!({"driver": driver});
        for field in ["attributes", "capacity"] {
            for (name, typed) in device[field].as_object().into_iter().flatten() {
                let (domain, name) = name.split_once('/').unwrap_or((driver, name));
                subject[field][domain][name] = match typed["value"].as_str() {
                    Some(quantity) => units(quantity).into(),
                    None => typed.as_object().and_then(|it| it.values().next()).cloned().into(),
                };
            }
        }
        self.evaluate(context, to_cel(&subject))
    }
}

fn units(quantity: &str) -> i64 {
    quantity.parse().map_or(0, Quantity::whole_rounded_up)
}
