//! Kueue names only one of the resources that a ClusterQueue does not cover, and picks it at
//! random. [`Queues`] finds them all, so that one run is enough to mend the queue.

use std::collections::{BTreeMap, BTreeSet};

use chipless_core::manifest::Kind;
use kube::{ResourceExt, api::DynamicObject};

use super::{items, text};

#[derive(Default)]
pub struct Queues {
    /// Each LocalQueue, with a resource that one of its Workloads waits for.
    requested: BTreeSet<(String, String)>,
    cluster_queue_of: BTreeMap<String, String>,
    /// The resources that each ClusterQueue covers.
    covered: BTreeMap<String, BTreeSet<String>>,
}

impl Queues {
    pub fn read(&mut self, kind: &Kind, object: &DynamicObject) {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        if kind.is("Workload") && status["admission"].is_null() {
            // Kueue lists here what it counts, which leaves out the resources that it ignores.
            let pod_sets = items(&status["resourceRequests"]);
            let amounts = pod_sets.filter_map(|pod_set| pod_set["resources"].as_object()).flatten();
            for (resource, _) in amounts.filter(|(_, amount)| *amount != "0") {
                self.requested.insert((text(&spec["queueName"]), resource.clone()));
            }
        } else if kind.is("LocalQueue") {
            self.cluster_queue_of.insert(object.name_any(), text(&spec["clusterQueue"]));
        } else if kind.is("ClusterQueue") {
            let groups = items(&spec["resourceGroups"]);
            let covered = groups.flat_map(|group| items(&group["coveredResources"])).map(text);
            self.covered.insert(object.name_any(), covered.collect());
        }
    }

    /// Returns a message for each resource that a Workload waits for, and its queue does not cover.
    pub fn uncovered_resources(&self) -> BTreeSet<String> {
        let message = |(local_queue, resource): &(String, String)| {
            let queue = self.cluster_queue_of.get(local_queue)?;
            (!self.covered.get(queue)?.contains(resource)).then(|| {
                format!("ClusterQueue {queue}: `coveredResources` leaves {resource} unavailable")
            })
        };
        self.requested.iter().filter_map(message).collect()
    }
}
