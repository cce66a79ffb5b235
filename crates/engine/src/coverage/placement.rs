//! Where the answer depends on which of several nodes a pod gets. sim takes the first that fits,
//! and the real scheduler spreads pods out and weighs their preferences.

use std::{collections::BTreeMap, sync::Arc};

use chipless_core::{
    fleet::Pool,
    manifest::{PodRequirements, pod_specs_in},
    units::Name,
};

use super::Gaps;
use crate::scenario::Scenario;

/// All the pods of a scenario that ask the same of a node.
struct Alike {
    name: Name,
    requirements: Arc<PodRequirements>,
    count: u64,
}

pub fn find(scenario: &Scenario, gaps: &mut Gaps) {
    // The built-in invariants hold wherever pods are.
    if !scenario.has_checks() {
        return;
    }
    if scenario.looks_at_nodes() {
        for pod in scenario.manifests().flat_map(|manifest| pod_specs_in(&manifest.document)) {
            for kind in ["nodeAffinity", "podAffinity", "podAntiAffinity"] {
                gaps.field(
                    pod,
                    &format!("affinity.{kind}.preferredDuringSchedulingIgnoredDuringExecution"),
                );
            }
        }
    }
    let room = |pods: &Alike, pool: &Pool| pool.capacity_for(&pods.requirements);
    let (mut all, system) = (alike_pods(scenario), Pool::system());
    all.retain(|pods| room(pods, &system) == 0);
    let nodes = |is_counted: &dyn Fn(&Arc<Pool>) -> bool| -> u64 {
        let pools = scenario.fleet.pools.iter().filter(|pool| is_counted(pool));
        pools
            .map(|pool| pool.hosts_at(scenario.largest_size_of(pool).max(pool.largest_count())))
            .sum()
    };
    for small in all.iter().filter(|pods| pods.count > 1) {
        for large in all
            .iter()
            .filter(|large| !large.requirements.requests.fits_in(&small.requirements.requests))
        {
            let contested = nodes(&|pool| room(small, pool) > 1 && room(large, pool) > 0);
            if contested > 1 && small.count + large.count > nodes(&|pool| room(large, pool) > 0) {
                gaps.add_unplaced(format!(
                    "how the pods of {} spread over the nodes that the larger ones of {} need",
                    small.name, large.name
                ));
            }
        }
    }
}

fn alike_pods(scenario: &Scenario) -> Vec<Alike> {
    // An object that is applied again counts once, at its largest.
    let mut sets = BTreeMap::<(&Name, Name), (Arc<PodRequirements>, u64)>::new();
    for manifest in scenario.manifests() {
        let groups = manifest.ray_cluster.iter().flat_map(|cluster| &cluster.groups);
        let groups =
            groups.map(|it| (it.name.clone(), it.template.clone(), it.pods_for(it.max) as u64));
        let others = manifest
            .pod_sets
            .iter()
            .map(|set| (set.name.clone(), set.template.clone(), set.pods()));
        for (name, template, count) in groups.chain(others) {
            let (_, most) =
                sets.entry((&manifest.name, name)).or_insert((template.requirements.clone(), 0));
            *most = count.max(*most);
        }
    }
    let mut all = Vec::<Alike>::new();
    for ((_, name), (requirements, count)) in sets {
        match all.iter_mut().find(|pods| pods.requirements == requirements) {
            Some(pods) => pods.count = pods.count.saturating_add(count).min(u32::MAX.into()),
            None => all.push(Alike { name, requirements, count: count.min(u32::MAX.into()) }),
        }
    }
    all
}
