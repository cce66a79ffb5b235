use std::collections::BTreeSet;

/// A pod's place in its group: which replica, and which host of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub replica: u32,
    pub host: u32,
}

impl Slot {
    /// How GKE's Ray add-on numbers a pod that KubeRay has not: it fills the first gap.
    pub fn first_free(taken: impl IntoIterator<Item = Self>, hosts: u32) -> Self {
        let in_range = taken.into_iter().filter(|slot| slot.host < hosts);
        let position = lowest_free(
            in_range.map(|slot| slot.replica.saturating_mul(hosts).saturating_add(slot.host)),
        );
        Self { replica: position / hosts, host: position % hosts }
    }

    /// The value of `TPU_NAME`.
    pub fn tpu_name(self, group: &str) -> String {
        format!("{group}-{}", self.replica)
    }
}

pub fn lowest_free(taken: impl IntoIterator<Item = u32>) -> u32 {
    let taken: BTreeSet<u32> = taken.into_iter().collect();
    (0..).zip(&taken).find(|(n, taken)| n != *taken).map_or(taken.len() as u32, |(n, _)| n)
}
