//! This module converts the state of the fake GCS into Ray's protobuf messages.

use std::collections::BTreeMap;

use chipless_core::{
    catalogue::stable_hex,
    ray::{Bundles, PlacementGroup, PlacementStrategy},
    units::{Name, Resources, Time},
};
use chipless_fakes::ray::gcs::Gcs;
use itertools::Itertools;

use super::{
    PodIdentity,
    api::{Group, GroupBundle, GroupLoad, GroupStrategy, autoscaler::*},
};

pub fn of(now: Time, gcs: &Gcs, identities: &BTreeMap<Name, PodIdentity>) -> ClusterState {
    let dead_node = |pod: &Name| {
        let PodIdentity { name, group, address, .. } = identities.get(pod)?;
        Some(NodeState {
            id: stable_hex(pod, 28).into_bytes(),
            pod: name.to_string(),
            group: group.to_string(),
            address: address.clone(),
            status: NodeStatus::Dead.into(),
            ..NodeState::default()
        })
    };
    let alive = gcs.nodes().filter_map(|(pod, raylet)| {
        let status = match raylet.idle_since() {
            _ if raylet.draining => NodeStatus::Draining,
            Some(_) => NodeStatus::Idle,
            None => NodeStatus::Running,
        };
        let head_resource =
            identities.get(pod)?.is_head.then(|| ("node:__internal_head__".to_owned(), 1.0));
        Some(NodeState {
            status: status.into(),
            idle_ms: raylet.idle_for(now).as_millis() as i64,
            available: amounts(&raylet.available).chain(head_resource.clone()).collect(),
            total: amounts(&raylet.total).chain(head_resource).collect(),
            labels: gcs
                .placement_groups_on(raylet)
                .map(|placement_group| (label(placement_group).name, String::new()))
                .collect(),
            ..dead_node(pod)?
        })
    });
    let requested = gcs.requested_resources().iter().map(|bundle| &**bundle).sorted();
    let demands =
        requested.dedup_with_count().map(|(count, bundle)| demand((bundle, count))).collect_vec();
    let resource_requests =
        if demands.is_empty() { Vec::new() } else { vec![RequestedResources { demands }] };
    ClusterState {
        version: 0,
        nodes: alive.chain(gcs.stopped().filter_map(dead_node)).collect(),
        demands: gcs.demand().map(demand).collect(),
        placement_groups: gcs.placement_groups().map(placement_group_for_v2).collect(),
        groups: Some(GroupLoad {
            groups: gcs.placement_groups().map(placement_group_for_v1).collect(),
        }),
        resource_requests,
    }
}

fn demand((request, count): (&Resources, usize)) -> Demand {
    Demand {
        bundle: Some(Bundle { resources: amounts(request).collect(), constraints: Vec::new() }),
        count: count as i64,
    }
}

fn placement_group_for_v2(
    (placement_group, bundles): (&PlacementGroup, Bundles),
) -> PlacementGroupDemand {
    let constraint = match placement_group.strategy {
        PlacementStrategy::Pack | PlacementStrategy::Spread => None,
        PlacementStrategy::StrictPack => {
            Some(Constraint { together: Some(label(placement_group)), apart: None })
        }
        PlacementStrategy::StrictSpread => {
            Some(Constraint { apart: Some(label(placement_group)), together: None })
        }
    };
    let bundle = |request: &Resources| Bundle {
        resources: amounts(request).collect(),
        constraints: Vec::from_iter(constraint.clone()),
    };
    PlacementGroupDemand { bundles: bundles.iter().map(|request| bundle(request)).collect() }
}

fn placement_group_for_v1((placement_group, bundles): (&PlacementGroup, Bundles)) -> Group {
    let strategy = match placement_group.strategy {
        PlacementStrategy::Pack => GroupStrategy::Pack,
        PlacementStrategy::Spread => GroupStrategy::Spread,
        PlacementStrategy::StrictPack => GroupStrategy::StrictPack,
        PlacementStrategy::StrictSpread => GroupStrategy::StrictSpread,
    };
    let bundles =
        bundles.iter().map(|request| GroupBundle { resources: amounts(request).collect() });
    Group { bundles: bundles.collect(), strategy: strategy.into() }
}

/// Ray marks each node that holds a bundle of a placement group.
fn label(placement_group: &PlacementGroup) -> Label {
    Label { name: format!("_PG_{}", stable_hex(&placement_group.name, 36)) }
}

fn amounts(resources: &Resources) -> impl Iterator<Item = (String, f64)> {
    resources.iter().map(|(name, amount)| (name.to_string(), amount.as_f64()))
}
