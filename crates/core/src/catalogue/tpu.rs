//! The generations of TPU, and the slices that each of them comes in.

use std::{
    fmt,
    sync::{LazyLock, OnceLock},
};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Accelerator, Machine, Topology, machine_types};

/// A generation of TPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Generation {
    V3,
    V4,
    V5e,
    V5p,
    V6e,
    Tpu7x,
    /// Only Ray's cluster launcher can use it, because GKE never had it.
    V2,
}

impl Generation {
    /// The generations that GKE has.
    pub const ALL: [Self; 6] = [Self::V3, Self::V4, Self::V5e, Self::V5p, Self::V6e, Self::Tpu7x];

    /// Returns the size of the largest slice. Where sources disagree this is the highest figure, so
    /// that no real slice is refused.
    pub(super) fn max_chips(self) -> u32 {
        match self {
            Self::V2 => 256,
            Self::V3 => 1024,
            Self::V4 => 4096,
            Self::V5e | Self::V6e => 256,
            Self::V5p => 8960,
            Self::Tpu7x => 9216,
        }
    }

    /// Finds the generation by the value of its `gke-tpu-accelerator` label.
    pub(super) fn of_label(accelerator: &str) -> Option<Self> {
        tpu_hosts().find(|(_, host)| host.label == accelerator).map(|(_, host)| host.generation)
    }

    pub(super) fn is_3d(self) -> bool {
        matches!(self, Self::V4 | Self::V5p | Self::Tpu7x)
    }

    fn cores_per_chip(self) -> u32 {
        if matches!(self, Self::V5e | Self::V6e) { 1 } else { 2 }
    }

    fn topologies(self) -> Vec<Topology> {
        let limit = self.max_chips();
        if !self.is_3d() {
            // Each shape doubles the shorter side of the one before.
            let doubling = std::iter::successors(Some([2, 2]), |&[x, y]| Some([y, 2 * x]));
            let flat = std::iter::once([1, 1]).chain(doubling).map(Topology::Flat);
            let exists =
                |topology: &Topology| !matches!((self, topology.chips()), (Self::V2 | Self::V3, 8));
            return flat.take_while(|topology| topology.chips() <= limit).filter(exists).collect();
        }
        // From 64 chips up, slices are built of 4x4x4 cubes, with the axes in rising order.
        let mut all = vec![[1, 1, 1], [2, 2, 1], [2, 2, 2], [2, 2, 4], [2, 4, 4]];
        for x in (4..=limit / 16).step_by(4) {
            for y in (x..=limit / x / x).step_by(4) {
                all.extend((y..=limit / x / y).step_by(4).map(|z| [x, y, z]));
            }
        }
        all.into_iter().map(Topology::Cube).sorted_by_key(|topology| topology.chips()).collect()
    }

    /// Returns every slice of this generation, smallest first.
    pub fn shapes(self) -> &'static [Shape] {
        static SHAPES: [OnceLock<Vec<Shape>>; Generation::V2 as usize + 1] =
            [const { OnceLock::new() }; _];
        SHAPES[self as usize].get_or_init(|| {
            let hosts = tpu_hosts().chain([machine_types::tpu_v2()]);
            let hosts = hosts.filter(|(_, host)| host.generation == self).collect_vec();
            let mut shapes = Vec::new();
            for topology in self.topologies() {
                for &(machine, host) in &hosts {
                    if host.can_form(topology) {
                        shapes.push(Shape { machine, host, topology });
                    }
                }
            }
            shapes
        })
    }
}

fn tpu_hosts() -> impl Iterator<Item = (&'static Machine, TpuHost)> {
    static HOSTS: LazyLock<Vec<(&Machine, TpuHost)>> = LazyLock::new(|| {
        let tpu_host = |machine: &'static Machine| match machine.accelerator {
            Some(Accelerator::Tpu(host)) => Some((machine, host)),
            _ => None,
        };
        machine_types::TPUS.iter().filter_map(tpu_host).collect()
    });
    HOSTS.iter().copied()
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The TPUs of one machine type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TpuHost {
    pub generation: Generation,
    pub chips: u32,
    /// The value of the `gke-tpu-accelerator` label.
    pub label: &'static str,
}

impl TpuHost {
    /// Returns whether the machine type is retired. Such a machine is chosen only by name.
    pub fn is_legacy(self) -> bool {
        self.label == "tpu-v5-lite-device"
    }

    /// Returns whether hosts of this type can make up a slice of that topology.
    fn can_form(self, topology: Topology) -> bool {
        if topology.chips() == self.chips {
            // This one machine type comes only in multi-host slices.
            return self.label != "tpu-v3-slice";
        }
        // Multi-host slices are made of 4-chip hosts. A `-device` machine is always a single host.
        topology.chips() > self.chips && self.chips == 4 && !self.label.ends_with("-device")
    }
}

/// A slice that exists: a topology, laid out on one machine type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub machine: &'static Machine,
    pub host: TpuHost,
    pub topology: Topology,
}

