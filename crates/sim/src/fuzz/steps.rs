//! Turns moves into the steps of a scenario file.

use std::collections::BTreeMap;

use chipless_core::{
    catalogue::Shape,
    driver::BackendName,
    fleet::{API_VERSION, FaultKind, Host},
    ray,
    ray::{WorkerGroup, labels, raylet},
    units::Name,
};
use chipless_engine::{coverage::VM_FAULTS, scenario::cloud::FaultSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Fixture,
    moves::{HIGHEST_MINIMUM, Move, RequestParams, RequestSize, Selection, Timer},
};

/// Copies of a cluster compete for its hardware, so more would only wait.
const MAX_CLUSTER_COPIES: usize = 2;

pub fn scenario_file(fixture: &Fixture, moves: &[Move]) -> Value {
    let object =
        if fixture.is_in_a_service { fixture.service(0, 1) } else { fixture.object.clone() };
    let mut writer = StepWriter {
        fixture,
        steps: vec![json!({"apply": object})],
        object,
        release: 0,
        cluster_copies: 0,
        actor_sets: Vec::new(),
        placement_groups: Vec::new(),
        grown: BTreeMap::new(),
        has_faults: false,
    };
    for next_move in moves {
        if let Some(mut step) = writer.step(next_move) {
            writer.name_the_cluster(next_move, &mut step);
            writer.steps.push(step);
        }
    }
    let mut file = json!({"apiVersion": API_VERSION, "kind": "Scenario"});
    if let Some(stack) = &fixture.stack {
        file["stack"] = stack.clone();
    }
    if fixture.is_on_vms() {
        file["backends"] = json!([BackendName::Hollow]);
    }
    file["fleet"] = fixture.fleet.to_inline_value();
    file["steps"] = writer.steps.into();
    file
}

struct StepWriter<'a> {
    fixture: &'a Fixture,
    steps: Vec<Value>,
    /// The RayCluster or the RayService, as it was last applied.
    object: Value,
    /// How often the pods of the RayService have changed.
    release: usize,
    /// How many RayJobs have a cluster of their own.
    cluster_copies: usize,
    /// The name and size of each set of actors that is not yet killed.
    actor_sets: Vec<(String, usize)>,
    placement_groups: Vec<String>,
    /// The size of each pool that a step has resized.
    grown: BTreeMap<Name, u32>,
    has_faults: bool,
}

