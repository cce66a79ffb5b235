//! `busy-nodes-kept`: no resize of a pool takes a node from under a running workload.

use chipless_core::{observation::Change, units::short_list};
use itertools::Itertools;

use super::{Breach, BuiltIn, Check, Context, Judgements};

pub const INVARIANT: BuiltIn = BuiltIn { name: "busy-nodes-kept", new: || Box::new(BusyNodesKept) };

struct BusyNodesKept;

impl Check for BusyNodesKept {
    fn observe(&mut self, context: &Context<'_>, change: &Change, judgements: &mut Judgements) {
        let world = context.world;
        let Change::Node(node) = change else { return };
        let was_staying =
            world.nodes.get(&node.name).is_some_and(|old| old.disruptions.drain_reason.is_none());
        let Some(why) =
            node.disruptions.drain_reason.filter(|why| was_staying && why.is_scale_down())
        else {
            return;
        };
        let busy = world.pods.on_node(&node.name).filter(|pod| pod.is_live() && pod.is_workload());
        let pods = busy.map(|pod| pod.name.clone()).collect_vec();
        let breach = (!pods.is_empty()).then(|| Breach {
            expected: "no resize to take a node from under a running workload".into(),
            seen: format!(
                "node {}, which runs {}, is taken away for {why}",
                node.name,
                short_list(&pods)
            ),
            objects: std::iter::once(node.name.clone()).chain(pods).collect(),
        });
        judgements.judge(breach);
    }
}
