//! Reads all the sources, and decides which checks each of their documents gets.

use std::{collections::BTreeMap, path::PathBuf};

use chipless_core::{
    fleet::Fleet,
    input::{Document, InputError},
    manifest::{Manifest, Refusals, Schema, annotation, check_name},
    ray::launcher::LauncherFile,
};
use clap::ValueEnum;
use rayon::prelude::*;
use serde_json::json;

use crate::{
    Code, Problem, Review, Reviews, Source, api,
    api::server::Question,
    given_fleet::GivenFleet,
    launcher,
    neighbours::{Index, Neighbours, Origin, namespace_of},
    placeholders, skip,
    sources::{Contents, Role},
    workload,
};

/// This annotation lists the codes of the findings that are accepted for one object.
const ACCEPT: &str = "chipless.test/accept";

pub struct ManifestChecker {
    /// If this is absent, a fleet is derived from each workload.
    pub fleet: Option<Fleet>,
    /// These fill placeholders such as `${NAME}`.
    pub values: BTreeMap<String, String>,
    /// Each chart is rendered with these files of values.
    pub helm_values: Vec<PathBuf>,
    /// Findings with these codes fail nothing.
    pub accepted: Vec<Code>,
    /// Whether warnings and unchecked workloads fail the check.
    pub is_strict: bool,
}

/// What the documents of one source are checked in.
struct Surroundings<'a> {
    source: &'a Source,
    role: Role,
    neighbours: Neighbours<'a>,
    fleet: Option<&'a GivenFleet>,
    /// Whether the source is a chart that was given no values but its defaults.
    lacks_values: bool,
}

impl ManifestChecker {
    /// Returns one review for each document. A bad document does not stop the rest.
    pub fn check(&self, sources: &[Source]) -> Reviews {
        let contents: Vec<_> = sources
            .par_iter()
            .map(|source| (source.read(&self.values, &self.helm_values), source.role()))
            .collect();
        let origin = |source: usize| Origin { source, folder: sources[source].folder() };
        let mut index = Index::default();
        for (number, (contents, role)) in contents.iter().enumerate() {
            if let Contents::Documents(documents) = contents
                && *role != Role::Patch
            {
                index.add_all(origin(number), documents.iter().flatten());
            }
        }
        let fleet = self.fleet.clone().map(GivenFleet::new);
        let reviews = contents.par_iter().enumerate().flat_map(|(number, (contents, role))| {
            let neighbours = Neighbours { index: &index, origin: origin(number), namespace: None };
            let (source, fleet) = (&sources[number], fleet.as_ref());
            let lacks_values = source.is_a_chart() && self.helm_values.is_empty();
            let around = Surroundings { source, role: *role, neighbours, fleet, lacks_values };
            self.review_all(contents, &around)
        });
        Reviews { all: reviews.collect(), is_strict: self.is_strict }
    }

    fn review_all(&self, contents: &Contents, around: &Surroundings<'_>) -> Vec<Review> {
        let of_file = || self.begin(Review::of_file(&around.source.path), around);
        match contents {
            Contents::Documents(documents) => {
                let review = |document: &Result<Document, InputError>| match document {
                    Ok(document) => self.review(document, around),
                    Err(error) => Some(of_file().unreadable(error.clone())),
                };
                documents.par_iter().filter_map(review).collect()
            }
            Contents::NotRendered { why, mentions_accelerators } => {
                let mut review = of_file();
                review.wants_accelerators = *mentions_accelerators;
                review.mark_unchecked(Code::NotRendered, why);
                vec![review]
            }
            Contents::Template { mentions_accelerators } => {
                let mut review = of_file();
                review.wants_accelerators = *mentions_accelerators;
                let why = "it is a template: fill it in, and pipe the result to `chipless check -`";
                review.skip(Code::NotRendered, why.into());
                vec![review]
            }
        }
    }

    fn begin(&self, mut review: Review, around: &Surroundings<'_>) -> Review {
        review.is_incidental = !around.source.is_named || around.role == Role::Rendered;
        review.accept(&self.accepted);
        review
    }

