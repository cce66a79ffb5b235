//! Actors and tasks have these fields in common: what they ask for, and where they may run.

use chipless_core::{
    input::{Document, InputError},
    ray,
    ray::{AllocationKind, BundleChoice, LabelSelector, RayAllocation, Request},
    units::{Name, Resources},
};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use crate::scenario::{
    fields::{field_names, refuse_unknown_fields},
    reader::StepReader,
};

#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Work<T> {
    #[serde(flatten)]
    pub own: T,
    #[serde(flatten)]
    pub common: CommonFields,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonFields {
    /// The name of the set.
    name: Name,
    /// How many there are. The default is 1.
    count: Option<u32>,
    /// What each asks for, by Ray's names, such as {CPU: 1, TPU: 4}.
    resources: Resources,
    /// The labels that its node must have, such as {ray.io/accelerator-type: "in(L4,T4)"}.
    #[serde(default)]
    label_selector: LabelSelector,
    /// Runs them inside this placement group.
    placement_group: Option<Name>,
    /// The index of a bundle of that group. The default is any bundle.
    bundle: Option<usize>,
    /// The RayCluster, RayJob or RayService. You can leave it out if there is only one.
    cluster: Option<Name>,
}

impl<T: DeserializeOwned> Work<T> {
    pub fn parse(body: &Document) -> Result<Self, InputError> {
        refuse_unknown_fields(body, field_names::<CommonFields>().chain(field_names::<T>()))?;
        if let Some(selector) = body.get("labelSelector") {
            LabelSelector::refuse_empty_conditions(selector)?;
        }
        Ok(Self { common: body.parse()?, own: body.parse()? })
    }
}

impl CommonFields {
    pub fn create(
        self,
        reader: &mut StepReader,
        kind: AllocationKind,
        body: &Document,
    ) -> Result<Vec<RayAllocation>, InputError> {
        let Self { name, count, resources, label_selector, placement_group, bundle, cluster } =
            self;
        check_accelerators(kind, &resources, body.get_or_ancestor("resources"))?;
        let inside = match (placement_group, bundle) {
            (Some(group), index) => Some(BundleChoice { group, index }),
            (None, None) => None,
            (None, Some(_)) => {
                return Err(body
                    .get_or_ancestor("bundle")
                    .error("`bundle` needs a `placementGroup`"));
            }
        };
        let cluster = match &inside {
            Some(choice) => {
                let of_group = reader.allocations.cluster_to_hold(choice, &resources, body)?;
                if cluster.is_some_and(|named| named != of_group) {
                    let message = format!("the placement group is in {of_group}");
                    return Err(body.get_or_ancestor("cluster").error(message));
                }
                of_group
            }
            None => reader.objects.ray_cluster(cluster.as_ref(), body)?.name.clone(),
        };
        let requests = reader.allocations.read_requests(count, Some(resources), None, body)?;
        let allocation = |(index, resources)| {
            let request = Request { resources, selector: label_selector.clone() };
            let name = format!("{name}-{index}").into();
            RayAllocation {
                inside: inside.clone(),
                ..RayAllocation::new(name, &cluster, kind, request)
            }
        };
        let allocations = requests.into_iter().enumerate().map(allocation).collect_vec();
        reader.allocations.add(&name, &allocations, body)?;
        Ok(allocations)
    }
}

/// Checks a limit on restarts or retries, which is in `field`.
pub fn restart_limit(limit: i32, field: &str, body: &Document) -> Result<i32, InputError> {
    if limit < -1 {
        let message = format!("`{field}` is 0 or more, or -1 for no limit");
        return Err(body.get_or_ancestor(field).error(message));
    }
    Ok(limit)
}

/// Refuses the amounts of TPUs and GPUs that Ray does not give to one actor or task.
fn check_accelerators(
    kind: AllocationKind,
    resources: &Resources,
    document: &Document,
) -> Result<(), InputError> {
    let one = if kind == AllocationKind::Task { "a task" } else { "an actor" };
    if ![0, 1000, 2000, 4000, 8000].contains(&resources.get(ray::TPU).milli()) {
        let message = format!("Ray gives {one} 1, 2, 4 or 8 TPUs");
        return Err(document.get_or_ancestor(ray::TPU).error(message));
    }
    if !ray::is_whole_or_a_share(resources.get(ray::GPU)) {
        let message = format!("Ray gives {one} whole GPUs, or a share of one");
        return Err(document.get_or_ancestor(ray::GPU).error(message));
    }
    Ok(())
}
