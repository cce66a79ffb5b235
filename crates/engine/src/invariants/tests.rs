//! Each invariant is shown a history that breaks it, and the nearest one that does not.

use std::{path::Path, sync::Arc, time::Duration};

use chipless_core::{
    fleet::{DrainReason, Fleet, Node},
    input,
    observation::{Author, Change, Observation, Phase, Pod, Role, Vm, VmState, Worker},
    ray::{
        AllocationKind, AllocationState, Offer, RayAllocation, RayCluster, RayNode, RayNodeState,
        Scale, WorkerCounts,
    },
    units::{Quantity, Resources},
};

use super::*;

/// A history starts with two slices of two hosts, and one group of up to two replicas with an idle
/// time-out of 30 s.
struct History {
    world: World,
    checker: InvariantChecker,
    now: Time,
}

impl History {
    fn new() -> Self {
        let parse = |text: &str| input::parse(Path::new("test"), text.into()).unwrap().remove(0);
        let fleet = Fleet::read(&parse("pools: [{name: v4, tpu: v4, topology: 2x2x2, slices: 2}]"))
            .unwrap();
        let cluster =
            RayCluster::read(&parse(include_str!("../../../../scenarios/clusters/v4-16.yaml")))
                .unwrap();
        let mut history = Self {
            world: World::default(),
            checker: InvariantChecker::new(Duration::ZERO, &[]),
            now: Time::ZERO,
        };
        for host in fleet.hosts() {
            history.see(Change::Node(host.node().into()));
        }
        history.see(Change::RayCluster(cluster.into(), Author::Step));
        history
    }

    /// Starts with replica `a` on the first slice, and actors `x` and `y` on its hosts `a0` and
    /// `a1`.
    fn busy() -> Self {
        let mut history = Self::new();
        history
            .actor("x", AllocationState::Pending)
            .actor("y", AllocationState::Pending)
            .replicas(1, Author::Autoscaler);
        history.host("a0", "v4-0-0").host("a1", "v4-0-1").runs("x", "a0").runs("y", "a1");
        history
    }

    fn see(&mut self, change: Change) -> &mut Self {
        let observation = Observation { at: self.now, change };
        self.checker.observe(&mut self.world, &observation);
        self
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        self.now += Duration::from_secs(seconds);
        self
    }

    fn cluster(&self) -> Arc<RayCluster> {
        self.world.ray.cluster("demo").unwrap().clone()
    }

    fn scale(&mut self, scale: Scale, author: Author) -> &mut Self {
        self.see(Change::RayCluster(self.cluster().scaled("tpu", scale).into(), author))
    }

    fn replicas(&mut self, replicas: u32, author: Author) -> &mut Self {
        self.scale(Scale { replicas: Some(replicas), ..Scale::default() }, author)
    }

    /// The pod `b1` is worker 1 of replica `b`. Anything after that only makes the name unique.
    fn create(&mut self, name: &str) -> &mut Self {
        let cluster = self.cluster();
        let worker = Worker {
            group: cluster.id_of(&cluster.groups[0]),
            replica: name[..1].into(),
            replica_index: Some((name.as_bytes()[0] - b'a').into()),
            worker_id: name[1..2].parse().ok(),
        };
        let pod = Pod::new(name.into(), Role::Worker(worker), &cluster.groups[0].template);
        self.see(Change::Pod(Pod { phase: Phase::Unschedulable, ..pod }.into()))
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) -> &mut Self {
        let mut pod = Pod::clone(self.world.pods.get(name).unwrap());
        edit(&mut pod);
        self.see(Change::Pod(pod.into()))
    }

    fn host(&mut self, name: &str, node: &str) -> &mut Self {
        let start = |pod: &mut Pod| {
            pod.node = Some(node.into());
            pod.phase = Phase::Running;
            pod.ready = true;
        };
        self.create(name).edit(name, start).ray(name, RayNodeState::Alive)
    }

    fn cordon(&mut self, node: &str, why: DrainReason) -> &mut Self {
        let mut node = Node::clone(self.world.nodes.get(node).unwrap());
        node.disruptions.drain_reason = Some(why);
        self.see(Change::Node(node.into()))
    }

    fn ray(&mut self, pod: &str, state: RayNodeState) -> &mut Self {
        let offer = Offer { resources: Resources::clone(&four_tpus()), ..Offer::default() };
        self.see(Change::RayNode(RayNode { pod: pod.into(), state, offer: offer.into() }))
    }

