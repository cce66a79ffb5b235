//! From moves to the steps of a scenario file.

use std::collections::BTreeMap;

use chipless_core::{
    fleet::{API_VERSION, FaultKind, Host},
    ray,
    ray::{WorkerGroup, raylet},
    units::Name,
};
use chipless_engine::scenario::cloud::Break;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Fixture,
    moves::{Ask, Move, RequestParams, Timer},
};

pub fn draft(fixture: &Fixture, moves: &[Move]) -> Value {
    let mut draft = StepWriter {
        fixture,
        steps: vec![json!({"apply": fixture.object})],
        sets: Vec::new(),
        placement_groups: Vec::new(),
        grown: BTreeMap::new(),
        has_faults: false,
    };
    for each in moves {
        let step = draft.step(each);
        draft.steps.extend(step);
    }
    let mut file = json!({"apiVersion": API_VERSION, "kind": "Scenario"});
    fixture.stack.iter().for_each(|stack| file["stack"] = stack.clone());
    file["fleet"] = fixture.fleet.to_inline_value();
    file["steps"] = draft.steps.into();
    file
}

struct StepWriter<'a> {
    fixture: &'a Fixture,
    steps: Vec<Value>,
    /// Those that are yet to be ended. A set has a size.
    sets: Vec<(String, usize)>,
    placement_groups: Vec<String>,
    grown: BTreeMap<Name, u32>,
    has_faults: bool,
}

impl<'a> StepWriter<'a> {
    /// `None` where a move has no meaning, such as a kill before any actor.
    fn step(&mut self, of: &Move) -> Option<Value> {
        let (cluster, number) = (&self.fixture.cluster, self.steps.len() + 1);
        Some(match *of {
            Move::Wait { timer, seconds_late } => {
                let seconds = match timer {
                    Timer::IdleOf { group } => self.group(group).idle_timeout.as_secs(),
                    Timer::Seconds(seconds) => seconds.into(),
                };
                json!({"wait": format!("{}s", seconds.saturating_add_signed(seconds_late.into()))})
            }
            Move::Settle => json!({"settle": {}}),
            Move::Actors { demand, max_restarts, lifetime } => {
                let mut body = self.requests(json!({"name": format!("set{number}")}), demand);
                self.sets.push((format!("set{number}"), self.count(demand)));
                let life = json!({"maxRestarts": Some(max_restarts).filter(|&it| it != 0), "lifetime": lifetime.map(span)});
                json_patch::merge(&mut body, &life);
                json!({"createActors": body})
            }
            Move::Kill { set, only } => {
                let set = set.checked_rem(self.sets.len())?;
                let (name, size) = &self.sets[set];
                let actor =
                    only.filter(|_| *size > 1).map(|actor| format!("{name}-{}", actor % size));
                json!({"killActors": actor.unwrap_or_else(|| self.sets.remove(set).0)})
            }
            Move::PlacementGroup { demand, strategy } => {
                self.placement_groups.push(format!("gang{number}"));
                json!({"createPlacementGroup": self.requests(json!({"name": format!("gang{number}"), "strategy": strategy}), demand)})
            }
            Move::RemovePlacementGroup(placement_group) => {
                json!({"removePlacementGroup": self.placement_groups.remove(placement_group.checked_rem(self.placement_groups.len())?)})
            }
            Move::RequestedResources(demand) => {
                json!({"requestResources": demand.map_or(json!({}), |it| self.requests(json!({}), it))})
            }
            Move::Replicas { group, replicas } => {
                json!({"scale": {"group": self.group(group).name, "replicas": replicas}})
            }
            Move::Bounds { group, min, headroom } => {
                json!({"scale": {"group": self.group(group).name, "minReplicas": min, "maxReplicas": min + headroom}})
            }
            Move::Reapply => self.steps[0].clone(),
            Move::SuspendAndResume => {
                let patch = |is| json!({"patch": {"kind": "RayCluster", "name": cluster.name, "merge": {"spec": {"suspend": is}}}});
                self.steps.extend([patch(true), json!({"settle": {}})]);
                patch(false)
            }
            Move::DeletePod { group: Some(group) } => {
                json!({"deletePods": {"group": self.group(group).name, "count": 1, "optional": true}})
            }
            Move::DeletePod { group: None } => {
                json!({"deletePods": {"name": format!("{}-head-*", cluster.name), "optional": true}})
            }
            Move::Grow { pool } => {
                let pool = among(&self.fixture.fleet.pools, pool)
                    .filter(|pool| pool.spec.autoscale.is_none())?;
                let size = self.grown.entry(pool.spec.name.clone()).or_insert(pool.count());
                *size += 1;
                json!({"resize": {"pool": pool.spec.name, format!("{}s", pool.noun()): size}})
            }
            Move::Fault { kind, group, host, seconds } => {
                json!({"fault": self.fault(kind, group, host, seconds)?})
            }
            Move::Repair => std::mem::take(&mut self.has_faults).then(|| json!({"repair": {}}))?,
        })
    }

