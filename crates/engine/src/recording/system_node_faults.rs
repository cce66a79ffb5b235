//! Migrates recordings of the first release, which kept cluster-wide faults on the `system` node.

use std::{collections::VecDeque, sync::Arc};

use chipless_core::{
    fleet::ClusterFaults,
    observation::{Change, Observation},
};

use super::format::RecordedEvent;

/// Moves those faults into changes of their own. A newer recording is returned as it is.
pub fn migrate(events: VecDeque<RecordedEvent>) -> VecDeque<RecordedEvent> {
    let mut migrated = VecDeque::new();
    let mut known = ClusterFaults::new();
    for mut event in events {
        if let RecordedEvent::Observed(Observation { at, change: Change::Node(node) }) = &mut event
            && node.host.pool.is_system()
        {
            let faults = &mut Arc::make_mut(node).disruptions.faults;
            let cluster_wide =
                faults.extract_if(.., |fault| fault.kind.is_cluster_wide()).collect();
            if known != cluster_wide {
                known = cluster_wide;
                let change = Change::ClusterFaults(known.clone());
                migrated.push_back(RecordedEvent::Observed(Observation { at: *at, change }));
            }
        }
        migrated.push_back(event);
    }
    migrated
}