    fn drain(&mut self, pod: &str) -> &mut Self {
        self.ray(pod, RayNodeState::Stopped)
    }

    fn delete(&mut self, name: &str) -> &mut Self {
        self.edit(name, |pod| pod.terminating = true).see(Change::PodGone(name.into()))
    }

    fn actor(&mut self, name: &str, state: AllocationState) -> &mut Self {
        let (cluster, request) = ("demo".into(), four_tpus().into());
        let actor = RayAllocation::new(name.into(), &cluster, AllocationKind::Actor, request);
        self.see(Change::RayAllocation(RayAllocation { state, ..actor }.into()))
    }

    fn runs(&mut self, actor: &str, pod: &str) -> &mut Self {
        self.actor(actor, AllocationState::Alive(pod.into()))
    }

    fn kill(&mut self, actor: &str) -> &mut Self {
        self.actor(actor, AllocationState::Dead)
    }

    fn vm(&mut self, name: &str, state: VmState, is_unlisted: bool) -> &mut Self {
        let cluster = self.cluster();
        let vm = Vm {
            name: name.into(),
            cloud_name: format!("ray-{name}").into(),
            group: cluster.id_of(&cluster.groups[0]),
            hosts: 2,
            state,
            ray_status: "up-to-date".into(),
            is_unlisted,
        };
        self.see(Change::Vm(vm.into()))
    }

    fn round(&mut self) -> &mut Self {
        self.see(Change::AutoscalerRound("demo".into()))
    }

    fn settle_with(&mut self, edit: impl FnOnce(&mut WorkerCounts)) -> &mut Self {
        let cluster = self.cluster();
        let group = &cluster.groups[0];
        let running = || self.world.pods.iter().filter(|pod| pod.phase == Phase::Running);
        let mut counts = WorkerCounts {
            desired: 2 * group.desired_replicas() as usize,
            min: 2 * group.min as usize,
            max: 2 * group.max as usize,
            available: running().count(),
            ready: running().filter(|pod| pod.ready).count(),
        };
        edit(&mut counts);
        self.see(Change::RayClusterStatus { cluster: "demo".into(), counts });
        self.checker.settled(&self.world, self.now);
        self
    }

    fn settle(&mut self) -> &mut Self {
        self.settle_with(|_| {})
    }

    #[track_caller]
    fn breaks(&mut self, invariant: &str, seen: &str) {
        self.checker.conclude();
        let violations = self
            .checker
            .judgements
            .violations
            .iter()
            .map(|violation| (violation.invariant.name(), &*violation.breach.seen));
        assert_eq!(violations.collect::<Vec<_>>(), [(invariant, seen)]);
    }

    #[track_caller]
    fn breaks_nothing(&mut self) -> &Judgements {
        self.checker.conclude();
        assert!(
            self.checker.judgements.violations.is_empty(),
            "{:#?}",
            self.checker.judgements.violations
        );
        &self.checker.judgements
    }
}

fn four_tpus() -> Arc<Resources> {
    Arc::new([("TPU", Quantity::whole(4))].into_iter().collect())
}

#[test]
fn a_clean_trip_up_and_down_judges_every_invariant_and_breaks_none() {
    let mut history = History::busy();
    history.see(Change::Devices { pod: "a0".into(), ids: vec!["accel0".into()] });
    history
        .settle()
        .kill("x")
        .kill("y")
        .wait(30)
        .drain("a0")
        .drain("a1")
        .replicas(0, Author::Autoscaler);
    history.delete("a0").delete("a1").cordon("v4-0-0", DrainReason::Resize);
    history.settle().vm("a", VmState::Ready, false);
    let judged = &history.settle().breaks_nothing().judged;
    for invariant in Invariant::built_in() {
        assert!(
            judged.contains(&invariant),
            "`{invariant}` was never judged in this test's history, so nothing shows that it can \
             hold. If you have just added it, make its check call `judgements.judge(None)` when it \
             applies and holds. If it applies to nothing in this history, add changes above that \
             it does apply to. Then add a test to this file with a history that breaks it."
        );
    }
}

#[test]
fn an_invariant_whose_precondition_never_applied_is_not_judged() {
    assert_eq!(
        History::new().settle().breaks_nothing().judged,
        ["pods-match-replicas", "status-matches"].map(Invariant::named).into()
    );
}

#[test]
fn a_node_that_gives_out_more_than_it_has_is_caught() {
    History::busy().host("b0", "v4-0-0").breaks("devices-exclusive", "with b0, its pods hold 8");
}

