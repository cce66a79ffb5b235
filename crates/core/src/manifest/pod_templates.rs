//! Finds the pod templates in any object, and matches them to the table of workload kinds.

use itertools::Itertools;

use super::{
    annotation, containers_in,
    workload_kinds::{GangRule, PodLayout, Replicas, WORKLOAD_KINDS, WorkloadKind},
};
use crate::input::Document;

/// A pod template, or a pod, as it is written in an object.
pub struct FoundTemplate<'a> {
    pub template: &'a Document,
    /// The keys and indices that lead from the object to the template.
    pub path: Vec<String>,
    /// The name of the nearest named thing that contains the template, such as a worker group.
    pub name: String,
    /// The layout that the template matches, and the map at that layout's `parent`.
    pub layout: Option<(&'static PodLayout, &'a Document)>,
}

/// The field that says how many pods of a template work together.
#[derive(Clone, Copy)]
pub struct GangSize<'a> {
    pub field: &'static str,
    /// The map that has the field, or would have it.
    pub owner: &'a Document,
    pub rule: GangRule,
}

/// Returns everything in an object that has a list of containers, as the spec of a pod does.
pub fn pod_specs_in(object: &Document) -> Vec<&Document> {
    let mut specs = Vec::new();
    visit_pod_specs(object, &mut Vec::new(), &mut |spec, _| {
        if !spec.list("containers").is_empty() {
            specs.push(spec);
        }
    });
    specs
}

/// Returns everything in an object that has `spec.containers`.
pub fn pod_templates_in(object: &Document) -> Vec<FoundTemplate<'_>> {
    let mut found = Vec::new();
    visit_pod_specs(object, &mut Vec::new(), &mut |_, steps| {
        if let [steps @ .., (template, PathKey::Field("spec"))] = steps {
            found.push(FoundTemplate::new(object, steps, template));
        }
    });
    found
}

#[derive(Clone, Copy)]
enum PathKey<'a> {
    Field(&'a str),
    Index(usize),
}

/// One step of a path into an object: a map or a list, and the key that leads on from it.
type PathStep<'a> = (&'a Document, PathKey<'a>);

fn visit_pod_specs<'a>(
    node: &'a Document,
    steps: &mut Vec<PathStep<'a>>,
    visit: &mut impl FnMut(&'a Document, &[PathStep<'a>]),
) {
    let is_a_spec = matches!(steps.last(), Some((_, PathKey::Field("spec"))));
    if node.get("containers").is_some_and(|list| is_a_spec || !list.items().is_empty()) {
        visit(node, steps);
        return;
    }
    let fields = node.entries().iter().filter(|(key, _)| key != "status" && key != "metadata");
    let fields = fields.map(|(key, child)| (PathKey::Field(key), child));
    let items = node.items().iter().enumerate().map(|(index, item)| (PathKey::Index(index), item));
    for (key, child) in fields.chain(items) {
        steps.push((node, key));
        visit_pod_specs(child, steps, visit);
        steps.pop();
    }
}

