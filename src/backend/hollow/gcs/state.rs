//! The fake GCS's state, in Ray's messages.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Identity,
    api::{Group, GroupBundle, GroupLoad, GroupStrategy, autoscaler::*},
};
use crate::{
    catalogue::stable_hex,
    fake::gcs::Gcs,
    observation::{Bundles, Gang, Strategy},
    units::{Name, Resources, Time},
};

pub fn of(now: Time, gcs: &Gcs, identities: &BTreeMap<Name, Identity>) -> ClusterState {
    let dead = |pod: &Name| {
        let Identity { name, group, address, .. } = identities.get(pod)?;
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
        let head_mark =
            identities.get(pod)?.is_head.then(|| ("node:__internal_head__".to_owned(), 1.0));
        Some(NodeState {
            status: status.into(),
            idle_ms: raylet.idle_for(now).as_millis() as i64,
            available: amounts(&raylet.available).chain(head_mark.clone()).collect(),
            total: amounts(&raylet.total).chain(head_mark).collect(),
            labels: gcs.gangs_on(raylet).map(|gang| (label(gang).name, String::new())).collect(),
            ..dead(pod)?
        })
    });
    let floor = gcs.floor().iter().map(|bundle| &**bundle).sorted().dedup_with_count();
    let floor = Floor { demands: floor.map(|(count, request)| demand((request, count))).collect() };
    ClusterState {
        version: 0,
        nodes: alive.chain(gcs.stopped().filter_map(dead)).collect(),
        demands: gcs.demand().map(demand).collect(),
        gangs: gcs.gangs().map(gang_for_v2).collect(),
        groups: Some(GroupLoad { groups: gcs.gangs().map(gang_for_v1).collect() }),
        floors: Vec::from_iter(Some(floor).filter(|floor| !floor.demands.is_empty())),
    }
}

fn demand((request, count): (&Resources, usize)) -> Demand {
    Demand {
        bundle: Some(Bundle { resources: amounts(request).collect(), constraints: Vec::new() }),
        count: count as i64,
    }
}

fn gang_for_v2((gang, bundles): (&Gang, Bundles)) -> GangDemand {
    let constraint = match gang.strategy {
        Strategy::Pack | Strategy::Spread => None,
        Strategy::StrictPack => Some(Constraint { together: Some(label(gang)), apart: None }),
        Strategy::StrictSpread => Some(Constraint { apart: Some(label(gang)), together: None }),
    };
    let bundle = |request: &Resources| Bundle {
        resources: amounts(request).collect(),
        constraints: Vec::from_iter(constraint.clone()),
    };
    GangDemand { bundles: bundles.iter().map(|request| bundle(request)).collect() }
}

fn gang_for_v1((gang, bundles): (&Gang, Bundles)) -> Group {
    let strategy = match gang.strategy {
        Strategy::Pack => GroupStrategy::Pack,
        Strategy::Spread => GroupStrategy::Spread,
        Strategy::StrictPack => GroupStrategy::StrictPack,
        Strategy::StrictSpread => GroupStrategy::StrictSpread,
    };
    let bundles =
        bundles.iter().map(|request| GroupBundle { resources: amounts(request).collect() });
    Group { bundles: bundles.collect(), strategy: strategy.into() }
}

/// Ray marks each node that holds a bundle of a placement group.
fn label(gang: &Gang) -> Label {
    Label { name: format!("_PG_{}", stable_hex(&gang.name, 36)) }
}

fn amounts(resources: &Resources) -> impl Iterator<Item = (String, f64)> {
    resources.iter().map(|(name, amount)| (name.to_string(), amount.as_f64()))
}
