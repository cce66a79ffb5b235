//! `pods-match-replicas`: a scaling group has its desired replicas times its hosts in pods.

use chipless_core::{observation::ScalingGroup, units::counted};

use super::{Breach, BuiltIn, Check, Context, Judgements, group_and_pods};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "pods-match-replicas", new: || Box::new(PodsMatchReplicas) };

struct PodsMatchReplicas;

impl Check for PodsMatchReplicas {
    fn settled(&self, context: &Context<'_>, judgements: &mut Judgements) {
        for group in context.world.scaling_groups() {
            let world = context.world;
            let lacks_pods =
                world.pods.in_group(&group.id).len() < group.pods_for(group.desired_replicas());
            if lacks_pods && world.ray.quota_refusal(&group.id.cluster).is_some() {
                judgements.excuse(&group.id);
            } else {
                judgements.judge_group(&group.id, miscount(context, &group));
            }
        }
    }
}

fn miscount(context: &Context<'_>, group: &ScalingGroup<'_>) -> Option<Breach> {
    let pods = context.world.pods.in_group(&group.id);
    let count = pods.len();
    let desired = group.pods_for(group.desired_replicas());
    let allowed = context.ray.allowed_pod_counts.of(&group.id).min(group.pods_for(group.max));
    if (desired..=desired.max(allowed)).contains(&count) {
        return None;
    }
    let formula = if group.suspended {
        "it is suspended".into()
    } else {
        format!(
            "{} x {}",
            counted(group.desired_replicas(), "replica"),
            counted(group.hosts, "host")
        )
    };
    Some(Breach {
        objects: group_and_pods(&group.id, pods),
        expected: format!("{} to have {} ({formula})", group.id, counted(desired, "pod")),
        seen: counted(count, "pod"),
    })
}