impl<'a> StepWriter<'a> {
    /// Returns the step for a move, or `None` if the move has no meaning here, such as a kill
    /// before any actor exists.
    fn step(&mut self, next_move: &Move) -> Option<Value> {
        let cluster = &self.fixture.cluster;
        let number = self.steps.len() + 1;
        if self.fixture.is_on_vms() && !self.is_possible_on_vms(next_move) {
            return None;
        }
        Some(match *next_move {
            Move::Wait { timer, seconds_late } => {
                let seconds = match timer {
                    Timer::IdleOf { group } => self.group(group).idle_timeout.as_secs(),
                    Timer::Seconds(seconds) => seconds.into(),
                };
                json!({"wait": format!("{}s", seconds.saturating_add_signed(seconds_late.into()))})
            }
            Move::Settle => json!({"settle": {}}),
            Move::Actors { request, max_restarts, lifetime } => {
                let name = format!("set{number}");
                let mut body = self.work(&name, request);
                self.actor_sets.push((name, self.count(request)));
                if max_restarts != 0 {
                    body["maxRestarts"] = max_restarts.into();
                }
                if let Some(seconds) = lifetime {
                    body["lifetime"] = duration(seconds).into();
                }
                json!({"createActors": body})
            }
            Move::Kill { set, only } => {
                let set = set.checked_rem(self.actor_sets.len())?;
                let (name, size) = &self.actor_sets[set];
                let victims = match only {
                    Some(actor) if *size > 1 => format!("{name}-{}", actor % size),
                    _ => self.actor_sets.remove(set).0,
                };
                json!({"killActors": victims})
            }
            Move::Tasks { request, seconds } => {
                let mut body = self.work(&format!("tasks{number}"), request);
                body["runFor"] = duration(seconds).into();
                json!({"submitTasks": body})
            }
            Move::Slice { group, is_for_a_trainer } => {
                let Shape { host, topology, .. } =
                    self.group(group).template.requirements.shape()?;
                let name = format!("slice{number}");
                let body =
                    json!({"name": name, "tpu": host.generation, "topology": topology.to_string()});
                self.placement_groups.push(name);
                json!({if is_for_a_trainer { "startJaxTrainer" } else { "createSlicePlacementGroup" }: body})
            }
            Move::PlacementGroup { request, strategy } => {
                let name = format!("gang{number}");
                let mut body =
                    self.with_requests(json!({"name": name, "strategy": strategy}), request);
                if let Some(selector) = self.selector(request) {
                    body["bundleLabelSelector"] = vec![selector; self.count(request)].into();
                }
                self.placement_groups.push(name);
                json!({"createPlacementGroup": body})
            }
            Move::RemovePlacementGroup(pick) => {
                let index = pick.checked_rem(self.placement_groups.len())?;
                json!({"removePlacementGroup": self.placement_groups.remove(index)})
            }
            Move::RequestedResources(None) => json!({"requestResources": {}}),
            Move::RequestedResources(Some(request)) => {
                json!({"requestResources": self.with_requests(json!({}), request)})
            }
            Move::Replicas { .. } | Move::Bounds { .. } if self.fixture.is_in_a_service => {
                return None;
            }
            Move::Replicas { group, replicas } => {
                json!({"scale": {"group": self.group(group).name, "replicas": replicas}})
            }
            Move::Bounds { group, min, headroom } => {
                let group = &self.group(group).name;
                let max = min + headroom;
                json!({"scale": {"group": group, "minReplicas": min, "maxReplicas": max}})
            }
            Move::Reapply => json!({"apply": self.object}),
            Move::RayJob(job) => {
                if self.fixture.is_copied_for(job) {
                    self.cluster_copies =
                        Some(self.cluster_copies + 1).filter(|&it| it <= MAX_CLUSTER_COPIES)?;
                }
                let group = job.group.map(|group| self.group(group));
                json!({"apply": self.fixture.ray_job(&format!("job{number}"), job, group)})
            }
            Move::Upgrade { .. } if !self.fixture.is_in_a_service => return None,
            Move::Upgrade { changes_the_pods, replicas } => {
                self.release += usize::from(changes_the_pods);
                self.object = self.fixture.service(self.release, replicas);
                json!({"apply": self.object})
            }
            Move::SuspendAndResume => {
                let set_suspend = |suspend| {
                    let merge = json!({"spec": {"suspend": suspend}});
                    json!({"patch": {"kind": self.object["kind"], "name": cluster.name, "merge": merge}})
                };
                self.steps.extend([set_suspend(true), json!({"settle": {}})]);
                set_suspend(false)
            }
            Move::DeletePod { group: Some(group) } => {
                self.start_a_vm(group);
                let group = &self.group(group).name;
                json!({"deletePods": {"group": group, "count": 1, "optional": true}})
            }
            Move::DeletePod { group: None } => {
                let head = self.pods_named("head");
                json!({"deletePods": {"name": head, "optional": true}})
            }
            Move::Grow { pool } => {
                let pool = pick_from(&self.fixture.fleet.pools, pool)
                    .filter(|pool| pool.spec.autoscale.is_none())?;
                let size = self.grown.entry(pool.spec.name.clone()).or_insert(pool.initial_size());
                *size += 1;
                json!({"resize": {"pool": pool.spec.name, format!("{}s", pool.noun()): size}})
            }
            Move::Fault { kind, group, host, seconds } => {
                let fault = self.fault(kind, group, host, seconds)?;
                if fault.get("pod").is_some() {
                    self.start_a_vm(group);
                }
                json!({"fault": fault})
            }
            Move::Repair if self.has_faults => {
                self.has_faults = false;
                json!({"repair": {}})
            }
            Move::Repair => return None,
        })
    }

    /// A VM takes minutes to start, so a short case would seldom have one to break.
    fn start_a_vm(&mut self, group: usize) {
        if self.fixture.is_on_vms() {
            let name = format!("set{}", self.steps.len() + 1);
            let (resource, amount) = self.group(group).template.scarcest_resource();
            let actor = json!({"name": name, "resources": {resource: amount}, "maxRestarts": -1});
            self.steps.extend([json!({"createActors": actor}), json!({"wait": "150s"})]);
            self.actor_sets.push((name, 1));
        }
    }

    fn is_possible_on_vms(&self, next_move: &Move) -> bool {
        match *next_move {
            Move::Replicas { .. }
            | Move::RayJob(_)
            | Move::SuspendAndResume
            | Move::DeletePod { group: None }
            | Move::Grow { .. } => false,
            // Ray refuses a file whose minimums add up to more than its `max_workers`.
            Move::Bounds { group, min, .. } => {
                let cluster = &self.fixture.cluster;
                let others = cluster.groups.iter().filter(|it| it.name != self.group(group).name);
                let highest =
                    others.map(|it| it.min.max(HIGHEST_MINIMUM)).fold(min, u32::saturating_add);
                cluster.launcher.as_ref().is_some_and(|launcher| highest <= launcher.max_workers)
            }
            _ => true,
        }
    }

