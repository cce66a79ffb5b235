//! Generates moves, which are the things that happen to a cluster in a case.
//!
//! A move fits any cluster, so each one can shrink by itself. A `usize` in a move picks one of the
//! groups, pools or hosts that exist, modulo their number.

use chipless_core::{
    fleet::FaultKind,
    ray::{PlacementStrategy, SubmissionMode},
};
use clap::ValueEnum;
use proptest::{
    bool::weighted, collection::vec, option, prelude::*, sample::select, strategy::Union,
};

/// No move gives a group a higher minimum than this.
pub const HIGHEST_MINIMUM: u32 = 2;

#[derive(Clone, Debug)]
pub enum Move {
    Wait {
        timer: Timer,
        seconds_late: i32,
    },
    Settle,
    Actors {
        request: RequestParams,
        max_restarts: i32,
        lifetime: Option<u32>,
    },
    Kill {
        set: usize,
        only: Option<usize>,
    },
    Tasks {
        request: RequestParams,
        seconds: u32,
    },
    PlacementGroup {
        request: RequestParams,
        strategy: PlacementStrategy,
    },
    Slice {
        group: usize,
        is_for_a_trainer: bool,
    },
    RemovePlacementGroup(usize),
    RequestedResources(Option<RequestParams>),
    Replicas {
        group: usize,
        replicas: u32,
    },
    Bounds {
        group: usize,
        min: u32,
        headroom: u32,
    },
    Reapply,
    RayJob(JobParams),
    /// A RayService gets new pods, another number of replicas, or both.
    Upgrade {
        changes_the_pods: bool,
        replicas: u32,
    },
    SuspendAndResume,
    DeletePod {
        group: Option<usize>,
    },
    Grow {
        pool: usize,
    },
    Fault {
        kind: FaultKind,
        group: usize,
        host: Option<usize>,
        seconds: Option<u32>,
    },
    Repair,
}

/// Enough requests to use `replicas` replicas of a group, plus `extra`, which may be negative.
#[derive(Clone, Copy, Debug)]
pub struct RequestParams {
    pub group: usize,
    pub replicas: u32,
    pub extra: i32,
    pub size: RequestSize,
    pub selects: Option<Selection>,
}

/// How a request's label selector leads it to its group.
#[derive(Clone, Copy, Debug)]
pub enum Selection {
    DeclaredLabel,
    /// The autoscaler is not told of this label, which Ray gives to each node.
    GroupLabel,
    /// That label, negated for the next group.
    NotTheNextGroup,
}

#[derive(Clone, Copy, Debug)]
pub struct JobParams {
    pub mode: SubmissionMode,
    pub has_its_own_cluster: bool,
    /// The entrypoint asks for a host of this group.
    pub group: Option<usize>,
    pub seconds: u32,
    pub fails: bool,
}

/// What each request asks for.
#[derive(Clone, Copy, Debug)]
pub enum RequestSize {
    Host,
    HalfAHost,
    Cpu,
    /// The resource that only the first host of a slice has.
    HeadResource,
}

#[derive(Clone, Copy, Debug)]
pub enum Timer {
    IdleOf { group: usize },
    Seconds(u32),
}

/// How many moves a case may have.
#[derive(Clone, Copy, PartialEq)]
pub enum CaseLength {
    Long,
    /// Cases are short enough to play on hollow.
    Short,
}

/// Generates the moves of a case. The mix is random too, so some cases lack whole families of
/// moves.
pub fn moves(length: CaseLength) -> impl Strategy<Value = Vec<Move>> {
    let families = [
        waits().boxed(),
        actors_and_tasks().boxed(),
        placement_groups().boxed(),
        edits().boxed(),
        jobs_and_upgrades().boxed(),
        faults().boxed(),
    ];
    let length = if length == CaseLength::Long { 1..40 } else { 1..10 };
    let weights = select(&[0, 1, 1, 4][..]);
    let mixed = proptest::array::uniform6(weights).prop_ind_flat_map(move |weights| {
        let is_empty = weights == [0; 6];
        let chosen =
            weights.into_iter().zip(families.clone()).filter(|(weight, _)| is_empty || *weight > 0);
        vec(
            Union::new_weighted(chosen.map(|(weight, family)| (weight.max(1), family)).collect()),
            length.clone(),
        )
    });
    // Liveness is checked after the faults stop, and again after the idle time-outs run out.
    let idle = |group| Move::Wait { timer: Timer::IdleOf { group }, seconds_late: 30 };
    mixed
        .prop_map(move |moves| [moves, vec![Move::Repair, Move::Settle, idle(0), idle(1)]].concat())
}

