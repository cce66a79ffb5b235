//! Admits a workload's pods by the RuntimeClasses and the LimitRanges of the input.

use chipless_core::{input::Document, manifest::pod_templates_in, units::Quantity};

use crate::{Code, Problem, Review, neighbours::Neighbours};

/// Returns the object with the defaults of its namespace's LimitRanges.
pub fn apply_limit_ranges(
    object: &Document,
    neighbours: Neighbours<'_>,
    review: &mut Review,
) -> Document {
    let ranges = neighbours.in_namespace("LimitRange").flat_map(|it| it.list("spec.limits"));
    let ranges: Vec<_> = ranges.filter(|it| it.text("type") == Some("Container")).collect();
    let mut admitted = object.clone();
    for pods in pod_templates_in(object) {
        for container in pods.containers() {
            for range in &ranges {
                check_range(container, range, review);
            }
        }
        if !ranges.is_empty() && !review.has_errors() {
            let filled =
                ranges.iter().fold(pods.template.clone(), |it, range| with_defaults(&it, range));
            admitted = admitted.with_part(&pods.path, &filled);
        }
    }
    admitted
}

/// Returns the object with the selectors and the tolerations of its runtime classes.
pub fn apply_runtime_classes(
    object: &Document,
    neighbours: Neighbours<'_>,
    review: &mut Review,
) -> Document {
    let mut admitted = object.clone();
    for pods in pod_templates_in(object) {
        let class = pods.template.text("spec.runtimeClassName");
        let Some(class) = class.and_then(|name| neighbours.find("RuntimeClass", name)) else {
            continue;
        };
        let selector = class.get("scheduling.nodeSelector");
        for (label, at) in pods.template.fields("spec.nodeSelector") {
            if selector.and_then(|it| it.child(label)).is_some_and(|it| it.value() != at.value()) {
                review.add_refusal(&at.error("the pod's RuntimeClass selects another value"));
            }
        }
        let template = steered(pods.template, selector, class.list("scheduling.tolerations"));
        admitted = admitted.with_part(&pods.path, &template);
    }
    admitted
}

/// Returns a pod template whose containers have the amounts that a LimitRange fills in.
fn with_defaults(template: &Document, range: &Document) -> Document {
    let fill = |container: &Document| {
        let own = ["resources.limits", "resources.requests"].map(|path| container.get(path));
        let [min, max, limit, request] =
            ["min", "max", "default", "defaultRequest"].map(|field| range.get(field));
        // In each list, an amount takes the place of those before it.
        let limits = [max, limit, own[0]];
        let requests = [min, max, limit, request, own[0], own[1]];
        let mut filled = container.clone();
        for (path, layers) in [("resources.limits", &limits[..]), ("resources.requests", &requests)]
        {
            let layers = layers.iter().flatten().map(|&it| it.clone());
            if let Some(amounts) = layers.reduce(|under, over| under.overlaid(&over)) {
                filled = filled.with(path, amounts);
            }
        }
        filled
    };
    let mut filled = template.clone();
    for path in ["spec.containers", "spec.initContainers"] {
        if let Some(containers) = template.get(path) {
            filled = filled.with(path, containers.list_of(containers.items().iter().map(fill)));
        }
    }
    filled
}

/// Returns a pod template with more selectors and tolerations.
pub fn steered(
    template: &Document,
    selector: Option<&Document>,
    tolerations: &[Document],
) -> Document {
    let mut spec = template.get_or_ancestor("spec").clone();
    if let Some(labels) = selector {
        let selector = spec.get("nodeSelector").map_or(labels.clone(), |own| labels.overlaid(own));
        spec = spec.with("nodeSelector", selector);
    }
    let tolerations = [spec.list("tolerations"), tolerations].concat();
    template.with("spec", spec.with("tolerations", spec.list_of(tolerations)))
}

fn check_range(container: &Document, range: &Document, review: &mut Review) {
    for side in ["requests", "limits"] {
        for (resource, at) in container.fields(&format!("resources.{side}")) {
            let Ok(amount) = at.parse::<Quantity>() else { continue };
            let bound = |field| range.get(field)?.child(resource)?.parse::<Quantity>().ok();
            let has_a_limit =
                container.get("resources.limits").is_some_and(|it| it.child(resource).is_some());
            let cause = match (bound("min"), bound("max"), bound("default")) {
                (Some(least), _, _) if amount < least => format!("below the minimum of {least}"),
                (_, Some(most), _) if amount > most => format!("above the maximum of {most}"),
                (_, _, Some(limit)) if !has_a_limit && amount > limit => {
                    format!("above the default limit of {limit}")
                }
                _ => continue,
            };
            let cause = format!("a LimitRange refuses {amount} of {resource}, which is {cause}");
            let fix = format!("change the container, or the LimitRange ({})", range.place());
            review.add_problem(Problem::error(Code::Quota, at, cause, fix));
        }
    }
}