#[test]
fn a_device_held_twice_is_caught() {
    let holds = |pod: &str| Change::Devices { pod: pod.into(), ids: vec!["accel2".into()] };
    let mut history = History::busy();
    history.create("b0").edit("b0", |pod| {
        pod.node = Some("v4-0-0".into());
        pod.requirements = Arc::default();
        pod.role = Role::Other;
    });
    history
        .see(holds("a0"))
        .see(holds("b0"))
        .breaks("devices-exclusive", "device accel2 of node v4-0-0 is held by a0 and by b0");
}

#[test]
fn a_replica_across_two_slices_is_caught() {
    History::new()
        .host("a0", "v4-0-0")
        .host("a1", "v4-1-0")
        .breaks("one-replica-one-slice", "a1 is on slice v4-1, and a0 on slice v4-0");
}

#[test]
fn two_replicas_on_one_slice_are_caught() {
    let seen = "b0 shares slice v4-0 with a0, of replica a";
    History::new().host("a0", "v4-0-0").host("b0", "v4-0-1").breaks("one-replica-one-slice", seen);
}

#[test]
fn bad_worker_ids_are_caught() {
    History::new()
        .create("a1")
        .create("a1'")
        .breaks("one-replica-one-slice", "a1 and a1' both have the id 1");
    History::new().create("a2").breaks("one-replica-one-slice", "a2 has the id 2");
    History::new().create("a?").breaks("one-replica-one-slice", "a? has none");
}

#[test]
fn a_busy_host_that_goes_with_an_idle_sibling_is_caught() {
    let seen = "a0, which runs x, was removed along with the idle a1";
    History::busy()
        .kill("y")
        .wait(31)
        .drain("a1")
        .delete("a0")
        .delete("a1")
        .breaks("busy-hosts-kept", seen);
}

#[test]
fn one_removal_that_is_both_early_and_of_a_busy_host_is_blamed_once() {
    let seen = "a0, which runs x, was removed along with the idle a1";
    History::busy()
        .kill("y")
        .wait(1)
        .drain("a1")
        .wait(5)
        .delete("a0")
        .breaks("busy-hosts-kept", seen);
}

#[test]
fn a_busy_host_may_go_when_over_the_maximum() {
    let mut history = History::busy();
    history
        .host("b0", "v4-1-0")
        .host("b1", "v4-1-1")
        .scale(Scale { max_replicas: Some(1), ..Scale::default() }, Author::Step);
    let judgements = history.drain("a0").drain("b0").delete("a1").delete("b1").breaks_nothing();
    assert!(!judgements.judged.contains(&Invariant::named("busy-hosts-kept")));
}

#[test]
fn a_busy_host_may_go_with_a_sibling_that_died_or_never_started() {
    History::busy().ray("a1", RayNodeState::Lost).delete("a0").breaks_nothing();
    History::busy().edit("a1", |pod| pod.phase = Phase::Failed).delete("a0").breaks_nothing();
    History::new().host("a0", "v4-0-0").create("a1").runs("x", "a0").delete("a0").breaks_nothing();
}

#[test]
fn a_host_that_ray_gave_up_before_it_joined_is_not_removed_for_idleness() {
    let mut history = History::new();
    history.host("a0", "v4-0-0").create("a1").runs("x", "a0");
    let mut edited = RayCluster::clone(&history.cluster());
    edited.groups[0].workers_to_delete = ["a1".into()].into();
    history.see(Change::RayCluster(edited.into(), Author::Autoscaler));
    history.ray("a1", RayNodeState::Alive).delete("a0").breaks_nothing();
}

#[test]
fn a_busy_host_may_go_when_a_step_has_every_pod_recreated() {
    let mut history = History::busy();
    let edited = RayCluster { recreates_pods: true, ..RayCluster::clone(&history.cluster()) };
    history
        .see(Change::RayCluster(edited.into(), Author::Step))
        .delete("a0")
        .delete("a1")
        .breaks_nothing();
}

#[test]
fn a_scale_down_one_second_early_is_caught() {
    let seen = "after 29s of idleness, a0 was removed as idle";
    History::busy()
        .wait(100)
        .kill("x")
        .kill("y")
        .wait(29)
        .drain("a0")
        .drain("a1")
        .breaks("no-early-scale-down", seen);
}