    fn group(&self, pick: usize) -> &'a WorkerGroup {
        let groups = &self.fixture.cluster.groups;
        &groups[pick % groups.len()]
    }

    fn count(&self, RequestParams { group, replicas, extra, .. }: RequestParams) -> usize {
        self.group(group).pods_for(replicas).saturating_add_signed(extra as isize).max(1)
    }

    /// `body`, with the `count` and `resources` of a demand.
    fn requests(&self, mut body: Value, demand: RequestParams) -> Value {
        let template = &self.group(demand.group).template;
        let (name, amount) = template.scarcest_resource();
        body["count"] = self.count(demand).into();
        body["resources"] = match (demand.ask, template.requirements.shape()) {
            (Ask::Head, Some(shape)) => json!({raylet::head_resource(shape): 1}),
            (Ask::Cpu, _) => json!({ray::CPU: 1}),
            (Ask::HalfAHost, _) => json!({name: (amount / 2).max(1)}),
            _ => json!({name: amount}),
        };
        body
    }

    fn fault(
        &mut self,
        kind: FaultKind,
        group: usize,
        host: Option<usize>,
        seconds: Option<u32>,
    ) -> Option<Value> {
        let fleet = &self.fixture.fleet;
        let mut body = json!({"kind": kind});
        match (kind, host.zip(among(&fleet.pools, group))) {
            (FaultKind::SlowStart, _) => body["by"] = span(seconds.unwrap_or(20)).into(),
            (FaultKind::StockOut, _) => body["pool"] = json!(among(&fleet.pools, group)?.spec.name),
            (FaultKind::OperatorPaused, _) => {}
            (_, Some((host, pool))) if kind != FaultKind::PodKilled => {
                let hosts: Vec<_> = Host::of_unit(pool.clone(), 0).collect();
                body["host"] = json!(among(&hosts, host)?.name);
            }
            _ => {
                body["pod"] =
                    format!("{}-{}-worker-*", self.fixture.cluster.name, self.group(group).name)
                        .to_lowercase()
                        .into()
            }
        }
        // While either of these lasts, a cluster may never settle, or never have a head.
        let must_pass = matches!(kind, FaultKind::AllocateFails | FaultKind::OperatorPaused);
        if let Some(seconds) = seconds.or(must_pass.then_some(30)).filter(|_| !kind.is_transient())
        {
            body["for"] = span(seconds).into();
        }
        if !kind.is_cluster_wide() {
            body["optional"] = true.into();
        }
        Break::deserialize(&body).ok()?.on(fleet).ok()?;
        self.has_faults |= !kind.is_transient();
        Some(body)
    }
}

fn among<T>(items: &[T], pick: usize) -> Option<&T> {
    items.get(pick.checked_rem(items.len())?)
}

fn span(seconds: u32) -> String {
    format!("{seconds}s")
}
