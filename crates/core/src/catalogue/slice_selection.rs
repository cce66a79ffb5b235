//! GKE's rules for the TPU slice that a pod selects with its accelerator and topology labels.

use itertools::Itertools;

use super::{Generation, Shape, Topology};

/// The shapes whose nodes have both labels. There is at least one. There are several if the slice
/// comes on machines of different sizes.
pub struct SliceSelection(Vec<Shape>);

pub enum NoSuchSlice {
    UnknownAccelerator,
    UnknownTopology { generation: Generation, nearest: Vec<Topology> },
}

impl SliceSelection {
    /// Finds the shapes for the values of the `gke-tpu-accelerator` and `gke-tpu-topology` labels.
    pub fn new(accelerator: &str, topology: &str) -> Result<Self, NoSuchSlice> {
        let Some(generation) = Generation::of_label(accelerator) else {
            return Err(NoSuchSlice::UnknownAccelerator);
        };
        let all = generation.shapes().iter();
        let wanted = topology.parse::<Topology>().ok();
        let shapes = all
            .clone()
            .filter(|shape| Some(shape.topology) == wanted && shape.host.label == accelerator);
        let shapes = shapes.copied().collect_vec();
        if !shapes.is_empty() {
            return Ok(Self(shapes));
        }
        let options =
            all.filter(|shape| shape.host.label == accelerator).map(|shape| shape.topology);
        let nearest = match wanted {
            Some(wanted) => wanted.nearest(options),
            None => options.dedup().take(3).collect(),
        };
        Err(NoSuchSlice::UnknownTopology { generation, nearest })
    }

    pub fn shapes(&self) -> &[Shape] {
        &self.0
    }

    /// Returns the shape whose hosts have exactly `chips` chips, because a pod must take all the
    /// chips of its host.
    pub fn for_pod_with(&self, chips: u32) -> Option<Shape> {
        self.0.iter().copied().find(|shape| shape.host.chips == chips)
    }

    /// Returns each number of chips that a pod may ask for, in rising order.
    pub fn chips_per_host(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|shape| shape.host.chips).sorted().dedup()
    }
}