#[derive(Debug, thiserror::Error)]
pub enum ShapeError {
    #[error("there is no {generation} slice of topology {topology}: the nearest are {nearest}")]
    NoSuchTopology { generation: Generation, topology: Topology, nearest: String },
    #[error("{generation} {topology} comes as {layouts}: say which with `machineType`")]
    AmbiguousMachine { generation: Generation, topology: Topology, layouts: String },
    #[error("{generation} {topology} does not come on {machine}, only as {layouts}")]
    WrongMachine { generation: Generation, topology: Topology, machine: String, layouts: String },
}

impl Shape {
    /// Returns every slice of every generation.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Generation::ALL.into_iter().flat_map(Generation::shapes).copied()
    }

    /// Finds a slice. `machine` is needed only if the topology comes on several machine types.
    pub fn find(
        generation: Generation,
        topology: Topology,
        machine: Option<&str>,
    ) -> Result<Self, ShapeError> {
        let all = generation.shapes();
        let matching = || all.iter().copied().filter(|shape| shape.topology == topology);
        let current = matching().filter(|shape| !shape.host.is_legacy()).collect_vec();
        if current.is_empty() {
            let nearest =
                topology.nearest(all.iter().map(|shape| shape.topology)).iter().join(", ");
            return Err(ShapeError::NoSuchTopology { generation, topology, nearest });
        }
        let layouts = || {
            let layout = |shape: &Self| format!("{} x {}", shape.hosts(), shape.machine.name);
            current.iter().map(layout).join(" or ")
        };
        if let Some(name) = machine {
            return matching().find(|shape| shape.machine.name == name).ok_or_else(|| {
                let machine = name.into();
                ShapeError::WrongMachine { generation, topology, machine, layouts: layouts() }
            });
        }
        match current[..] {
            [only] => Ok(only),
            _ => Err(ShapeError::AmbiguousMachine { generation, topology, layouts: layouts() }),
        }
    }

    pub fn hosts(self) -> u32 {
        self.topology.chips() / self.host.chips
    }

    pub fn lets_containers_divide_a_host(self) -> bool {
        self.host.generation == Generation::Tpu7x
    }

    /// Returns Google's name for the slice, such as `v5litepod-16`. The number counts cores.
    pub fn accelerator_type(self) -> String {
        let generation = self.host.generation;
        let cores = self.topology.chips() * generation.cores_per_chip();
        match generation {
            Generation::V5e if self.host.is_legacy() => format!("v5lite-{cores}"),
            Generation::V5e => format!("v5litepod-{cores}"),
            _ => format!("{generation}-{cores}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Generation::*, *};

    fn find(
        generation: Generation,
        topology: &str,
        machine: Option<&str>,
    ) -> Result<Shape, String> {
        Shape::find(generation, topology.parse().unwrap(), machine)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn the_rules_give_the_documented_slices() {
        for (generation, topology, machine, hosts, name) in [
            (V3, "2x2", "ct3-hightpu-4t", 1, "v3-8"),
            (V3, "32x32", "ct3p-hightpu-4t", 256, "v3-2048"),
            (V4, "2x2x2", "ct4p-hightpu-4t", 2, "v4-16"),
            (V4, "12x16x16", "ct4p-hightpu-4t", 768, "v4-6144"),
            (V5e, "1x1", "ct5lp-hightpu-1t", 1, "v5litepod-1"),
            (V5p, "4x4x28", "ct5p-hightpu-4t", 112, "v5p-896"),
            (V6e, "16x16", "ct6e-standard-4t", 64, "v6e-256"),
            (Tpu7x, "16x24x24", "tpu7x-standard-4t", 2304, "tpu7x-18432"),
        ] {
            let shape = find(generation, topology, None).unwrap();
            assert_eq!(
                (&*shape.machine.name, shape.hosts(), &*shape.accelerator_type()),
                (machine, hosts, name)
            );
        }
    }

    #[test]
    fn an_impossible_shape_is_refused_with_its_neighbours() {
        for (generation, topology, nearest) in [
            (V6e, "3x4", "4x4, 2x4"),
            (V6e, "8x4", "4x8"),
            (V6e, "16x32", "16x16"),
            (V3, "2x4", "2x2, 4x4"),
            (V4, "4x4", "2x2x4"),
            (V4, "1x1x1", "2x2x1"),
            (V5p, "8x4x4", "4x4x8"),
            (V5p, "4x4x6", "4x4x8, 4x4x4"),
        ] {
            let error = find(generation, topology, None).unwrap_err();
            assert!(error.contains(&format!("the nearest are {nearest}")), "{error}");
        }
    }

    #[test]
    fn the_machine_type_settles_a_shape_that_comes_two_ways() {
        assert_eq!(
            find(V6e, "2x4", None).unwrap_err(),
            "v6e 2x4 comes as 2 x ct6e-standard-4t or 1 x ct6e-standard-8t: \
             say which with `machineType`"
        );
        assert_eq!(find(V6e, "2x4", Some("ct6e-standard-8t")).unwrap().hosts(), 1);
        assert!(
            find(V6e, "4x4", Some("ct6e-standard-8t")).unwrap_err().contains("does not come on")
        );
    }
}
