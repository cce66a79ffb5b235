//! This module converts the state of the fake GCS into Ray's protobuf messages.

use std::collections::BTreeMap;

use chipless_core::{
    catalogue::stable_hex,
    ray::{LabelConstraint, PlacementGroup, PlacementStrategy, Request},
    units::{Name, Resources, Time},
};
use chipless_fakes::ray::gcs::Gcs;
use itertools::Itertools;

use super::{
    PodIdentity,
    api::{Group, GroupBundle, GroupLoad, GroupStrategy, autoscaler::*},
};

pub fn of(now: Time, gcs: &Gcs, identities: &BTreeMap<Name, PodIdentity>) -> ClusterState {
    let dead_node = |pod: &Name| identities.get(pod).map(dead_node);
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
            available: amounts(&raylet.capacity.available).chain(head_resource.clone()).collect(),
            total: amounts(&raylet.offer.resources).chain(head_resource).collect(),
            labels: raylet
                .offer
                .labels
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect(),
            dynamic_labels: gcs
                .placement_groups_on(raylet)
                .map(|placement_group| (label(placement_group).name, String::new()))
                .collect(),
            ..dead_node(pod)?
        })
    });
    let requested = gcs.requested_resources().iter().cloned().map(Request::from).sorted();
    let demands =
        requested.dedup_with_count().map(|(count, bundle)| demand((&bundle, count))).collect_vec();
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

pub fn dead_node(identity: &PodIdentity) -> NodeState {
    NodeState {
        id: identity.node_id(),
        pod: identity.name.to_string(),
        group: identity.group.to_string(),
        address: identity.address.clone(),
        status: NodeStatus::Dead.into(),
        ..NodeState::default()
    }
}

fn demand((request, count): (&Request, usize)) -> Demand {
    Demand { bundle: Some(bundle(request)), count: count as i64 }
}

/// Like the real GCS, this gives a request a selector even if that is empty.
fn bundle(Request { resources, selector }: &Request) -> Bundle {
    let label_match = |LabelConstraint { key, condition }: &LabelConstraint| {
        let operator = if condition.is_negated { LabelOperator::NotIn } else { LabelOperator::In };
        let values = condition.values.iter().map(Name::to_string).collect();
        LabelMatch { key: key.to_string(), operator: operator.into(), values }
    };
    Bundle {
        resources: amounts(resources).collect(),
        constraints: Vec::new(),
        selectors: vec![Selector {
            matches: selector.constraints().iter().map(label_match).collect(),
        }],
    }
}

fn placement_group_for_v2(
    (placement_group, bundles): (&PlacementGroup, &[Request]),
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
    let constraints = Vec::from_iter(constraint);
    let constrained = |request| Bundle { constraints: constraints.clone(), ..bundle(request) };
    let bundles = bundles.iter().map(constrained).collect_vec();
    PlacementGroupDemand {
        bundles: bundles.iter().map(|it| Bundle { selectors: Vec::new(), ..it.clone() }).collect(),
        choices: vec![BundleList { bundles }],
    }
}

fn placement_group_for_v1((placement_group, bundles): (&PlacementGroup, &[Request])) -> Group {
    let strategy = match placement_group.strategy {
        PlacementStrategy::Pack => GroupStrategy::Pack,
        PlacementStrategy::Spread => GroupStrategy::Spread,
        PlacementStrategy::StrictPack => GroupStrategy::StrictPack,
        PlacementStrategy::StrictSpread => GroupStrategy::StrictSpread,
    };
    let bundles = bundles
        .iter()
        .map(|request| GroupBundle { resources: amounts(&request.resources).collect() });
    Group { bundles: bundles.collect(), strategy: strategy.into() }
}

/// Ray marks each node that holds a bundle of a placement group.
fn label(placement_group: &PlacementGroup) -> Label {
    Label { name: format!("_PG_{}", stable_hex(&placement_group.name, 36)) }
}

fn amounts(resources: &Resources) -> impl Iterator<Item = (String, f64)> {
    resources.iter().map(|(name, amount)| (name.to_string(), amount.as_f64()))
}