fn pick() -> impl Strategy<Value = usize> + Clone {
    0..12usize
}

fn waits() -> impl Strategy<Value = Move> {
    // These are the lengths of an autoscaler round, a drain, an eviction, a request's time-out and
    // an allocation's time-out.
    let seconds: &[u32] = &[5, 30, 300, 600, 3600];
    let timer = prop_oneof![
        pick().prop_map(|group| Timer::IdleOf { group }),
        select(seconds).prop_map(Timer::Seconds)
    ];
    prop_oneof![
        1 => Just(Move::Settle),
        2 => (timer, -6..=25).prop_map(|(timer, seconds_late)| Move::Wait { timer, seconds_late }),
    ]
}

fn requests() -> impl Strategy<Value = RequestParams> {
    let sizes = select(
        &[
            RequestSize::Host,
            RequestSize::Host,
            RequestSize::Host,
            RequestSize::HalfAHost,
            RequestSize::Cpu,
            RequestSize::HeadResource,
        ][..],
    );
    let selections = [Selection::DeclaredLabel, Selection::GroupLabel, Selection::NotTheNextGroup];
    let selects = option::weighted(0.15, select(selections.to_vec()));
    (pick(), 0..=2u32, select(&[0, 0, 1, -1][..]), sizes, selects).prop_map(
        |(group, replicas, extra, size, selects)| RequestParams {
            group,
            replicas,
            extra,
            size,
            selects,
        },
    )
}

fn actors_and_tasks() -> impl Strategy<Value = Move> {
    let lives = (select(&[0, -1, 1][..]), option::weighted(0.2, 1..120u32));
    prop_oneof![
        2 => (requests(), lives).prop_map(|(request, (max_restarts, lifetime))| Move::Actors {
            request,
            max_restarts,
            lifetime
        }),
        2 => (pick(), option::of(pick())).prop_map(|(set, only)| Move::Kill { set, only }),
        1 => (requests(), 1..120u32).prop_map(|(request, seconds)| Move::Tasks { request, seconds }),
    ]
}

fn placement_groups() -> impl Strategy<Value = Move> {
    use PlacementStrategy::*;
    let strategies = select(&[Pack, StrictSpread, Spread, StrictPack][..]);
    prop_oneof![
        4 => (requests(), strategies)
            .prop_map(|(request, strategy)| Move::PlacementGroup { request, strategy }),
        4 => pick().prop_map(Move::RemovePlacementGroup),
        2 => option::of(requests()).prop_map(Move::RequestedResources),
        1 => (pick(), any::<bool>())
            .prop_map(|(group, is_for_a_trainer)| Move::Slice { group, is_for_a_trainer }),
    ]
}

fn jobs_and_upgrades() -> impl Strategy<Value = Move> {
    use SubmissionMode::*;
    let modes = select(&[K8sJob, Http, Sidecar][..]);
    let job = (modes, weighted(0.3), option::of(pick()), 1..120u32, weighted(0.3));
    prop_oneof![
        job.prop_map(|(mode, has_its_own_cluster, group, seconds, fails)| {
            Move::RayJob(JobParams { mode, has_its_own_cluster, group, seconds, fails })
        }),
        (any::<bool>(), 0..=3u32)
            .prop_map(|(changes_the_pods, replicas)| Move::Upgrade { changes_the_pods, replicas }),
    ]
}

fn edits() -> impl Strategy<Value = Move> {
    prop_oneof![
        6 => (pick(), 0..=HIGHEST_MINIMUM, 0..=3u32)
            .prop_map(|(group, min, headroom)| Move::Bounds { group, min, headroom }),
        3 => (pick(), 0..=3u32).prop_map(|(group, replicas)| Move::Replicas { group, replicas }),
        1 => Just(Move::Reapply),
        1 => Just(Move::SuspendAndResume),
        1 => pick().prop_map(|pool| Move::Grow { pool }),
    ]
}

fn faults() -> impl Strategy<Value = Move> {
    let kinds = FaultKind::value_variants();
    prop_oneof![
        2 => option::weighted(0.85, pick()).prop_map(|group| Move::DeletePod { group }),
        10 => (select(kinds), pick(), option::weighted(0.3, pick()), option::of(1..120u32))
            .prop_map(|(kind, group, host, seconds)| Move::Fault { kind, group, host, seconds }),
        1 => Just(Move::Repair),
    ]
}
