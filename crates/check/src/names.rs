//! Finds near misses in the names that a pod asks for: labels, their values, and resources.

use chipless_core::{
    catalogue::{keys, spelling},
    input::Document,
    manifest::{AFFINITY_TERMS, FoundTemplate, LabelRequirement, Operator, PodRequirements},
    units::short_list,
};
use itertools::Itertools;

use crate::{Code, Problem, Review, given_fleet::GivenFleet};

/// A name that the given fleet has is right, whatever it resembles.
pub fn check(
    pods: &FoundTemplate<'_>,
    requirements: &PodRequirements,
    fleet: Option<&GivenFleet>,
    review: &mut Review,
) {
    let has_one_term = requirements.affinity.len() < 2;
    let of_selector = requirements.selector.iter().map(|wanted| (wanted, true));
    let of_terms = requirements.affinity.iter().flatten().map(|wanted| (wanted, has_one_term));
    for (wanted, is_needed) in of_selector.chain(of_terms) {
        let is_fatal =
            is_needed && !matches!(wanted.operator, Operator::NotIn | Operator::DoesNotExist);
        for (problem, is_whole) in near_misses(wanted, place_of(pods.template, &wanted.key), fleet)
        {
            review.add_problem(problem.fatal_if(is_fatal && is_whole));
        }
    }
    for (name, _) in requirements.requests.iter() {
        if fleet.is_none_or(|fleet| !fleet.has_resource(name))
            && let Some(meant) = spelling::of_resource(name)
        {
            let cause = format!("no node has the resource {name}");
            review.add_problem(misspelt(pods.request_for(name), cause, meant));
        }
    }
}

/// Returns an error if `key` is nearly a label that nodes have.
pub fn of_label_key(key: &str, at: &Document, fleet: Option<&GivenFleet>) -> Option<Problem> {
    if fleet.is_some_and(|fleet| fleet.values_of(key).next().is_some()) {
        return None;
    }
    let of_fleet = || spelling::typo_of(key, fleet?.label_keys());
    let meant = spelling::of_label_key(key).or_else(of_fleet)?;
    Some(misspelt(at, format!("no node has the label {key}"), meant))
}

/// Returns each near miss, and whether it leaves the requirement with no right value.
fn near_misses(
    wanted: &LabelRequirement,
    at: &Document,
    fleet: Option<&GivenFleet>,
) -> Vec<(Problem, bool)> {
    let key = &wanted.key;
    if let Some(problem) = of_label_key(key, at, fleet) {
        return vec![(problem, true)];
    }
    let of_fleet = || fleet.into_iter().flat_map(|fleet| fleet.values_of(key));
    let mut problems = Vec::new();
    for value in wanted.values.iter().filter(|value| !of_fleet().contains(&value.as_str())) {
        let mut meant = spelling::of_label_value(key, value);
        if !keys::describes_hardware(key) {
            meant.extend(
                spelling::typo_of(value, of_fleet().filter(|it| it.len() > 5)).map(String::from),
            );
        }
        let cause = format!("no node has {key}={value}");
        if !meant.is_empty() {
            problems.push(misspelt(at, cause, &meant.join(" or ")));
        } else if key == keys::INSTANCE_TYPE
            && fleet.is_none()
            && let sizes @ [_, ..] = &*spelling::other_sizes_of(value)
            && !sizes.contains(&value.as_str())
        {
            // Clouds add sizes, so this is not certain.
            let fix = format!("write one that it has, such as {}", short_list(sizes));
            let cause = format!("the catalogue has the family of {value}, but no such size");
            return vec![(Problem::error(Code::MisspeltName, at, cause, fix), false)];
        }
    }
    let is_whole = problems.len() == wanted.values.len();
    problems.into_iter().map(|problem| (problem, is_whole)).collect()
}

fn misspelt(at: &Document, cause: String, meant: &str) -> Problem {
    Problem::error(Code::MisspeltName, at, cause, format!("write {meant}"))
}

/// Returns the line of a template that selects a label.
fn place_of<'a>(template: &'a Document, key: &str) -> &'a Document {
    let selector = template.get_or_ancestor("spec.nodeSelector");
    let mut expressions =
        template.list(AFFINITY_TERMS).iter().flat_map(|term| term.list("matchExpressions"));
    let in_a_term = || expressions.find(|expression| expression.text("key") == Some(key));
    selector.child(key).or_else(in_a_term).unwrap_or(selector)
}
