//! Migrates recordings of the first release, which kept cluster-wide faults on the `system` node.

use std::{collections::VecDeque, sync::Arc};

use chipless_core::{fleet::ClusterFaults, observation::Change, units::Time};

type Events = VecDeque<(Time, Option<Change>)>;

/// Moves those faults into changes of their own. A newer recording is returned as it is.
pub fn migrate(events: Events) -> Events {
    let mut migrated = Events::new();
    let mut known = ClusterFaults::new();
    for (at, mut change) in events {
        if let Some(Change::Node(node)) = &mut change
            && node.host.pool.is_system()
        {
            let faults = &mut Arc::make_mut(node).disruptions.faults;
            let cluster_wide =
                faults.extract_if(.., |fault| fault.kind.is_cluster_wide()).collect();
            if known != cluster_wide {
                known = cluster_wide;
                migrated.push_back((at, Some(Change::ClusterFaults(known.clone()))));
            }
        }
        migrated.push_back((at, change));
    }
    migrated
}
