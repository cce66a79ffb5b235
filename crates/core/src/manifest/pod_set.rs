//! Counts the pods that an object runs at the same time, as the table of workload kinds describes.

use std::sync::Arc;

use super::{
    FoundTemplate, PodTemplate, annotation, pod_templates_in,
    workload::EXCLUSIVE_TOPOLOGY,
    workload_kinds::{GangRule, Replicas, WorkloadKind},
};
use crate::{
    input::{Document, InputError, Place},
    units::Name,
};

/// Equal pods that run at the same time: `replicas` gangs of `size` pods each.
#[derive(Clone, Debug)]
pub struct PodSet {
    pub name: Name,
    pub template: Arc<PodTemplate>,
    pub replicas: u32,
    pub size: u32,
    /// The field that gives `size`, for messages.
    pub size_field: Option<&'static str>,
    /// Whether each gang must have a node pool to itself.
    pub is_exclusive: bool,
    pub place: Place,
}

impl PodSet {
    /// Returns no sets for a kind whose pods are not all counted.
    pub(super) fn all_in(kind: &WorkloadKind, object: &Document) -> Result<Vec<Self>, InputError> {
        if kind.pods.iter().any(|layout| matches!(layout.replicas, Replicas::NotCounted)) {
            return Ok(Vec::new());
        }
        let mut sets = Vec::new();
        for found in pod_templates_in(object) {
            if let Some(set) = Self::read(object, &found)? {
                sets.push(set);
            }
        }
        Ok(sets)
    }

    pub fn pods(&self) -> u64 {
        u64::from(self.replicas) * u64::from(self.size)
    }

    fn read(object: &Document, found: &FoundTemplate<'_>) -> Result<Option<Self>, InputError> {
        let Some((layout, parent)) = found.layout else { return Ok(None) };
        let replicas = match layout.replicas {
            Replicas::At(path) => parent.optional(path)?.unwrap_or(1),
            Replicas::One | Replicas::NotCounted => 1,
        };
        let gang = found.gang();
        let size = match gang {
            Some(gang) => {
                gang.owner.optional::<u32>(gang.field)?.unwrap_or(1).min(gang.pods() as u32)
            }
            None => 1,
        };
        let mut name: Name = object.get_or_ancestor("metadata.name").parse()?;
        let mut place = object.get_or_ancestor("spec").place();
        let mut is_exclusive = false;
        // One of several sets is named after its `name`, or else its key or index.
        if let Some(depth) = layout.parent.split('.').position(|key| key == "*") {
            name = format!("{name}-{}", parent.text("name").unwrap_or(&found.path[depth])).into();
            place = parent.place();
            let holders = [parent.get_or_ancestor("template"), object];
            is_exclusive = gang.is_some_and(|gang| gang.rule == GangRule::Job)
                && holders.iter().any(|holder| annotation(holder, EXCLUSIVE_TOPOLOGY).is_some());
        }
        Ok(Some(Self {
            name,
            template: PodTemplate::read(found.template)?.into(),
            replicas,
            size,
            size_field: gang.map(|gang| gang.field),
            is_exclusive,
            place: place.clone(),
        }))
    }
}
