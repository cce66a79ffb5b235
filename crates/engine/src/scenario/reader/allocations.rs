//! The step reader remembers the Ray allocations (actors, tasks and bundles) that steps create, so
//! that later steps can name them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chipless_core::{
    catalogue::keys,
    input::{Document, InputError},
    ray,
    ray::{AllocationKind, BundleChoice, Bundles, RayAllocation},
    units::{Name, Resources},
};
use itertools::Itertools;
use schemars::JsonSchema;

const MAX_ALLOCATIONS: usize = 200_000;

/// One name, or a list of names.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "the names are read one by one, so that errors can point at them")]
pub enum NameOrNames {
    One(Name),
    Several(Vec<Name>),
}

/// The allocations that the steps have created so far.
#[derive(Default)]
pub struct CreatedAllocations {
    sets: BTreeMap<Name, CreatedSet>,
    allocations: BTreeMap<Name, CreatedAllocation>,
}

/// The actors or the tasks of one step, or the bundles of one placement group.
struct CreatedSet {
    kind: AllocationKind,
    cluster: Name,
    members: Vec<Name>,
}

struct CreatedAllocation {
    kind: AllocationKind,
    resources: Arc<Resources>,
    /// A step has killed the actor, or removed the bundle's placement group.
    is_ended: bool,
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
                self.check_room_for(count, "count", body)?;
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

    /// Checks that a step makes something, and not so much that a typo could exhaust memory.
    pub fn check_room_for(
        &self,
        count: usize,
        field: &str,
        body: &Document,
    ) -> Result<(), InputError> {
        if count == 0 || self.allocations.len() + count > MAX_ALLOCATIONS {
            let message =
                format!("`{field}` is 1 or more, and {MAX_ALLOCATIONS} at most in a scenario");
            return Err(body.get_or_ancestor(field).error(message));
        }
        Ok(())
    }

    /// Remembers the members of a new set, which are all of one kind and in one cluster.
    pub fn add(
        &mut self,
        name: &Name,
        members: &[RayAllocation],
        body: &Document,
    ) -> Result<(), InputError> {
        let refuse = |message| Err(body.get_or_ancestor("name").error(message));
        // Square brackets are kept for the names of bundles.
        if name.is_empty() || name.contains(['[', ']']) {
            return refuse("give a name, with no square brackets in it");
        }
        let mut old_members = self.sets.get(name).into_iter().flat_map(|old| &old.members);
        if old_members.any(|member| !self.allocations[member].is_ended)
            || self.allocations.contains_key(name)
            || members.iter().any(|member| self.sets.contains_key(&member.name))
        {
            return refuse("an earlier step's actors, tasks or bundles still have this name");
        }
        let Some(&RayAllocation { kind, ref cluster, .. }) = members.first() else { return Ok(()) };
        for RayAllocation { name, request, .. } in members {
            let resources = request.resources.clone();
            self.allocations
                .insert(name.clone(), CreatedAllocation { kind, resources, is_ended: false });
        }
        let members = members.iter().map(|member| member.name.clone()).collect();
        self.sets.insert(name.clone(), CreatedSet { kind, cluster: cluster.clone(), members });
        Ok(())
    }

    /// Returns the cluster of a placement group, unless Ray would refuse to run `request` in it.
    pub fn cluster_to_hold(
        &self,
        BundleChoice { group, index }: &BundleChoice,
        request: &Resources,
        body: &Document,
    ) -> Result<Name, InputError> {
        let at = body.get_or_ancestor("placementGroup");
        let names = self.find(AllocationKind::Bundle, group, at)?;
        let mut bundles = names.iter().map(|name| &self.allocations[name]).collect_vec();
        if bundles.iter().any(|bundle| bundle.is_ended) {
            return Err(at.error("an earlier step removed this placement group"));
        }
        if let Some(index) = *index {
            let message = format!("{group} has the bundles 0 to {}", bundles.len() - 1);
            bundles = vec![
                bundles.get(index).ok_or_else(|| body.get_or_ancestor("bundle").error(message))?,
            ];
        }
        if !bundles.iter().any(|bundle| request.fits_in(&bundle.resources)) {
            let message = format!("this is more than a bundle of {group} has, so Ray refuses it");
            return Err(body.get_or_ancestor("resources").error(message));
        }
        Ok(self.sets[group].cluster.clone())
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
            self.allocations.entry(name.clone()).and_modify(|created| created.is_ended = true);
        }
        Ok(ended.into_iter().collect())
    }

    /// Returns the allocations that a name refers to: the members of a set, or a single actor or
    /// task.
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
        if kind != AllocationKind::Bundle
            && self.allocations.get(name).is_some_and(|allocation| allocation.kind == kind)
        {
            return Ok(vec![name.into()]);
        }
        Err(at.error(self.not_found_message(kind, name)))
    }

    fn not_found_message(&self, kind: AllocationKind, name: &str) -> String {
        let what = match kind {
            AllocationKind::Actor | AllocationKind::Other => "actor or set",
            AllocationKind::Task => "task or set",
            AllocationKind::Bundle => "placement group",
        };
        let sets = self.sets.iter().filter(|(_, set)| set.kind == kind);
        let mut descriptions = sets.map(|(name, set)| match kind {
            AllocationKind::Bundle => name.to_string(),
            _ => format!("{name} ({name}-0 to {name}-{})", set.members.len() - 1),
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
