//! Lists the known defects of the real software.
//!
//! Each can be switched off separately. That shows what a fix would give, and which defect causes a
//! failure.

use std::{cell::Cell, fmt, rc::Rc};

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Defect {
    /// A launch of part of a replica starts nothing.
    RoundsDown,
    /// The limits on launches count hosts, and so split replicas.
    LaunchLimit,
    /// One idle host is released, even if the other hosts of its replica are busy.
    IdlePerHost,
    /// Hosts over the maximum are picked with no regard for replicas.
    MaximumPerHost,
    /// The loss of one host lowers `replicas`.
    LossPerHost,
    /// Hosts that `replicas` already promises are asked for again.
    AsksTwice,
    /// Ray keeps waiting for hosts that it requested, although `replicas` no longer includes them.
    StaleRequests,
    /// Ray keeps waiting for pods that fit on no node, although another group could serve.
    WaitsOnPending,
    /// A new head knows nothing of the hosts that the old one had stopped and not yet deleted.
    ForgetsDrains,
    /// The head resource of a v3 slice is unknown to the autoscaler.
    NoV3Head,
    /// Every new host of a slice is expected to have the head resource.
    EveryHostAHead,
    /// The autoscaler knows only what a group declares, and not the labels or the type of
    /// accelerator that its hosts will detect.
    UnknownLabels,
    /// The autoscaler adds up what is left of a host's GPUs, although a share must fit on one.
    GpuSharesAddUp,
    /// Without `RayMultiHostIndexing`, KubeRay only counts pods, and so leaves parts of replicas.
    PodByPod,
}

/// A set of defects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Defects(u16);

/// The defects of one run, which notes those that have changed a decision. Clones share the notes.
#[derive(Clone)]
pub struct ActiveDefects {
    present: Defects,
    suspects: Rc<Cell<Defects>>,
}

/// Which autoscaler the `sim` backend models.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Policy {
    /// Ray's own, with its known defects
    #[default]
    Ray,
    /// One with the known defects fixed: it rounds up, and judges idleness per replica
    SliceAware,
}

impl Defect {
    const ALL: [Self; 14] = [
        Self::RoundsDown,
        Self::LaunchLimit,
        Self::IdlePerHost,
        Self::MaximumPerHost,
        Self::LossPerHost,
        Self::AsksTwice,
        Self::StaleRequests,
        Self::WaitsOnPending,
        Self::ForgetsDrains,
        Self::NoV3Head,
        Self::EveryHostAHead,
        Self::UnknownLabels,
        Self::GpuSharesAddUp,
        Self::PodByPod,
    ];
}

impl Defects {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Defect::ALL.len()) - 1);

    pub fn only(defect: Defect) -> Self {
        Self(1 << defect as u16)
    }

    pub fn has(self, defect: Defect) -> bool {
        self.0 & Self::only(defect).0 != 0
    }

    pub fn without(self, defect: Defect) -> Self {
        Self(self.0 & !Self::only(defect).0)
    }

    pub fn iter(self) -> impl Iterator<Item = Defect> {
        Defect::ALL.into_iter().filter(move |&defect| self.has(defect))
    }
}

impl ActiveDefects {
    pub fn new(present: Defects) -> Self {
        Self { present, suspects: Rc::new(Cell::new(Defects::NONE)) }
    }

    pub fn has(&self, defect: Defect) -> bool {
        self.present.has(defect)
    }

    /// Works like [`Self::has`], for a caller whose decision depends on the answer.
    pub fn strikes(&self, defect: Defect) -> bool {
        self.suspects
            .update(|suspects| Defects(suspects.0 | (self.present.0 & Defects::only(defect).0)));
        self.has(defect)
    }

    /// Returns the one of two results that this run comes to.
    pub fn choose<T: PartialEq>(&self, defect: Defect, with_it: T, without_it: T) -> T {
        if with_it != without_it && self.strikes(defect) { with_it } else { without_it }
    }

    pub fn suspects(&self) -> Defects {
        self.suspects.get()
    }
}

impl From<Policy> for Defects {
    fn from(policy: Policy) -> Self {
        match policy {
            Policy::Ray => Self::ALL,
            Policy::SliceAware => Self::NONE,
        }
    }
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