#[test]
fn an_idle_host_may_go_unless_demand_that_the_autoscaler_knew_of_needs_it() {
    let idle = || {
        let mut history = History::busy();
        history.kill("x").kill("y").wait(30);
        history
    };
    let pending = AllocationState::Pending;
    let seen = "a1 was removed along with the idle a0, with z still pending for {TPU: 4}";
    idle()
        .actor("z", pending.clone())
        .wait(5)
        .drain("a0")
        .drain("a1")
        .breaks("needed-hosts-kept", seen);
    idle().actor("z", pending.clone()).drain("a0").drain("a1").breaks_nothing();
    idle()
        .host("b0", "v4-1-0")
        .actor("z", pending)
        .wait(5)
        .drain("a0")
        .drain("a1")
        .breaks_nothing();
}

#[test]
fn more_replicas_than_the_demand_rounds_up_to_are_caught() {
    let seen = "the autoscaler set replicas to 2, which adds 4 hosts";
    let mut history = History::new();
    history
        .actor("x", AllocationState::Pending)
        .actor("y", AllocationState::Pending)
        .replicas(2, Author::Autoscaler)
        .breaks("no-overprovision", seen);
    History::new()
        .actor("x", AllocationState::Pending)
        .replicas(1, Author::Autoscaler)
        .breaks_nothing();
    History::new().replicas(2, Author::Step).breaks_nothing();
}

#[test]
fn the_same_demand_does_not_excuse_a_second_raise() {
    let mut history = History::new();
    history
        .actor("x", AllocationState::Pending)
        .actor("y", AllocationState::Pending)
        .replicas(1, Author::Autoscaler);
    history.create("a0").create("a1").wait(5).replicas(2, Author::Autoscaler);
    history.breaks("no-overprovision", "the autoscaler set replicas to 2, which adds 2 hosts");
}

#[test]
fn demand_that_is_reported_late_still_excuses_its_raise() {
    let mut history =
        History { checker: InvariantChecker::new(Duration::from_secs(3), &[]), ..History::new() };
    history.replicas(1, Author::Autoscaler).wait(2).actor("x", AllocationState::Pending).wait(9);
    assert!(history.breaks_nothing().judged.contains(&Invariant::named("no-overprovision")));
}

#[test]
fn a_raise_is_not_judged_before_the_head_is_seen() {
    let starting = || {
        let mut history = History::new();
        let role = Role::Head { cluster: "demo".into() };
        let head = Pod::new("head".into(), role, &history.cluster().head);
        history.see(Change::Pod(head.into()));
        history
    };
    let judged = starting().replicas(1, Author::Autoscaler).breaks_nothing().judged.clone();
    assert!(!judged.contains(&Invariant::named("no-overprovision")));
    starting()
        .ray("head", RayNodeState::Alive)
        .replicas(1, Author::Autoscaler)
        .breaks("no-overprovision", "the autoscaler set replicas to 1, which adds 2 hosts");
}

#[test]
fn demand_that_was_withdrawn_excuses_growth_for_one_round_only() {
    History::new()
        .actor("x", AllocationState::Pending)
        .kill("x")
        .wait(5)
        .replicas(1, Author::Autoscaler)
        .breaks_nothing();
    let seen = "the autoscaler set replicas to 1, which adds 2 hosts";
    History::new()
        .actor("x", AllocationState::Pending)
        .kill("x")
        .wait(6)
        .replicas(1, Author::Autoscaler)
        .breaks("no-overprovision", seen);
}

#[test]
fn a_third_replacement_is_caught_unless_something_changed() {
    let twice = || {
        let mut history = History::new();
        history.create("a0").delete("a0").create("b0").delete("b0").create("c0").delete("c0");
        history
    };
    twice().create("d0").breaks("bounded-churn", "d0 follows a0, b0, c0");
    twice().actor("x", AllocationState::Pending).create("d0").breaks_nothing();
    twice().replicas(1, Author::Step).create("d0").breaks_nothing();
}

#[test]
fn a_surplus_is_caught_unless_replicas_was_lowered_by_hand() {
    History::busy()
        .replicas(0, Author::Autoscaler)
        .settle()
        .breaks("pods-match-replicas", "2 pods");
    History::busy().replicas(0, Author::Step).settle().breaks_nothing();
    let none = Scale { replicas: Some(0), max_replicas: Some(0), ..Scale::default() };
    History::busy().scale(none, Author::Step).settle().breaks("pods-match-replicas", "2 pods");
}

#[test]
fn the_right_count_of_pods_from_two_broken_slices_is_caught() {
    History::new()
        .replicas(1, Author::Step)
        .host("a0", "v4-0-0")
        .host("b0", "v4-1-0")
        .settle()
        .breaks("whole-replicas", "1 host");
}

