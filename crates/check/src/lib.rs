//! Whether manifests will schedule, scale up and scale down, with no scenario to say what to try.

mod accelerators;
mod api;
mod dry_run;
mod fit;
mod given_fleet;
mod known_defects;
mod launcher;
mod placeholders;

mod ray_work;
mod review;
mod slices;
mod source;
mod unknowns;

use std::collections::BTreeMap;

use chipless_core::{
    fleet::Fleet,
    input::{Document, InputError},
    manifest::{
        FoundTemplate, Manifest, Schema, SchemaErrorKind, check_name, is_queued, pod_templates_in,
        workload_kinds::{Model, WorkloadKind},
    },
    units::one_line,
};
use chipless_engine::{coverage, coverage::Impact};
use itertools::Itertools;
use review::{Finding, Severity};
pub use review::{Review, Reviews};
use serde_json::{Value, json};
pub use source::Source;

pub struct Checker {
    /// In place of one derived from each workload.
    pub fleet: Option<Fleet>,
    pub values: BTreeMap<String, String>,
}

impl Checker {
    /// One review for each document. A bad one does not stop the rest.
    pub fn check(&self, source: &Source) -> Vec<Review> {
        let review = |document: Result<Document, InputError>| match document {
            Ok(document) => self.review(source, &document),
            Err(error) => Review::unreadable(source.name(), error),
        };
        source.documents(&self.values).into_iter().map(review).collect()
    }

    fn review(&self, source: &Source, written: &Document) -> Review {
        let mut review = Review::of(written);
        if let Some(why) = reason_to_skip(source, written) {
            return review.skipped(why);
        }
        for (key, at) in written.repeated_keys() {
            let cause = format!("`{key}` is written twice, and kubectl takes the last");
            review.add(Finding::warning(at, cause, "keep one of the two"));
        }
        let checked =
            placeholders::blank_out(written).and_then(|object| match launcher::is_one(&object) {
                true => launcher::check(&object, &mut review),
                false => self.check_object(&as_built(&object, source), &mut review),
            });
        match checked {
            Ok(()) => review,
            Err(error) => Review::unreadable(review.title, error),
        }
    }

    /// An error is a slip of the pen. What a cluster would refuse goes in the review.
    fn check_object(&self, written: &Document, review: &mut Review) -> Result<(), InputError> {
        api::check(written, review)?;
        check_name(written).unwrap_or_else(|refusal| review.refused(&refusal));
        if review.has(Severity::Error) {
            return Ok(());
        }
        let (mut playable, mut rest) = (written.clone(), written.clone());
        for pods in pod_templates_in(written) {
            match fit::check(&pods, is_queued(written), self.fleet.as_ref(), review) {
                Ok(template) => playable = playable.with_part(&pods.path, &template),
                Err(refusal) if pods.is_called_a_template() || Schema::bundled().knows(written) => {
                    review.refused(&refusal)
                }
                Err(_) => {
                    review.doubt(format!("the containers of {} are not those of a pod", pods.name))
                }
            }
            rest = rest.with_part(&pods.path, &pods.template.replaced(&Value::Null));
        }
        if review.has(Severity::Error) {
            return Ok(());
        }
        // The refusals are of the object as it is written, whatever was set aside.
        let read = Manifest::new(written.clone())
            .and_then(|whole| whole.autoscaler_refusal().map_or(Ok(whole), Err));
        match read {
            Ok(whole) if whole.ray_cluster.is_some() || whole.workload.is_some() => {
                self.check_workload(&whole, &playable, review)
            }
            Ok(whole) => self.check_other_kind(&whole, &playable, &rest, review),
            Err(refusal) => review.refused(&refusal),
        }
        Ok(())
    }

