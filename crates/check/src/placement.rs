//! Places all the pods of one object on a given fleet together, for a kind that sim cannot play.

use std::cmp::Reverse;

use chipless_core::{
    fleet::{Fleet, Node},
    manifest::{Manifest, PodSet},
    units::{Name, Resources, counted},
};
use itertools::Itertools;

use crate::{
    given_fleet::{self, FIX_THE_FLEET},
    review::{Problem, Review},
};

#[derive(Debug, PartialEq)]
enum Placement {
    Found,
    /// The nodes that the pods can use have too little of this resource between them.
    ShortOf(Name),
    /// First fit found no placement, though a cleverer search might.
    NotFound,
}

pub fn check(manifest: &Manifest, fleet: &Fleet, review: &mut Review) {
    let pods =
        counted(manifest.pod_sets.iter().map(PodSet::pods).fold(0, u64::saturating_add), "pod");
    match place(&manifest.pod_sets, fleet) {
        Placement::Found => {
            review.add_needed_hardware(format!("room for {pods}, which the fleet has"))
        }
        Placement::ShortOf(resource) => review.add_problem(Problem::error(
            manifest.document.get_or_ancestor("spec"),
            format!(
                "{} runs {pods}, and the fleet has too little {resource} for them all",
                manifest.name
            ),
            FIX_THE_FLEET,
        )),
        Placement::NotFound => review.mark_unchecked(format!(
            "no way was found to place its {pods} on the fleet at the same time"
        )),
    }
}

fn place(sets: &[PodSet], fleet: &Fleet) -> Placement {
    let is_usable = |node: &Node| {
        sets.iter().any(|set| node.capacity_for(&set.template.requirements, Resources::NONE) > 0)
    };
    let nodes = given_fleet::largest_nodes(fleet).filter(is_usable).collect_vec();
    let offered: Resources = nodes.iter().map(|node| &node.allocatable).sum();
    let mut requested = Resources::default();
    for set in sets {
        requested += &set.template.requirements.requests.times(set.pods());
    }
    // A shortage of devices is the more useful one to report, and their names have a slash.
    let short = requested.iter().filter(|(name, amount)| *amount > offered.get(name));
    if let Some((resource, _)) = short.max_by_key(|(name, _)| name.contains('/')) {
        return Placement::ShortOf(resource.clone());
    }

    let mut used = vec![Resources::default(); nodes.len()];
    for set in sets.iter().sorted_by_key(|set| Reverse(set.template.requirements.requests.weight()))
    {
        let requirements = &set.template.requirements;
        let mut left = set.pods();
        for (node, used) in nodes.iter().zip(&mut used) {
            let count = node.capacity_for(requirements, used).min(left);
            *used += &requirements.requests.times(count);
            left -= count;
        }
        if left > 0 {
            return Placement::NotFound;
        }
    }
    Placement::Found
}

#[cfg(test)]
mod tests {
    use chipless_core::input;
    use serde_json::json;

    use super::*;

    /// Each set is a number of pods and their GPUs. The fleet has two nodes of four GPUs.
    fn place_on_two_nodes(sets: &[(u32, u32)]) -> Placement {
        let jobs = sets.iter().enumerate().map(|(index, (pods, gpus))| {
            let limits = json!({"nvidia.com/gpu": gpus});
            let container = json!({"name": "a", "image": "a", "resources": {"limits": limits}});
            let job = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
            json!({"name": format!("set{index}"), "replicas": pods, "template": job})
        });
        let object = json!({
            "apiVersion": "jobset.x-k8s.io/v1alpha2",
            "kind": "JobSet",
            "metadata": {"name": "train"},
            "spec": {"replicatedJobs": jobs.collect_vec()},
        });
        let pools = json!({"pools": [{"name": "l4", "machineType": "g2-standard-48", "nodes": 2}]});
        let manifest = Manifest::new(input::from_value("object", &object).unwrap()).unwrap();
        let fleet = Fleet::read(&input::from_value("fleet", &pools).unwrap()).unwrap();
        place(&manifest.pod_sets, &fleet)
    }

    #[test]
    fn sets_that_each_fit_alone_must_also_fit_together() {
        assert_eq!(place_on_two_nodes(&[(2, 1), (2, 3)]), Placement::Found);
        assert_eq!(
            place_on_two_nodes(&[(1, 4), (2, 4)]),
            Placement::ShortOf("nvidia.com/gpu".into())
        );
        assert_eq!(place_on_two_nodes(&[(1, 2), (2, 3)]), Placement::NotFound);
    }
}
