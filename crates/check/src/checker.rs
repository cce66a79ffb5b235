//! Decides which checks each document gets, and runs them in order.

use std::collections::BTreeMap;

use chipless_core::{
    fleet::Fleet,
    input::{Document, InputError},
    manifest::{Manifest, Schema, check_name, pod_templates_in},
    ray::launcher::LauncherFile,
};
use chipless_engine::{coverage, coverage::Impact};
use serde_json::{Value, json};

use crate::{
    ManifestSource, Problem, Review, accelerators, api, dry_run, fit, given_fleet, known_defects,
    launcher, placeholders, placement, ray_work, skip,
};

pub struct ManifestChecker {
    /// If this is absent, a fleet is derived from each workload.
    pub fleet: Option<Fleet>,
    /// These fill placeholders such as `${NAME}`.
    pub values: BTreeMap<String, String>,
}

impl ManifestChecker {
    /// Returns one review for each document. A bad document does not stop the rest.
    pub fn check(&self, source: &ManifestSource) -> Vec<Review> {
        let review = |document: Result<Document, InputError>| match document {
            Ok(document) => self.review(source, &document),
            Err(error) => Review::unreadable(source.name(), error),
        };
        source.documents(&self.values).into_iter().map(review).collect()
    }

    fn review(&self, source: &ManifestSource, written: &Document) -> Review {
        let mut review = Review::of(written);
        if let Some(why) = skip::reason(source, written) {
            return review.skipped(why);
        }
        for (key, at) in written.repeated_keys() {
            let cause = format!("`{key}` is written twice, and kubectl takes the last");
            review.add_problem(Problem::warning(at, cause, "keep one of the two"));
        }
        let checked = placeholders::blank_out(written).and_then(|object| {
            if LauncherFile::provider_of(&object).is_some() {
                launcher::check(&object, &mut review)
            } else {
                self.check_object(&as_built(&object, source), &mut review)
            }
        });
        match checked {
            Ok(()) => review,
            Err(error) => Review::unreadable(review.title, error),
        }
    }

    /// Returns an error for a typo. Anything that a cluster would refuse goes in the review.
    fn check_object(&self, written: &Document, review: &mut Review) -> Result<(), InputError> {
        api::check(written, review)?;
        if let Err(refusal) = check_name(written) {
            review.add_refusal(&refusal);
        }
        if review.has_errors() {
            return Ok(());
        }
        let mut playable = written.clone();
        let mut without_templates = written.clone();
        for pods in pod_templates_in(written) {
            match fit::check(&pods, written, self.fleet.as_ref(), review) {
                Ok(template) => playable = playable.with_part(&pods.path, &template),
                Err(refusal) if pods.is_called_a_template() || Schema::bundled().knows(written) => {
                    review.add_refusal(&refusal)
                }
                Err(_) => review.mark_unchecked_if_accelerated(format!(
                    "the containers of {} are not those of a pod",
                    pods.name
                )),
            }
            without_templates =
                without_templates.with_part(&pods.path, &pods.template.replaced(&Value::Null));
        }
        if review.has_errors() {
            return Ok(());
        }
        // Refusals are judged on the object as it is written, and not on the playable copy.
        let read = Manifest::new(written.clone())
            .and_then(|whole| whole.autoscaler_refusal().map_or(Ok(whole), Err));
        match read {
            Ok(whole) if whole.ray_cluster.is_some() || whole.workload.is_some() => {
                self.check_workload(&whole, &playable, review)
            }
            Ok(whole) => self.check_other_kind(&whole, &playable, &without_templates, review),
            Err(refusal) => review.add_refusal(&refusal),
        }
        Ok(())
    }

    /// Checks a kind that sim can play. `playable` is the object with the templates from `fit`.
    fn check_workload(&self, whole: &Manifest, playable: &Document, review: &mut Review) {
        known_defects::check(whole, review);
        if let Some(fleet) = &self.fleet
            && coverage::gpu_sharing(&whole.document).is_none()
        {
            given_fleet::check_counts(whole, fleet, review);
        }
        for gap in coverage::gaps_in(whole) {
            let assumption = format!("it plays the same without {gap}");
            match (gap.impact, &self.fleet) {
                (Impact::Fit, _) | (Impact::NodeCount, Some(_)) => {
                    review.mark_unchecked_if_accelerated(format!("sim does not model {gap}"))
                }
                (Impact::NodeCount | Impact::Behaviour, _) => review.add_assumption(assumption),
                (Impact::Ending, _) => review.add_minor_assumption(assumption),
            }
        }
        ray_work::check(whole, review);
        let mut playable = playable.clone();
        if playable.get_or_ancestor("spec.suspend").is_true() {
            review.add_minor_assumption("it is resumed, or admitted by its queue");
            playable = playable.merged(&json!({"spec": {"suspend": null}}));
        }
        if !review.has_errors() && !review.is_unchecked() {
            dry_run::play(playable, self.fleet.as_ref(), review);
        }
    }

    /// Checks a kind that sim cannot play.
    fn check_other_kind(
        &self,
        whole: &Manifest,
        playable: &Document,
        without_templates: &Document,
        review: &mut Review,
    ) {
        if accelerators::are_wanted_by(without_templates) {
            review.mark_unchecked(format!(
                "a {} asks for accelerators outside its pod templates, and that is not read",
                whole.kind
            ));
        }
        match &self.fleet {
            Some(fleet)
                if !whole.pod_sets.is_empty()
                    && coverage::gpu_sharing(&whole.document).is_none() =>
            {
                given_fleet::check_counts(whole, fleet, review);
                if !review.has_errors() {
                    placement::check(whole, fleet, review);
                }
                review.add_minor_assumption(format!(
                    "a {} makes its pods as they are written: \
                     only their shape, fit and number are checked",
                    whole.kind
                ));
            }
            Some(_) => review.mark_unchecked_if_accelerated(format!(
                "one pod of each template fits, but those of a {} are not counted",
                whole.kind
            )),
            None => review.add_minor_assumption(format!(
                "a {} makes its pods as they are written: only their shape and fit are checked",
                whole.kind
            )),
        }
        if self.fleet.is_none() && !review.is_unchecked() {
            for pods in pod_templates_in(playable) {
                fit::add_needed_hardware(&pods, review);
            }
        }
    }
}

/// Returns the object with the fields that the API server or kustomize would fill in.
fn as_built(object: &Document, source: &ManifestSource) -> Document {
    let mut object = object.clone();
    if let (None, Some(prefix)) =
        (object.text("metadata.name"), object.text("metadata.generateName"))
    {
        object = object.merged(&json!({"metadata": {"name": format!("{prefix}xxxxx")}}));
    }
    if object.text("kind") == Some("Deployment")
        && object.get("spec.selector").is_none()
        && source.is_kustomized()
    {
        object = object.merged(&json!({"spec": {"selector": {}}}));
    }
    object
}
