//! [`Blockers`] collects what a cluster itself says about work that does not start.

mod kueue;

use std::{cmp::Reverse, collections::BTreeSet};

use chipless_core::manifest::Kind;
use itertools::Itertools;
use kube::{ResourceExt, api::DynamicObject};
use kueue::Queues;
use serde_json::Value;

use super::writes;

const MOST: usize = 6;

/// These are the conditions of pods, Kueue's objects and their like that hold work back, each with
/// the status at which it does.
const CONDITIONS: [(&str, &str); 5] = [
    ("PodScheduled", "False"),
    ("QuotaReserved", "False"),
    ("Admitted", "False"),
    ("Active", "False"),
    ("ReplicaFailure", "True"),
];

#[derive(Default)]
pub struct Blockers {
    conditions: Vec<Blocker>,
    /// The Events that are warnings, newest first.
    warnings: Vec<Blocker>,
    /// The pods that are still there, and are not Ready. Warnings about any other are out of date.
    unready_pods: BTreeSet<String>,
    queues: Queues,
}

struct Blocker {
    kind: String,
    name: String,
    reason: String,
    message: String,
}

impl Blockers {
    pub fn read(&mut self, kind: &Kind, objects: &[DynamicObject]) {
        if kind.is("Event") {
            let warnings = objects.iter().filter(|event| event.data["type"] == "Warning");
            let version =
                |event: &&DynamicObject| writes::version(event.resource_version().as_deref());
            for event in warnings.sorted_by_key(|event| Reverse(version(event))) {
                let about = &event.data["involvedObject"];
                self.warnings.push(Blocker::new(
                    text(&about["kind"]),
                    text(&about["name"]),
                    &event.data,
                ));
            }
        }
        for object in objects {
            self.queues.read(kind, object);
            let conditions = || items(&object.data["status"]["conditions"]);
            let is = |condition: &Value, (kind, status): (&str, &str)| {
                condition["type"] == kind && condition["status"] == status
            };
            if kind.is("Pod") && !conditions().any(|condition| is(condition, ("Ready", "True"))) {
                self.unready_pods.insert(object.name_any());
            }
            for condition in conditions().filter(|it| CONDITIONS.into_iter().any(|bad| is(it, bad)))
            {
                self.conditions.push(Blocker::new(kind.to_string(), object.name_any(), condition));
            }
        }
    }

    /// Returns one message for each cause. Pods that are held back in the same way share one.
    pub fn into_messages(self) -> Vec<String> {
        let is_current = |warning: &Blocker| {
            // A pod's condition has the scheduler's latest word.
            warning.kind != "Pod"
                || (self.unready_pods.contains(&warning.name)
                    && warning.reason != "FailedScheduling")
        };
        let warnings = self.warnings.into_iter().filter(is_current);
        let latest = warnings.unique_by(|it| (it.kind.clone(), it.name.clone(), it.reason.clone()));
        let all = self.conditions.into_iter().chain(latest).filter(|it| !it.message.is_empty());
        let causes = all.unique_by(|blocker| blocker.message.clone()).take(MOST);
        causes
            .map(|Blocker { kind, name, message, .. }| format!("{kind} {name}: {message}"))
            .chain(self.queues.uncovered_resources())
            .collect()
    }
}

impl Blocker {
    /// `report` is an Event or a condition.
    fn new(kind: String, name: String, report: &Value) -> Self {
        Self { kind, name, reason: text(&report["reason"]), message: text(&report["message"]) }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().lines().join(": ")
}