    /// Returns nothing for a document in a folder that is no manifest.
    fn review(&self, written: &Document, around: &Surroundings<'_>) -> Option<Review> {
        let mut review = self.begin(Review::of(written), around);
        let skip_reason = skip::reason(around.role, written);
        let is_an_object = ["apiVersion", "kind"].iter().all(|field| written.text(field).is_some());
        let is_a_launcher_file = LauncherFile::provider_of(written).is_some();
        let has_a_header = written.get("apiVersion").or(written.get("kind")).is_some();
        if review.is_incidental
            && !is_an_object
            && !is_a_launcher_file
            && (skip_reason.is_some() || !has_a_header)
        {
            return None;
        }
        let checked = accepted_by(written).and_then(|codes| {
            review.accept(&codes);
            match skip_reason {
                Some(why) => check_other_object(written, why, around, &mut review),
                None => check_workload(written, around, &mut review),
            }
        });
        Some(match checked {
            Ok(()) => review,
            Err(error) => review.unreadable(error),
        })
    }
}

/// Checks the fields of an object that makes no pods, if its kind is built in.
fn check_other_object(
    written: &Document,
    why: String,
    around: &Surroundings<'_>,
    review: &mut Review,
) -> Result<(), InputError> {
    review.skip(Code::NotModelled, why);
    if !skip::is_a_patch(around.role, written)
        && let Ok(object) = placeholders::blank_out(written)
    {
        if Schema::bundled().knows(&object) {
            api::check(&object, review)?;
        }
        let object = as_built(&object, around.role);
        review.question = Question::about(written, &object);
        // A RayJob without a cluster of its own must still keep KubeRay's rules.
        if object.text("kind") == Some("RayJob")
            && !review.has_errors()
            && let Err(refusal) = Manifest::new(object)
        {
            review.add_refusal(&refusal);
        }
    }
    Ok(())
}

/// Returns an error for a typo. Anything that a cluster would refuse goes in the review.
fn check_workload(
    written: &Document,
    around: &Surroundings<'_>,
    review: &mut Review,
) -> Result<(), InputError> {
    for (key, at) in written.repeated_keys() {
        let cause = format!("`{key}` is written twice, and kubectl takes the last");
        review.add_problem(Problem::warning(Code::DuplicateKey, at, cause, "keep one of the two"));
    }
    let object = match placeholders::blank_out(written) {
        Ok(object) => object,
        Err(unfilled) if review.is_incidental => {
            review.skip(Code::NotRendered, unfilled.message());
            return Ok(());
        }
        Err(unfilled) => return Err(unfilled),
    };
    if LauncherFile::provider_of(&object).is_some() {
        return launcher::check(&object, review);
    }
    let object = as_built(&object, around.role);
    review.question = Question::about(written, &object);
    api::check(&object, review)?;
    if let Err(refusal) = check_name(&object) {
        review.add_refusal(&refusal);
    }
    if !review.has_errors() {
        let neighbours = Neighbours { namespace: namespace_of(written), ..around.neighbours };
        workload::check(&object, neighbours, around.fleet, review);
        // These come last, because the pods of an object that breaks one can still be placed.
        let refusals = Refusals::of(&as_built(written, around.role));
        for refusal in &refusals.of_empty_fields {
            if around.lacks_values {
                let fix = "the chart's default values leave this empty: set it when you install";
                review.add_problem(Problem::warning_from(Code::Refused, refusal, fix));
            } else {
                review.add_refusal(refusal);
            }
        }
        refusals.others.iter().for_each(|refusal| review.add_refusal(refusal));
    }
    Ok(())
}

fn accepted_by(object: &Document) -> Result<Vec<Code>, InputError> {
    let words = annotation(object, ACCEPT).into_iter().flat_map(|codes| codes.split([',', ' ']));
    let code = |word: &str| {
        Code::from_str(word, false).map_err(|_| {
            let at = object.get_or_ancestor("metadata.annotations").child_or_self(ACCEPT);
            at.error(format!(
                "no finding has the code `{word}`: `chipless check --help` lists them"
            ))
        })
    };
    words.filter(|word| !word.is_empty()).map(code).collect()
}

/// Returns the object with the fields that the API server or kustomize would fill in.
fn as_built(object: &Document, role: Role) -> Document {
    let mut object = object.clone();
    if let (None, Some(prefix)) =
        (object.text("metadata.name"), object.text("metadata.generateName"))
    {
        object = object.merged(&json!({"metadata": {"name": format!("{prefix}xxxxx")}}));
    }
    if object.text("apiVersion") == Some("apps/v1")
        && object.get("spec.selector").is_none()
        && role == Role::Resource
    {
        object = object.merged(&json!({"spec": {"selector": {}}}));
    }
    object
}
