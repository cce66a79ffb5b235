//! `chipless check` says whether manifests will schedule, scale up and scale down. It needs no
//! scenario.
//!
//! A [`ManifestSource`] is cut into documents, and the [`ManifestChecker`] makes a [`Review`] of
//! each. Unless a document is skipped, it goes through these modules in order:
//!
//! 1. `api` finds what the API server would refuse.
//! 2. `fit` checks that one pod of each template fits on some machine.
//! 3. `known_defects` warns of defects in Ray and JobSet that the workload would meet.
//! 4. `dry_run` plays the workload on sim.

mod accelerators;
mod api;
mod checker;
mod dry_run;
mod fit;
mod given_fleet;
mod known_defects;
mod launcher;
mod placeholders;
mod placement;
mod ray_work;
mod review;
mod skip;
mod slices;
mod source;
mod unknown_hardware;

pub use checker::ManifestChecker;
use review::Problem;
pub use review::{Review, Reviews};
pub use source::ManifestSource;
