//! `busy-nodes-kept`.

use itertools::Itertools;

use super::{Findings, Invariant, findings::Breach};
use crate::{
    observation::{Change, World},
    units::some_of,
};

pub fn observe(before: &World, change: &Change, findings: &mut Findings) {
    let Change::Node(node) = change else { return };
    let was_staying = before.node(&node.name).is_some_and(|old| old.plight.leaving.is_none());
    let Some(why) = node.plight.leaving.filter(|why| was_staying && why.is_for_good()) else {
        return;
    };
    let busy = before.pods_on(&node.name).filter(|pod| pod.is_live() && pod.is_workload());
    let pods = busy.map(|pod| pod.name.clone()).collect_vec();
    let breach = (!pods.is_empty()).then(|| Breach {
        expected: "no resize to take a node from under a running workload".into(),
        seen: format!("node {}, which runs {}, is taken away for {why}", node.name, some_of(&pods)),
        objects: std::iter::once(node.name.clone()).chain(pods).collect(),
    });
    findings.judge(Invariant::BusyNodesKept, breach);
}
