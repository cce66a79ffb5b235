//! `pods-match-replicas`: a scaling group has its desired replicas times its hosts in pods.

use chipless_core::{observation::ScalingGroup, units::counted};

use super::{Breach, BuiltIn, Check, Context, Judgements, group_and_pods};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "pods-match-replicas", new: || Box::new(PodsMatchReplicas) };

struct PodsMatchReplicas;

impl Check for PodsMatchReplicas {
    fn settled(&self, context: &Context<'_>, judgements: &mut Judgements) {
        let world = context.world;
        for group in world.scaling_groups() {
            let lacks_pods =
                world.pods.in_group(&group.id).len() < group.pods_for(group.desired_replicas());
            let is_refused = world.ray.quota_refusal(&group.id.cluster).is_some()
                || world.is_refused_machines(&group.id);
            if lacks_pods && is_refused {
                judgements.excuse(&group.id);
            } else {
                judgements.judge_group(&group.id, miscount(context, &group));
            }
        }
        for cluster in world.ray.clusters().filter(|cluster| cluster.is_overfull()) {
            judgements.judge(cluster.launcher.as_ref().map(|launcher| Breach {
                objects: vec![cluster.name.clone()],
                expected: format!(
                    "{} to keep to its max_workers of {}",
                    cluster.name, launcher.max_workers
                ),
                seen: format!("it has {} VMs or slices", cluster.replicas()),
            }));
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
    let noun = context.world.platform().pod();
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
        expected: format!("{} to have {} ({formula})", group.id, counted(desired, noun)),
        seen: counted(count, noun),
    })
}