impl<'a> FoundTemplate<'a> {
    fn new(object: &'a Document, steps: &[PathStep<'a>], template: &'a Document) -> Self {
        let mut name = object.text("metadata.name").unwrap_or("");
        let mut path: Vec<String> = Vec::new();
        for (parent, key) in steps {
            if let Some(own) = parent.text("groupName").or(parent.text("name")) {
                name = own;
            }
            if matches!(key, PathKey::Field("headGroupSpec")) {
                name = "head";
            } else if matches!(key, PathKey::Field("leaderTemplate")) {
                name = "leader";
            } else if let PathKey::Field(role) = key
                && path.last().is_some_and(|parent| parent.ends_with("ReplicaSpecs"))
            {
                name = role;
            }
            path.push(match key {
                PathKey::Field(field) => field.to_string(),
                PathKey::Index(index) => index.to_string(),
            });
        }
        let layout = find_layout(object, &path).map(|layout| {
            let parent = steps.get(steps.len() - keys(layout.template).count());
            (layout, parent.map_or(template, |(parent, _)| *parent))
        });
        Self { template, path, name: name.into(), layout }
    }

    /// Returns the field that says how many of these pods work together, if the kind has one.
    pub fn gang(&self) -> Option<GangSize<'a>> {
        let (layout, parent) = self.layout?;
        let gang = layout.gang.as_ref()?;
        let (owner, field) = match gang.size.rsplit_once('.') {
            Some((path, field)) => (parent.get_or_ancestor(path), field),
            None => (parent, gang.size),
        };
        Some(GangSize { field, owner, rule: gang.rule })
    }

    pub fn is_a_ray_head(&self) -> bool {
        self.path.iter().any(|key| key == "headGroupSpec")
    }

    /// Returns how many gangs, or single pods, are made from the template, if the kind says.
    pub fn replicas(&self) -> Option<u64> {
        let (layout, parent) = self.layout?;
        let number = |path| parent.count(path);
        Some(match layout.replicas {
            Replicas::One => 1,
            Replicas::At(path) => number(path).unwrap_or(1),
            Replicas::OfRayGroup if self.is_a_ray_head() => 1,
            Replicas::OfRayGroup if parent.get_or_ancestor("suspend").is_true() => 0,
            Replicas::OfRayGroup => {
                let wanted = number("replicas").max(number("minReplicas")).unwrap_or(0);
                wanted.min(number("maxReplicas").unwrap_or(u64::MAX))
            }
        })
    }

    /// Returns how many pods of each gang are made from this template.
    pub fn pods_in_a_gang(&self) -> u64 {
        let Some(gang) = self.gang() else { return 1 };
        match gang.owner.get("leaderTemplate") {
            Some(_) if self.path.last().is_some_and(|key| key == "leaderTemplate") => 1,
            Some(_) => gang.pods().saturating_sub(1),
            None => gang.pods(),
        }
    }

    /// Returns how many pods are made from the template, if the kind says.
    pub fn pods(&self) -> Option<u64> {
        Some(self.replicas()?.saturating_mul(self.pods_in_a_gang()))
    }

    pub fn containers(&self) -> impl Iterator<Item = &'a Document> {
        self.template.get("spec").into_iter().flat_map(containers_in)
    }

    /// Returns whether the key of the template ends in `template`. Some kinds have a
    /// `spec.containers` of their own design, which is not a pod template.
    pub fn is_called_a_template(&self) -> bool {
        self.path.last().is_some_and(|key| key.to_lowercase().ends_with("template"))
    }

    /// Returns the line that asks for a resource, or else the whole template.
    pub fn request_for(&self, resource: &str) -> &'a Document {
        let sides = ["resources.requests", "resources.limits"];
        let mut amounts =
            self.containers().flat_map(|container| sides.map(|side| container.get(side)));
        amounts.find_map(|amounts| amounts?.child(resource)).unwrap_or(self.template)
    }

    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        annotation(self.template, key)
    }

    pub fn names_an_image(&self) -> bool {
        self.containers().any(|container| container.get("image").is_some())
    }
}

impl GangSize<'_> {
    /// Returns how many pods run together.
    pub fn pods(&self) -> u64 {
        let size = self.owner.count(self.field).unwrap_or(1);
        match self.owner.count("completions") {
            Some(completions) if self.rule == GangRule::Job => size.min(completions),
            _ => size,
        }
    }

    /// Returns whether the gang is the right size for slices of so many hosts.
    pub fn fits_slices_of(&self, hosts: u64) -> bool {
        let pods = self.pods();
        match self.rule {
            GangRule::OneSlice => pods == hosts,
            GangRule::Plain | GangRule::Job => hosts == 1 || pods == hosts,
            GangRule::LeaderAndWorkers => {
                let sub_group = self.owner.count("subGroupPolicy.subGroupSize");
                hosts == 1 || pods == hosts || pods == hosts + 1 || sub_group == Some(hosts)
            }
        }
    }
}

fn find_layout(object: &Document, path: &[String]) -> Option<&'static PodLayout> {
    let ends_with = |pattern: &[&str]| {
        let mut pairs = pattern.iter().rev().zip(path.iter().rev());
        pattern.len() <= path.len() && pairs.all(|(wanted, key)| *wanted == "*" || wanted == key)
    };
    let pattern =
        |layout: &PodLayout| keys(layout.parent).chain(keys(layout.template)).collect_vec();
    if let Some(kind) = WorkloadKind::of(object) {
        return kind.pods.iter().find(|layout| {
            let pattern = pattern(layout);
            pattern.len() == path.len() && ends_with(&pattern)
        });
    }
    // Other kinds embed the spec of a listed one, as a TrainingRuntime does a JobSet's. The path
    // within that spec shows this, unless it is the `template` that nearly every kind has.
    let mut layouts = WORKLOAD_KINDS.iter().flat_map(|kind| kind.pods);
    layouts.find(|layout| match &*pattern(layout) {
        ["spec", rest @ ..] => rest.len() > 1 && ends_with(rest),
        _ => false,
    })
}

fn keys(path: &'static str) -> impl Iterator<Item = &'static str> {
    path.split('.').filter(|key| !key.is_empty())
}
