//! Whether manifests will schedule, scale up and scale down, with no scenario to say what to try.

mod api;
mod exposure;
mod fit;
mod launcher;
mod placeholders;
mod pods;
mod rehearsal;
mod review;
mod source;

use std::collections::BTreeMap;

use itertools::Itertools;
use pods::Pods;
use review::{Finding, Severity};
pub use review::{Review, Reviews};
use serde_json::json;
pub use source::Source;

use crate::{
    fleet::Fleet,
    input::{Document, InputError},
    manifest::Manifest,
};

/// Kinds that are nothing without a pod template.
const WORKLOADS: &str =
    "RayCluster RayJob RayService JobSet Job Deployment Pod StatefulSet LeaderWorkerSet";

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
        let checked =
            placeholders::blank_out(written).and_then(|object| match launcher::is_one(&object) {
                true => launcher::check(&object, &mut review),
                false => self.check_object(&object, &mut review),
            });
        match checked {
            Ok(()) => review,
            Err(error) => Review::unreadable(review.title, error),
        }
    }

    /// An error is a slip of the pen. What a cluster would refuse goes in the review.
    fn check_object(&self, object: &Document, review: &mut Review) -> Result<(), InputError> {
        api::check_spelling(object)?;
        let mut object = as_if_admitted(object, review);
        api::check_name(&object).unwrap_or_else(|refusal| review.refused(&refusal));
        for pods in Pods::all_in(&object.clone()) {
            match api::check_types(pods.template).and_then(|()| fit::check(&pods, review)) {
                Ok(template) => object = object.with_part(&pods.path, &template),
                Err(refusal) => review.refused(&refusal),
            }
        }
        if review.has(Severity::Error) {
            return Ok(());
        }
        match Manifest::new(object) {
            Ok(manifest) if manifest.ray_cluster.is_some() || manifest.workload.is_some() => {
                exposure::check(&manifest, review);
                if !review.has(Severity::Error) {
                    rehearsal::play(&manifest, self.fleet.as_ref(), review);
                }
            }
            Ok(manifest) => {
                Pods::all_in(&manifest.document)
                    .iter()
                    .for_each(|pods| fit::place(pods, self.fleet.as_ref(), review));
                review.assume(format!(
                    "sim has no model of a {}, so only its shape and fit are checked",
                    manifest.kind
                ));
            }
            Err(refusal) => review.refused(&refusal),
        }
        Ok(())
    }
}

fn reason_to_skip(source: &Source, document: &Document) -> Option<String> {
    const PATCH: &str =
        "it looks like a kustomize patch: try `kustomize build FOLDER | chipless check -`";
    let text = |path| document.get(path).and_then(Document::as_str);
    let is_json_patch = document.items().first().is_some_and(|item| item.get("op").is_some());
    let templates = Pods::all_in(document);
    let has_no_image = || !templates.is_empty() && !templates.iter().any(Pods::names_an_image);
    Some(match (text("kind"), text("apiVersion")) {
        _ if launcher::is_one(document) => return launcher::reason_to_skip(document),
        (Some("Kustomization" | "Component"), _) => {
            "try `kustomize build FOLDER | chipless check -`".into()
        }
        _ if is_json_patch || source.is_named_as_a_patch() || document.has_key("$patch") => {
            PATCH.into()
        }
        (Some("CustomResourceDefinition"), _) => "it makes no pods".into(),
        (Some(kind), _) if has_no_image() && WORKLOADS.split(' ').contains(&kind) => PATCH.into(),
        _ if !templates.is_empty() && document.get("spec").is_some() => return None,
        (Some(_), _) if document.get("spec.clusterSelector").is_some() => {
            "it runs on a cluster that is there already".into()
        }
        (Some(kind), Some(_)) if WORKLOADS.split(' ').contains(&kind) => return None,
        (Some(_), Some(_)) => "it has no pod template".into(),
        _ => "it is no Kubernetes object".into(),
    })
}

/// Named, and not suspended.
fn as_if_admitted(object: &Document, review: &mut Review) -> Document {
    let mut object = object.clone();
    if let (None, Some(prefix)) = (
        object.get("metadata.name"),
        object.get("metadata.generateName").and_then(Document::as_str),
    ) {
        object = object.merged(&json!({"metadata": {"name": format!("{prefix}xxxxx")}}));
    }
    if object.get("spec.suspend").is_some_and(|it| it.value() == true) {
        review.assume("it is resumed, or admitted by its queue");
        object = object.merged(&json!({"spec": {"suspend": null}}));
    }
    object
}
