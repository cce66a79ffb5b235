//! This example tests a property of your own on generated scenarios.
//! Run it with `cargo run --example own_property`.

use chipless::{Policy, Simulation, strategies};
use proptest::prelude::*;

fn main() {
    proptest!(|(case in strategies::cases())| {
        let scenario = case.scenario();
        let mut simulation = Simulation::new(&scenario, Policy::SliceAware, case.seed())?;
        while let Some(step) = simulation.step() {
            for group in simulation.groups() {
                let hosts = group.num_of_hosts as usize;
                if step.starts_with("settle") {
                    prop_assert!(group.pods <= 5 * hosts, "{group:?}");
                }
            }
        }
    });
    println!("no group ever settled at more than five replicas");
}

#[test]
fn it_holds() {
    main();
}