    /// Once there are several clusters, a step must say which it means.
    fn name_the_cluster(&self, next_move: &Move, step: &mut Value) {
        use Move::{Actors, PlacementGroup, RequestedResources, Slice, Tasks};
        let acts_on_ray = matches!(
            next_move,
            Actors { .. }
                | Tasks { .. }
                | Slice { .. }
                | PlacementGroup { .. }
                | RequestedResources(_)
        );
        for (_, body) in step.as_object_mut().into_iter().flatten() {
            if self.cluster_copies > 0 && (acts_on_ray || body.get("group").is_some()) {
                body["cluster"] = json!(self.fixture.cluster.name);
            }
        }
    }

    /// Returns a pattern for the pods of the cluster that have this role in their names.
    fn pods_named(&self, role: &str) -> String {
        let suffix = if self.fixture.is_in_a_service { "-*" } else { "" };
        format!("{}{suffix}-{role}-*", self.fixture.cluster.name).to_lowercase()
    }

    fn group(&self, pick: usize) -> &'a WorkerGroup {
        let groups = &self.fixture.cluster.groups;
        &groups[pick % groups.len()]
    }

    fn count(&self, RequestParams { group, replicas, extra, .. }: RequestParams) -> usize {
        self.group(group).pods_for(replicas).saturating_add_signed(extra as isize).max(1)
    }

    /// Returns the fields that actors and tasks have in common.
    fn work(&self, name: &str, request: RequestParams) -> Value {
        let mut body = self.with_requests(json!({"name": name}), request);
        if let Some(selector) = self.selector(request) {
            body["labelSelector"] = selector;
        }
        body
    }

    fn selector(&self, request: RequestParams) -> Option<Value> {
        let group = self.group(request.group);
        Some(match request.selects? {
            Selection::DeclaredLabel => {
                let (key, value) =
                    group.template.ray_labels.iter().find(|(_, it)| !it.is_empty())?;
                json!({key.as_str(): value})
            }
            Selection::GroupLabel => json!({labels::NODE_GROUP: group.name}),
            Selection::NotTheNextGroup => {
                json!({labels::NODE_GROUP: format!("!{}", self.group(request.group + 1).name)})
            }
        })
    }

    /// Returns `body` with the `count` and `resources` of the requests.
    fn with_requests(&self, mut body: Value, request: RequestParams) -> Value {
        let template = &self.group(request.group).template;
        let (name, amount) = template.scarcest_resource();
        body["count"] = self.count(request).into();
        body["resources"] = match (request.size, template.requirements.shape()) {
            (RequestSize::HeadResource, Some(shape)) => json!({raylet::head_resource(shape): 1}),
            (RequestSize::Cpu, _) => json!({ray::CPU: 1}),
            (RequestSize::HalfAHost, _) => json!({name: (amount / 2).max(1)}),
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
        let is_on_vms = self.fixture.is_on_vms();
        let kind = if is_on_vms && !VM_FAULTS.contains(&kind) {
            VM_FAULTS[kind as usize % VM_FAULTS.len()]
        } else {
            kind
        };
        let mut body = json!({"kind": kind});
        match (kind, host.zip(pick_from(&fleet.pools, group))) {
            (FaultKind::SlowStart, _) => body["by"] = duration(seconds.unwrap_or(20)).into(),
            (FaultKind::StockOut, _) => {
                body["pool"] = json!(pick_from(&fleet.pools, group)?.spec.name)
            }
            (FaultKind::OperatorPaused, _) => {}
            // The first VM of the head's own type is the head.
            _ if is_on_vms => {
                let launcher = self.fixture.cluster.launcher.as_ref()?;
                let pool = pick_from(&fleet.pools, group)
                    .filter(|_| self.group(group).name != launcher.head_type)?;
                if kind == FaultKind::Preemption && !pool.spec.spot {
                    return None;
                }
                body["pod"] = format!("{}-*", pool.spec.name).into()
            }
            (_, Some((host, pool))) if kind != FaultKind::PodKilled => {
                let hosts: Vec<_> = Host::of_unit(pool.clone(), 0).collect();
                body["host"] = json!(pick_from(&hosts, host)?.name);
            }
            _ => {
                body["pod"] = self.pods_named(&format!("{}-worker", self.group(group).name)).into()
            }
        }
        // While either of these lasts, a cluster may never settle, or never have a head.
        let must_end = matches!(kind, FaultKind::AllocateFails | FaultKind::OperatorPaused);
        if !kind.is_transient()
            && let Some(seconds) = seconds.or(must_end.then_some(30))
        {
            body["for"] = duration(seconds).into();
        }
        if !kind.is_cluster_wide() {
            body["optional"] = true.into();
        }
        // A fault that does not apply to this fleet is left out.
        FaultSpec::deserialize(&body).ok()?.validate(fleet).ok()?;
        self.has_faults |= !kind.is_transient();
        Some(body)
    }
}

fn pick_from<T>(items: &[T], pick: usize) -> Option<&T> {
    items.get(pick.checked_rem(items.len())?)
}

fn duration(seconds: u32) -> String {
    format!("{seconds}s")
}
