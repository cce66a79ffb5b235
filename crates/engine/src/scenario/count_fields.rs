//! This module reads the counts that an `expect` or a `hold` asks for.

use chipless_core::{
    input::{Document, InputError},
    ray::AllocationKind,
    units::Name,
};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    counts::{Count, ExpectedCounts},
    fields::parse_fields,
    reader::StepReader,
};

/// Counts that must all match exactly.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CountFields {
    /// The value of the group's `replicas` field.
    replicas: Option<u32>,
    /// The number of the group's pods, including terminating ones.
    pods: Option<u32>,
    /// The number of the group's pods that are Ready.
    ready_pods: Option<u32>,
    /// The number of actors that are running.
    alive_actors: Option<u32>,
    /// The number of actors that wait for a host, to start or to restart.
    pending_actors: Option<u32>,
    /// The number of tasks that are running.
    running_tasks: Option<u32>,
    /// The number of tasks that wait for a host.
    pending_tasks: Option<u32>,
    /// The number of tasks that have run to their end.
    finished_tasks: Option<u32>,
    /// The number of bundles that have a host.
    placed_bundles: Option<u32>,
    /// The number of bundles that wait for a host.
    pending_bundles: Option<u32>,
    /// The number of the fleet's nodes, without `system`.
    nodes: Option<u32>,
    /// The number of those nodes that are Ready.
    ready_nodes: Option<u32>,
    /// The number of TPUs and GPUs that those nodes offer.
    allocatable_chips: Option<u32>,
    /// The number of TPUs and GPUs that pods on those nodes request.
    chips_in_use: Option<u32>,

    /// The worker group. You can leave it out if there is only one.
    group: Option<Name>,
    /// The RayCluster, RayJob or RayService. You can leave it out if there is only one.
    cluster: Option<Name>,
    /// Counts only this set of actors, or this one actor.
    actors: Option<Name>,
    /// Counts only this set of tasks, or this one task.
    tasks: Option<Name>,
    /// Counts only the bundles of this placement group.
    placement_group: Option<Name>,
    /// Counts only the nodes and chips of this pool.
    pool: Option<Name>,
}

impl CountFields {
    /// Reads the counts in a `body`. The caller must refuse unknown fields.
    pub fn read(reader: &mut StepReader, body: &Document) -> Result<ExpectedCounts, InputError> {
        let fields: Self = parse_fields(body)?;
        let counts = fields.counts();
        let wanted = counts
            .iter()
            .filter_map(|&(count, number)| Some((count, number? as usize)))
            .collect_vec();
        if wanted.is_empty() {
            let names = counts.iter().map(|(count, _)| count.field()).join(", ");
            return Err(body.error(format!("nothing to check: give a `kind`, or one of {names}")));
        }
        let Self { group, cluster, actors, tasks, placement_group, pool, .. } = fields;
        if let Some(pool) = &pool
            && let Some(fleet) = reader.fleet()
        {
            fleet.pool(pool).map_err(|why| body.get_or_ancestor("pool").error(why))?;
        }
        let mut allocations = Vec::new();
        for (kind, field, name) in [
            (AllocationKind::Actor, "actors", actors),
            (AllocationKind::Task, "tasks", tasks),
            (AllocationKind::Bundle, "placementGroup", placement_group),
        ] {
            if let Some(name) = name {
                allocations.push((
                    kind,
                    reader.allocations.find(kind, &name, body.get_or_ancestor(field))?,
                ));
            }
        }
        let group = if group.is_some() || wanted.iter().any(|(count, _)| count.needs_a_group()) {
            Some(reader.objects.worker_group(cluster.as_ref(), group.as_ref(), body)?)
        } else {
            None
        };
        if cluster.is_some() {
            reader.objects.ray_cluster(cluster.as_ref(), body)?;
        }
        Ok(ExpectedCounts { group, pool, cluster, allocations, wanted })
    }

    fn counts(&self) -> Vec<(Count, Option<u32>)> {
        vec![
            (Count::Replicas, self.replicas),
            (Count::Pods, self.pods),
            (Count::ReadyPods, self.ready_pods),
            (Count::AliveActors, self.alive_actors),
            (Count::PendingActors, self.pending_actors),
            (Count::RunningTasks, self.running_tasks),
            (Count::PendingTasks, self.pending_tasks),
            (Count::FinishedTasks, self.finished_tasks),
            (Count::PlacedBundles, self.placed_bundles),
            (Count::PendingBundles, self.pending_bundles),
            (Count::Nodes, self.nodes),
            (Count::ReadyNodes, self.ready_nodes),
            (Count::AllocatableChips, self.allocatable_chips),
            (Count::ChipsInUse, self.chips_in_use),
        ]
    }
}