#[test]
fn a_host_without_ray_is_caught() {
    History::busy()
        .kill("y")
        .ray("a1", RayNodeState::Lost)
        .settle()
        .breaks("whole-replicas", "2 hosts, with no Ray node on a1");
}

#[test]
fn what_the_fleet_cannot_hold_is_not_demanded() {
    let mut history = History::busy();
    history.see(Change::NodeGone("v4-1-1".into())).actor("z", AllocationState::Pending).settle();
    history.replicas(2, Author::Autoscaler).create("b0").create("b1").settle().breaks_nothing();
}

#[test]
fn demand_that_one_more_replica_or_a_free_host_would_serve_is_caught() {
    let seen = "z still pending for {TPU: 4}, though demo/tpu is at 1 of 2 replicas, \
        and the fleet has room for another";
    History::busy().actor("z", AllocationState::Pending).settle().breaks("demand-served", seen);
    let seen = "z still pending for {TPU: 4}, though its hosts have room";
    History::busy()
        .kill("y")
        .actor("z", AllocationState::Pending)
        .settle()
        .breaks("demand-served", seen);
    let one = Scale { max_replicas: Some(1), ..Scale::default() };
    History::busy()
        .scale(one, Author::Step)
        .actor("z", AllocationState::Pending)
        .settle()
        .breaks_nothing();
}

#[test]
fn a_replica_that_stays_idle_is_caught_unless_the_minimum_holds_it() {
    History::busy()
        .kill("x")
        .kill("y")
        .wait(60)
        .settle()
        .breaks("idle-released", "a has been idle for 1m");
    History::busy().kill("x").wait(60).settle().breaks_nothing();
    let minimum_of_one = Scale { min_replicas: Some(1), ..Scale::default() };
    History::busy()
        .scale(minimum_of_one, Author::Step)
        .kill("x")
        .kill("y")
        .wait(60)
        .settle()
        .breaks_nothing();
}

#[test]
fn a_status_that_counts_replicas_for_pods_is_caught() {
    let seen = "1 desired, 0 min, 4 max, 2 available and 2 ready workers";
    History::busy().settle_with(|counts| counts.desired = 1).breaks("status-matches", seen);
}

#[test]
fn a_resize_may_not_take_a_busy_node_but_a_repair_may() {
    History::busy().cordon("v4-0-0", DrainReason::Resize).breaks(
        "busy-nodes-kept",
        "node v4-0-0, which runs a0, is taken away for a resize of its pool",
    );
    History::busy()
        .cordon("v4-0-0", DrainReason::Repair)
        .delete("a0")
        .delete("a1")
        .breaks_nothing();
}

#[test]
fn a_watch_blames_ray_only_for_the_deletions_that_it_asked_for() {
    let watched = || {
        let history = History::busy();
        History { checker: InvariantChecker::watching(Duration::ZERO, &history.world), ..history }
    };
    watched().delete("a0").delete("a1").breaks_nothing();
    watched()
        .kill("x")
        .wait(31)
        .drain("a0")
        .delete("a1")
        .breaks("busy-hosts-kept", "a1, which runs y, was removed along with the idle a0");
}

#[test]
fn a_host_that_was_idle_before_the_watch_began_is_not_taken_to_go_early() {
    let mut history = History::busy();
    history.kill("x").kill("y").wait(29);
    history.checker = InvariantChecker::watching(Duration::ZERO, &history.world);
    history.wait(2).drain("a0").drain("a1").breaks_nothing();
}

#[test]
fn a_vm_that_ray_has_lost_sight_of_must_be_deleted_in_time() {
    let preempted = |seconds| {
        let mut history = History::new();
        history.vm("a", VmState::Ready, false).vm("a", VmState::Preempted, false).wait(seconds);
        history
    };
    let seen = "slice a was preempted, so Ray no longer lists it, and still exists as ray-a";
    preempted(300).round().breaks("nothing-leaked", seen);
    preempted(299).round().breaks_nothing();
    preempted(300).vm("a", VmState::Deleting, false).round().breaks_nothing();
    // The deletion may be waiting behind this call.
    preempted(300).vm("b", VmState::Creating, false).round().breaks_nothing();

    History::new().vm("a", VmState::Ready, true).wait(300).round().breaks(
        "nothing-leaked",
        "slice a is on a page of the cloud's list that Ray does not fetch, and still exists as ray-a",
    );
}
