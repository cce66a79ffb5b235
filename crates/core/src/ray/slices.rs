//! What `slice_placement_group` and `JaxTrainer` ask for, when they reserve TPU slices.

use std::{sync::Arc, time::Duration};

use super::{LabelSelector, PlacementGroup, PlacementStrategy, Request, labels, raylet};
use crate::{
    catalogue::Shape,
    units::{Name, Quantity, Resources},
};

/// One call that reserves whole slices. It first claims the first host of each slice, one after
/// another, and then makes `group` on the slices that it got.
#[derive(Clone, Debug)]
pub struct SliceReservation {
    pub cluster: Name,
    pub caller: SliceCaller,
    pub group: PlacementGroup,
    pub shape: Shape,
    pub slices: u32,
    /// The resources of each bundle. There is one bundle for each host.
    pub bundle: Arc<Resources>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SliceCaller {
    SlicePlacementGroup,
    /// It also calls `request_resources` for its workers, and tries again after a time-out.
    JaxTrainer,
}

impl SliceCaller {
    /// Returns how long the caller waits for one placement group.
    pub fn timeout(self) -> Duration {
        match self {
            Self::SlicePlacementGroup => Duration::from_secs(100),
            Self::JaxTrainer => Duration::from_secs(60),
        }
    }
}

impl SliceReservation {
    pub fn bundle_count(&self) -> usize {
        self.slices as usize * self.shape.hosts() as usize
    }

    /// Returns the placement group that claims the first host of one slice.
    pub fn head_group(&self, slice: usize) -> PlacementGroup {
        let name = format!("{}[head-{slice}]", self.group.name).into();
        PlacementGroup { name, strategy: PlacementStrategy::Pack }
    }

    /// Returns the name of the reservation that a group would belong to, as its own or a head's.
    pub fn name_of(group: &PlacementGroup) -> &str {
        group.name.split('[').next().unwrap_or_default()
    }

    pub fn head_request(&self) -> Request {
        let resource = (raylet::head_resource(self.shape), Quantity::whole(1));
        Request {
            resources: Resources::from_iter([resource]).into(),
            selector: LabelSelector::of_values([
                (labels::TPU_WORKER_ID, "0".into()),
                (labels::TPU_POD_TYPE, raylet::pod_type(self.shape).into()),
            ]),
        }
    }

    /// Returns the bundle for one host of the slice that has this name.
    pub fn host_request(&self, slice: &Name, host: u32) -> Request {
        Request {
            resources: self.bundle.clone(),
            selector: LabelSelector::of_values([
                (labels::TPU_SLICE_NAME, slice.clone()),
                (labels::TPU_WORKER_ID, host.to_string().into()),
            ]),
        }
    }
}
