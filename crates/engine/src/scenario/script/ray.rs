//! The steps that ask things of Ray.

use std::{collections::BTreeSet, sync::Arc};

use chipless_core::{
    catalogue::keys,
    input::{Document, InputError},
    ray,
    ray::{
        AllocationSet, AllocationState, Bundles, PlacementGroup, PlacementStrategy, RayAction,
        RayAllocation,
    },
    units::{HumanDuration, Name, Resources},
};
use itertools::Itertools;
use serde::Deserialize;

use super::Script;

const MAX_ALLOCATIONS: usize = 200_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct CreateActors {
    name: Name,
    count: Option<u32>,
    resources: Resources,
    #[serde(default)]
    max_restarts: i32,
    lifetime: Option<HumanDuration>,
    cluster: Option<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CreatePlacementGroup {
    name: Name,
    count: Option<u32>,
    resources: Option<Resources>,
    bundles: Option<Vec<Resources>>,
    #[serde(default)]
    strategy: PlacementStrategy,
    cluster: Option<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestResources {
    count: Option<u32>,
    resources: Option<Resources>,
    bundles: Option<Vec<Resources>>,
    cluster: Option<Name>,
}

impl Script<'_> {
    pub(super) fn create_actors(&mut self, body: &Document) -> Result<RayAction, InputError> {
        let CreateActors { name, count, resources, max_restarts, lifetime, cluster } =
            body.parse()?;
        if max_restarts < -1 {
            return Err(body
                .near("maxRestarts")
                .error("`maxRestarts` is 0 or more, or -1 for no limit"));
        }
        check_actor_shares(&resources, body.near("resources"))?;
        let requests = self.bundles(count, Some(resources), None, body)?;
        let allocations = self.allocation(&name, None, requests, cluster.as_ref(), body)?;
        Ok(RayAction::Create(AllocationSet {
            allocations,
            max_restarts,
            lifetime: lifetime.map(|span| span.0),
        }))
    }

    pub(super) fn create_placement_group(
        &mut self,
        body: &Document,
    ) -> Result<RayAction, InputError> {
        let CreatePlacementGroup { name, count, resources, bundles, strategy, cluster } =
            body.parse()?;
        let bundles = self.bundles(count, resources, bundles, body)?;
        if bundles.is_empty() {
            return Err(body.error("a placement group needs `resources`, or a list of `bundles`"));
        }
        let placement_group = PlacementGroup { name: name.clone(), strategy };
        let allocations =
            self.allocation(&name, Some(&placement_group), bundles, cluster.as_ref(), body)?;
        Ok(RayAction::Create(AllocationSet { allocations, ..AllocationSet::default() }))
    }

    pub(super) fn request_resources(&self, body: &Document) -> Result<RayAction, InputError> {
        let RequestResources { count, resources, bundles, cluster } = body.parse()?;
        Ok(RayAction::RequestResources {
            cluster: self.cluster(cluster.as_ref(), body)?.name.clone(),
            bundles: self.bundles(count, resources, bundles, body)?,
        })
    }

    /// Kills actors, or else removes placement groups.
    pub(super) fn end(
        &mut self,
        body: &Document,
        are_actors: bool,
    ) -> Result<RayAction, InputError> {
        let items = if body.items().is_empty() { std::slice::from_ref(body) } else { body.items() };
        let mut names = BTreeSet::new();
        for item in items {
            let name =
                item.as_str().ok_or_else(|| item.error("give a name, or a list of names"))?;
            names.extend(self.allocations_named(name, are_actors, item)?);
        }
        self.allocations.extend(names.iter().map(|name| (name.clone(), false)));
        Ok(RayAction::End(names.into_iter().collect()))
    }

    /// A whole set of actors or one of them, or else the bundles of a placement group.
    pub(super) fn allocations_named(
        &self,
        name: &str,
        are_actors: bool,
        at: &Document,
    ) -> Result<Vec<Name>, InputError> {
        let is_meant = |allocation: &str| is_a_bundle(allocation) != are_actors;
        let mut sets = self.sets.iter().filter(|(_, allocations)| is_meant(&allocations[0]));
        if let Some((_, allocations)) = sets.clone().find(|(set, _)| ***set == *name) {
            return Ok(allocations.clone());
        }
        if are_actors && is_meant(name) && self.allocations.contains_key(name) {
            return Ok(vec![name.into()]);
        }
        let (what, made) = match are_actors {
            true => (
                "actor or set",
                sets.map(|(set, all)| format!("{set} ({set}-0 to {set}-{})", all.len() - 1))
                    .join(", "),
            ),
            false => ("placement group", sets.by_ref().map(|(set, _)| set).join(", ")),
        };
        let made = if made.is_empty() { "none" } else { &made };
        Err(at.error(format!("no {what} is named `{name}`: earlier steps made {made}")))
    }

    /// `count` of the same `resources`, or else a list.
    fn bundles(
        &self,
        count: Option<u32>,
        resources: Option<Resources>,
        list: Option<Vec<Resources>>,
        body: &Document,
    ) -> Result<Bundles, InputError> {
        match (count, resources, list) {
            (count, Some(resources), None) => {
                check_names(&resources, body.near("resources"))?;
                let count = count.unwrap_or(1) as usize;
                if count == 0 || self.allocations.len() + count > MAX_ALLOCATIONS {
                    let message = format!(
                        "`count` is 1 or more, and {MAX_ALLOCATIONS} at most in a scenario"
                    );
                    return Err(body.near("count").error(message));
                }
                Ok(std::iter::repeat_n(Arc::new(resources), count).collect())
            }
            (None, None, list) => {
                let bundles = list.into_iter().flatten().zip(body.list("bundles"));
                bundles
                    .map(|(bundle, at)| check_names(&bundle, at).map(|()| bundle.into()))
                    .collect()
            }
            _ => Err(body.error("give `resources` and a `count`, or else a list of `bundles`")),
        }
    }

    fn allocation(
        &mut self,
        set: &Name,
        placement_group: Option<&PlacementGroup>,
        requests: Bundles,
        cluster: Option<&Name>,
        body: &Document,
    ) -> Result<Vec<RayAllocation>, InputError> {
        if set.is_empty() || set.contains(['[', ']']) {
            return Err(body.near("name").error("give a name, with no square brackets in it"));
        }
        let cluster = self.cluster(cluster, body)?.name.clone();
        let allocations = requests.into_iter().enumerate().map(|(n, resources)| RayAllocation {
            name: placement_group.map_or_else(
                || format!("{set}-{n}").into(),
                |placement_group| placement_group.bundle_name(n),
            ),
            cluster: cluster.clone(),
            resources,
            placement_group: placement_group.cloned(),
            state: AllocationState::Pending,
        });
        let allocations = allocations.collect_vec();
        let is_in_use = self.sets.get(set).into_iter().flatten().any(|name| self.allocations[name]);
        if is_in_use
            || self.allocations.contains_key(set)
            || allocations.iter().any(|it| self.sets.contains_key(&it.name))
        {
            return Err(body
                .near("name")
                .error("an earlier step's actors or bundles still have this name"));
        }
        self.allocations
            .extend(allocations.iter().map(|allocation| (allocation.name.clone(), true)));
        self.sets.insert(
            set.clone(),
            allocations.iter().map(|allocation| allocation.name.clone()).collect(),
        );
        Ok(allocations)
    }
}

fn is_a_bundle(allocation: &str) -> bool {
    allocation.ends_with(']')
}

/// Refuses Kubernetes' names, which Ray would take for custom resources.
fn check_names(resources: &Resources, document: &Document) -> Result<(), InputError> {
    if resources.is_empty() {
        return Err(document.error("this must ask for something, such as {CPU: 1}"));
    }
    for (name, _) in resources.iter() {
        let meant = match &**name {
            keys::CPU => ray::CPU,
            keys::GPU | "gpu" => ray::GPU,
            keys::TPU | "tpu" => ray::TPU,
            _ => continue,
        };
        return Err(document.near(name).error(format!("Ray calls this resource `{meant}`")));
    }
    Ok(())
}

fn check_actor_shares(resources: &Resources, document: &Document) -> Result<(), InputError> {
    match (resources.get(ray::TPU).milli(), resources.get(ray::GPU).milli()) {
        (0 | 1000 | 2000 | 4000 | 8000, gpus) if gpus < 1000 || gpus % 1000 == 0 => Ok(()),
        (0 | 1000 | 2000 | 4000 | 8000, _) => {
            Err(document.near(ray::GPU).error("Ray gives an actor whole GPUs, or a share of one"))
        }
        _ => Err(document.near(ray::TPU).error("Ray gives an actor 1, 2, 4 or 8 TPUs")),
    }
}