    fn check_workload(&self, whole: &Manifest, playable: &Document, review: &mut Review) {
        known_defects::check(whole, review);
        if let Some(fleet) =
            self.fleet.as_ref().filter(|_| coverage::gpu_sharing(&whole.document).is_none())
        {
            given_fleet::check_counts(whole, fleet, review);
        }
        for gap in coverage::gaps_in(whole) {
            let sameness = format!("it plays the same without {gap}");
            match (gap.impact, &self.fleet) {
                (Impact::Fit, _) | (Impact::Room, Some(_)) => {
                    review.doubt(format!("sim does not model {gap}"))
                }
                (Impact::Room | Impact::Behaviour, _) => review.assume(sameness),
                (Impact::Ending, _) => review.note(sameness),
            }
        }
        ray_work::check(whole, review);
        let mut playable = playable.clone();
        if playable.near("spec.suspend").is_true() {
            review.note("it is resumed, or admitted by its queue");
            playable = playable.merged(&json!({"spec": {"suspend": null}}));
        }
        if !review.has(Severity::Error) && !review.is_unchecked() {
            dry_run::play(playable, self.fleet.as_ref(), review);
        }
    }

    /// `rest` is the object without its pod templates.
    fn check_other_kind(
        &self,
        whole: &Manifest,
        playable: &Document,
        rest: &Document,
        review: &mut Review,
    ) {
        if accelerators::are_wanted_by(rest) {
            review.unchecked(format!(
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
                review.note(format!("a {} makes its pods as they are written: only their shape, fit and number are checked", whole.kind));
            }
            Some(_) => review.doubt(format!(
                "one pod of each template fits, but those of a {} are not counted",
                whole.kind
            )),
            None => review.note(format!(
                "a {} makes its pods as they are written: only their shape and fit are checked",
                whole.kind
            )),
        }
        if self.fleet.is_none() && !review.is_unchecked() {
            for pods in pod_templates_in(playable) {
                fit::tell_needs(&pods, review);
            }
        }
    }
}

fn reason_to_skip(source: &Source, document: &Document) -> Option<String> {
    const PATCH: &str =
        "it looks like a kustomize patch: try `kustomize build FOLDER | chipless check -`";
    let is_json_patch = document.items().first().is_some_and(|item| item.get("op").is_some());
    let templates = pod_templates_in(document);
    let schema_errors =
        || api::schema_errors(document).into_iter().map(|schema_error| schema_error.kind);
    // A container with an unknown field may have meant that for its image.
    let has_no_image = || {
        !templates.is_empty()
            && !templates.iter().any(FoundTemplate::names_an_image)
            && schema_errors().next().is_none()
    };
    // Reading the spec of such a kind reports a missing pod template.
    let is_modelled =
        WorkloadKind::of(document).is_some_and(|kind| !matches!(kind.model, Model::None));
    Some(match (document.text("kind"), document.text("apiVersion")) {
        _ if launcher::is_one(document) => return launcher::reason_to_skip(document),
        (Some("Kustomization" | "Component"), _) => {
            "try `kustomize build FOLDER | chipless check -`".into()
        }
        _ if is_json_patch || source.is_named_as_a_patch() || document.has_key("$patch") => {
            PATCH.into()
        }
        (Some("CustomResourceDefinition"), _) => "it makes no pods".into(),
        (Some(kind), _) if WorkloadKind::named(kind).is_some() && has_no_image() => PATCH.into(),
        _ if !templates.is_empty() && document.get("spec").is_some() => return None,
        (Some(_), _) if !document.fields("spec.clusterSelector").is_empty() => {
            "it runs on a cluster that is there already".into()
        }
        (Some(_), Some(_))
            if is_modelled || schema_errors().contains(&SchemaErrorKind::Misspelt) =>
        {
            return None;
        }
        (Some(kind), Some(_)) if accelerators::are_wanted_by(document) => {
            format!("it asks for accelerators, and a {} is not read", one_line(kind))
        }
        (Some(_), Some(_)) => "it has no pod template".into(),
        _ => "it is no Kubernetes object".into(),
    })
}

/// With what the API server or kustomize would fill in.
fn as_built(object: &Document, source: &Source) -> Document {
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
