//! Tests each of chipless's own small parsers on text that is almost valid. `tests/mangled.rs` does
//! the same with whole files.

use chipless_core::{
    catalogue::Topology,
    input,
    input::placeholders,
    ray::RayVersion,
    stack::Stack,
    units::{HumanDuration, Quantity},
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde::Deserialize;
use serde_json::json;

use crate::query::Expression;

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_quantity_is_refused_or_prints_as_itself(
        text in r"[+-]?[0-9.]{0,45}([eE][+-]?[0-9]{0,4}|[KMGTPEkmuné]i?)?"
    ) {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert!(quantity >= Quantity::ZERO);
            prop_assert_eq!(quantity.to_string().parse::<Quantity>()?, quantity);
        }
    }

    #[test]
    fn a_duration_is_refused_or_is_stored_exactly(
        text in r"(-?[0-9.]{0,21} ?(ns|µs|ms|s|m|h|d|w|M|y)?){1,3}"
    ) {
        if let Ok(span) = text.parse::<HumanDuration>() {
            prop_assert_eq!(HumanDuration::deserialize(json!(span))?, span);
        }
    }

    #[test]
    fn a_topology_is_refused_or_prints_as_itself(text in r"[+0-9]{0,11}([xX×][0-9]{0,11}){0,4}") {
        if let Ok(topology) = text.parse::<Topology>() {
            let printed = topology.to_string();
            prop_assert!(printed.parse::<Topology>().is_ok_and(|parsed| parsed == topology));
        }
    }

    #[test]
    fn a_version_of_ray_is_refused_or_is_safe_in_a_path(
        text in r"[0-9]{0,11}(\.[0-9]{0,11}){0,3}[a-z/. é-]{0,3}"
    ) {
        if let Ok(version) = text.parse::<RayVersion>() {
            prop_assert!(!version.as_str().contains(['/', ' ']));
            prop_assert!(version.counts_replicas() <= version.runs_v2(None));
        }
    }

    #[test]
    fn a_feature_gate_is_refused_or_stays_one_flag(name in r"[A-Za-z0-9=, é-]{0,8}") {
        if let Ok(stack) = Stack::deserialize(json!({"featureGates": {name: true}})) {
            prop_assert!(stack.gates_flag().split(',').all(|gate| gate.matches('=').count() == 1));
        }
    }

    #[test]
    fn placeholders_come_in_order_and_hold_their_names(text in r"[${}. aé_1]{0,16}") {
        let mut end = 0;
        for (position, name) in placeholders::find(&text) {
            prop_assert!(position.start >= end && text[position.clone()].contains(name));
            end = position.end;
        }
    }

    #[test]
    fn an_error_in_yaml_can_be_shown(text in r#"([-:\[\]{}&*!|>'"%#,?aé\t\r\n ]|---|<<){0,24}"#) {
        let documents = input::parse_each("odd.yaml".as_ref(), text);
        for error in documents.into_iter().filter_map(Result::err) {
            prop_assert!(error.to_string().contains("odd.yaml"));
        }
    }

    #[test]
    fn an_expression_is_refused_with_a_reason_or_is_read(
        text in r#"(self|has|all|[.(),\[\]{}?:'"!=<&|é1 -]){0,16}"#
    ) {
        if let Err(why) = Expression::compile(&text, "self") {
            prop_assert!(!why.is_empty());
        }
    }
}
