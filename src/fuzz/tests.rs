use itertools::Itertools;

use super::{
    cause::{Cause, Symptom},
    *,
};
use crate::{
    backend::sim::{Sim, planted::Plant},
    invariants::Invariant,
    model::{Defect, Policy},
};

fn search(sim: Sim) -> Search<'static> {
    let source = Source { stage: None, timers: Timers::All, seed: 0 };
    Search::new(source, Arena { sim, real: None, is_differential: false })
}

/// Plays until a case fails in a way that no known defect explains.
fn find(sim: Sim) -> (Search<'static>, Vec<Finding>) {
    let mut search = search(sim);
    let is_found =
        |search: &Search<'_>| matches!(search.tally.causes.keys().next(), Some(Cause::New(_)));
    for index in 0..2000 {
        search.play(&[index]).unwrap();
        if is_found(&search) {
            break;
        }
    }
    let findings = search.findings(false, 0);
    (search, findings)
}

macro_rules! planted {
    ($($test:ident: $plant:ident => $invariant:ident,)*) => {
        $(#[test]
        fn $test() {
            let (_, findings) = find(Sim { planted: Some(Plant::$plant), ..Sim::new(Policy::SliceAware) });
            let finding = findings.iter().exactly_one().unwrap_or_else(|_| panic!("not found"));
            assert_eq!(finding.cause, Cause::New(Symptom(Some(Invariant::$invariant))), "{finding}{}", finding.case);
            assert!(finding.case.verbs().len() <= 6, "{finding}");
        })*

        #[test]
        fn every_invariant_catches_a_planted_defect() {
            let caught = [$(Invariant::$invariant),*];
            assert!(Invariant::BUILT_IN.iter().all(|invariant| caught.contains(invariant)));
        }
    };
}

planted! {
    a_device_given_twice: DeviceGivenTwice => DevicesExclusive,
    a_node_overbooked: NodeOverbooked => DevicesExclusive,
    a_replica_scattered: ReplicaScattered => OneReplicaOneSlice,
    worker_ids_that_repeat: WorkerIdsRepeat => OneReplicaOneSlice,
    the_wrong_node_released: WrongNodeReleased => BusyNodesKept,
    the_wrong_pod_deleted: WrongPodDeleted => BusyHostsKept,
    an_early_time_out: EarlyTimeOut => NoEarlyScaleDown,
    hosts_written_as_replicas: HostsWrittenAsReplicas => NoOverprovision,
    one_replica_too_many: OneReplicaTooMany => NoOverprovision,
    workers_that_crash: WorkersCrash => BoundedChurn,
    num_of_hosts_ignored: NumOfHostsIgnored => PodsMatchReplicas,
    a_slice_half_deleted: SliceHalfDeleted => PodsMatchReplicas,
    the_minimum_ignored: MinimumIgnored => PodsMatchReplicas,
    a_host_that_never_joins: LastHostNeverJoins => WholeReplicas,
    the_maximum_off_by_one: MaximumOffByOne => DemandServed,
    hosts_that_never_idle: NeverIdle => IdleReleased,
    a_status_without_its_maximum: StatusCountsNoMaximum => StatusMatches,
    a_ready_count_that_sticks: ReadyCountSticks => StatusMatches,
}

#[test]
fn a_known_defect_does_not_hide_a_new_one_that_breaks_the_same_invariant() {
    let (mut search, findings) =
        find(Sim { planted: Some(Plant::MaximumOffByOne), ..Sim::new(Policy::Ray) });
    let symptom = Symptom(Some(Invariant::DemandServed));
    assert_eq!(findings[0].cause, Cause::New(symptom.clone()));
    search.play(&(0..60).collect_vec()).unwrap();
    assert!(search.tally.causes.contains_key(&Cause::Known(Defect::RoundsDown, symptom)));
}
