//! The step reader remembers the Ray allocations (actors and bundles) that steps create, so that
//! later steps can name them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chipless_core::{
    catalogue::keys,
    input::{Document, InputError},
    ray,
    ray::{AllocationState, Bundles, PlacementGroup, RayAllocation},
    units::{Name, Resources},
};
use itertools::Itertools;
use schemars::JsonSchema;

use super::StepReader;

const MAX_ALLOCATIONS: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
pub enum AllocationKind {
    Actor,
    Bundle,
}

/// One name, or a list of names.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "the names are read one by one, so that errors can point at them")]
pub enum NameOrNames {
    One(Name),
    Several(Vec<Name>),
}

/// The actors and bundles that the steps have created so far.
#[derive(Default)]
pub struct CreatedAllocations {
    sets: BTreeMap<Name, CreatedSet>,
    allocations: BTreeMap<Name, CreatedAllocation>,
}

/// The actors of one `createActors` step, or the bundles of one placement group.
struct CreatedSet {
    kind: AllocationKind,
    members: Vec<Name>,
}

struct CreatedAllocation {
    kind: AllocationKind,
    /// A step has killed the actor, or removed the bundle's placement group.
    is_ended: bool,
}

impl StepReader<'_> {
    /// Creates one allocation for each request: bundles if there is a placement group, and
    /// otherwise actors.
    pub fn create_allocations(
        &mut self,
        set: &Name,
        placement_group: Option<&PlacementGroup>,
        requests: Bundles,
        cluster: Option<&Name>,
        body: &Document,
    ) -> Result<Vec<RayAllocation>, InputError> {
        // Square brackets are kept for the names of bundles.
        if set.is_empty() || set.contains(['[', ']']) {
            return Err(body
                .get_or_ancestor("name")
                .error("give a name, with no square brackets in it"));
        }
        let cluster = &self.objects.ray_cluster(cluster, body)?.name;
        let allocations =
            requests.into_iter().enumerate().map(|(index, resources)| RayAllocation {
                name: match placement_group {
                    Some(group) => group.bundle_name(index),
                    None => format!("{set}-{index}").into(),
                },
                cluster: cluster.clone(),
                resources,
                placement_group: placement_group.cloned(),
                state: AllocationState::Pending,
            });
        let allocations = allocations.collect_vec();
        let kind =
            if placement_group.is_some() { AllocationKind::Bundle } else { AllocationKind::Actor };
        let members = allocations.iter().map(|allocation| allocation.name.clone()).collect();
        self.allocations.add(set, CreatedSet { kind, members }, body)?;
        Ok(allocations)
    }
}

impl CreatedAllocations {
    /// Returns what a step asks of Ray: `count` copies of `resources`, or else a list of `bundles`.
    pub fn read_requests(
        &self,
        count: Option<u32>,
        resources: Option<Resources>,
        bundles: Option<Vec<Resources>>,
        body: &Document,
    ) -> Result<Bundles, InputError> {
        match (count, resources, bundles) {
            (count, Some(resources), None) => {
                check_resource_names(&resources, body.get_or_ancestor("resources"))?;
                let count = count.unwrap_or(1) as usize;
                if count == 0 || self.allocations.len() + count > MAX_ALLOCATIONS {
                    let message = format!(
                        "`count` is 1 or more, and {MAX_ALLOCATIONS} at most in a scenario"
                    );
                    return Err(body.get_or_ancestor("count").error(message));
                }
                Ok(std::iter::repeat_n(Arc::new(resources), count).collect())
            }
            (None, None, Some(bundles)) => {
                for (bundle, document) in bundles.iter().zip(body.list("bundles")) {
                    check_resource_names(bundle, document)?;
                }
                Ok(bundles.into_iter().map(Arc::new).collect())
            }
            (None, None, None) => Ok(Bundles::new()),
            _ => Err(body.error("give `resources` and a `count`, or else a list of `bundles`")),
        }
    }

    fn add(&mut self, name: &Name, set: CreatedSet, body: &Document) -> Result<(), InputError> {
        let mut old_members = self.sets.get(name).into_iter().flat_map(|old| &old.members);
        let is_taken = old_members.any(|member| !self.allocations[member].is_ended)
            || self.allocations.contains_key(name)
            || set.members.iter().any(|member| self.sets.contains_key(member));
        if is_taken {
            let message = "an earlier step's actors or bundles still have this name";
            return Err(body.get_or_ancestor("name").error(message));
        }
        for member in &set.members {
            let allocation = CreatedAllocation { kind: set.kind, is_ended: false };
            self.allocations.insert(member.clone(), allocation);
        }
        self.sets.insert(name.clone(), set);
        Ok(())
    }

    /// Ends the allocations that a body of [`NameOrNames`] refers to, and returns them.
    pub fn end(&mut self, kind: AllocationKind, body: &Document) -> Result<Vec<Name>, InputError> {
        let items = if body.items().is_empty() { std::slice::from_ref(body) } else { body.items() };
        let mut ended = BTreeSet::new();
        for item in items {
            let name =
                item.as_str().ok_or_else(|| item.error("give a name, or a list of names"))?;
            ended.extend(self.find(kind, name, item)?);
        }
        for name in &ended {
            self.allocations.insert(name.clone(), CreatedAllocation { kind, is_ended: true });
        }
        Ok(ended.into_iter().collect())
    }

    /// Returns the allocations that a name refers to: the members of a set, or a single actor.
    pub fn find(
        &self,
        kind: AllocationKind,
        name: &str,
        at: &Document,
    ) -> Result<Vec<Name>, InputError> {
        if let Some(set) = self.sets.get(name)
            && set.kind == kind
        {
            return Ok(set.members.clone());
        }
        if kind == AllocationKind::Actor
            && self.allocations.get(name).is_some_and(|allocation| allocation.kind == kind)
        {
            return Ok(vec![name.into()]);
        }
        Err(at.error(self.not_found_message(kind, name)))
    }

    fn not_found_message(&self, kind: AllocationKind, name: &str) -> String {
        let what = match kind {
            AllocationKind::Actor => "actor or set",
            AllocationKind::Bundle => "placement group",
        };
        let sets = self.sets.iter().filter(|(_, set)| set.kind == kind);
        let mut descriptions = sets.map(|(name, set)| match kind {
            AllocationKind::Actor => {
                format!("{name} ({name}-0 to {name}-{})", set.members.len() - 1)
            }
            AllocationKind::Bundle => name.to_string(),
        });
        let made = descriptions.join(", ");
        let made = if made.is_empty() { "none" } else { &made };
        format!("no {what} is named `{name}`: earlier steps made {made}")
    }
}

/// Refuses Kubernetes' names for resources, which Ray would take for custom resources.
fn check_resource_names(resources: &Resources, document: &Document) -> Result<(), InputError> {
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
        return Err(document
            .get_or_ancestor(name)
            .error(format!("Ray calls this resource `{meant}`")));
    }
    Ok(())
}
