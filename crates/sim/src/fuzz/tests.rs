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

/// Plays until a case breaks an invariant in a way that no known defect explains. An earlier case
/// may only fail to settle, which says nothing about the invariants.
fn find(sim: Sim) -> (Search<'static>, Vec<Finding>) {
    let mut search = search(sim);
    let is_a_breach = |cause: &FailureCause| matches!(cause, FailureCause::New(Symptom::Breaks(_)));
    for index in 0..2000 {
        search.play(&[index]).unwrap();
        if search.stats.causes.keys().any(is_a_breach) {
            break;
        }
    }
    let mut findings = search.findings(false, 0);
    findings.retain(|finding| is_a_breach(&finding.cause));
    (search, findings)
}

fn assert_found(defect: PlantedDefect, invariant: &str) {
    let (_, findings) = find(Sim { planted: Some(defect), ..Sim::new(Policy::SliceAware) });
    let finding = findings.iter().exactly_one().unwrap_or_else(|_| panic!("not found"));
    let expected = FailureCause::New(Symptom::Breaks(Invariant::named(invariant)));
    assert_eq!(finding.cause, expected, "{finding}{}", finding.case);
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
            // sim has no VMs. A real defect of Ray's breaks this one in a bundled scenario.
            let caught = [$($invariant),*, "nothing-leaked"];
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
    let (mut search, findings) =
        find(Sim { planted: Some(PlantedDefect::MaximumOffByOne), ..Sim::new(Policy::Ray) });
    let symptom = Symptom::Breaks(Invariant::named("demand-served"));
    assert_eq!(findings[0].cause, FailureCause::New(symptom.clone()));
    search.play(&(0..60).collect_vec()).unwrap();
    assert!(search.stats.causes.contains_key(&FailureCause::Known(Defect::RoundsDown, symptom)));
}
