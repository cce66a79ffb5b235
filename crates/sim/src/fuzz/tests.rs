//! Tests that the fuzzer finds each planted defect, and shrinks it to a short scenario.

use chipless_engine::invariants::Invariant;
use itertools::Itertools;

use super::{
    cause::{FailureCause, Symptom},
    *,
};
use crate::{
    backend::{Sim, planted::PlantedDefect},
    model::{Defect, Policy},
};

fn search(sim: Sim) -> Search<'static> {
    let generator = CaseGenerator { fixture: None, length: CaseLength::Long, seed: 0 };
    Search::new(
        generator,
        Runner { sim, real: None, is_differential: false, was_interrupted: || false },
    )
}

fn breaking(invariant: &str) -> Symptom {
    Symptom::Breaks(Invariant::named(invariant))
}

/// Plays until a case breaks this invariant in a way that no known defect explains.
fn find(sim: Sim, invariant: &str) -> (Search<'static>, Finding) {
    let mut search = search(sim);
    let cause = FailureCause::New(breaking(invariant));
    for index in 0..2000 {
        search.play(&[index]).unwrap();
        if search.stats.causes.contains_key(&cause) {
            break;
        }
    }
    let finding = search.findings(false, 0).into_iter().find(|finding| finding.cause == cause);
    (search, finding.expect("no case broke the invariant"))
}

fn assert_found(defect: PlantedDefect, invariant: &str) {
    let sim = Sim { planted: Some(defect), ..Sim::new(Policy::SliceAware) };
    let (_, finding) = find(sim, invariant);
    assert!(finding.case.verbs().len() <= 6, "{finding}");
}

macro_rules! planted {
    ($($test:ident: $defect:ident => $invariant:literal,)*) => {
        $(#[test]
        fn $test() {
            assert_found(PlantedDefect::$defect, $invariant);
        })*

        #[test]
        fn every_invariant_catches_a_planted_defect() {
            let caught = [$($invariant),*];
            for invariant in Invariant::built_in() {
                let is_covered = caught.contains(&invariant.name());
                assert!(is_covered, "plant a defect that {invariant} catches");
            }
        }
    };
}

planted! {
    a_device_given_twice: DeviceGivenTwice => "devices-exclusive",
    a_node_overbooked: NodeOverbooked => "devices-exclusive",
    a_replica_scattered: ReplicaScattered => "one-replica-one-slice",
    worker_ids_that_repeat: WorkerIdsRepeat => "one-replica-one-slice",
    the_wrong_node_released: WrongNodeReleased => "busy-nodes-kept",
    the_wrong_pod_deleted: WrongPodDeleted => "busy-hosts-kept",
    an_early_time_out: EarlyTimeOut => "no-early-scale-down",
    a_needed_host_released: NeededHostReleased => "needed-hosts-kept",
    hosts_written_as_replicas: HostsWrittenAsReplicas => "no-overprovision",
    one_replica_too_many: OneReplicaTooMany => "no-overprovision",
    workers_that_crash: WorkersCrash => "bounded-churn",
    num_of_hosts_ignored: NumOfHostsIgnored => "pods-match-replicas",
    a_slice_half_deleted: SliceHalfDeleted => "pods-match-replicas",
    the_minimum_ignored: MinimumIgnored => "pods-match-replicas",
    a_host_that_never_joins: LastHostNeverJoins => "whole-replicas",
    the_maximum_off_by_one: MaximumOffByOne => "demand-served",
    hosts_that_never_idle: NeverIdle => "idle-released",
    a_status_without_its_maximum: StatusCountsNoMaximum => "status-matches",
    a_ready_count_that_sticks: ReadyCountSticks => "status-matches",
}

#[test]
fn a_known_defect_does_not_hide_a_new_one_that_breaks_the_same_invariant() {
    let sim = Sim { planted: Some(PlantedDefect::MaximumOffByOne), ..Sim::new(Policy::Ray) };
    let (mut search, _) = find(sim, "demand-served");
    search.play(&(0..60).collect_vec()).unwrap();
    let known = FailureCause::Known(Defect::RoundsDown, breaking("demand-served"));
    assert!(search.stats.causes.contains_key(&known));
}
