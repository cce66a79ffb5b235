//! These are the gaps of a scenario that applies a launcher file, and so has no Kubernetes.

use chipless_core::{
    action::{Action, Intervention},
    fleet::FaultKind,
    input::Document,
    manifest::Manifest,
    ray::launcher::{LauncherFile, RayStart},
};
use itertools::Itertools;

use super::Gaps;
use crate::scenario::{Condition, DeferredAction, Instruction, Scenario};

/// The file that `ray up` puts on the head.
const BOOTSTRAP_CONFIG: &str = "ray_bootstrap_config.yaml";
/// A command that mentions one of these outside `ray start` may set it for a later shell.
const AUTOSCALER_VARIABLES: [&str; 2] = ["AUTOSCALER_", "RAY_enable_autoscaler_v2"];

/// The faults that a VM can have.
pub const VM_FAULTS: [FaultKind; 5] = [
    FaultKind::NodeNotReady,
    FaultKind::Preemption,
    FaultKind::PodKilled,
    FaultKind::SlowStart,
    FaultKind::StockOut,
];

/// Adds the one gap that sim and kind have in such a scenario.
pub(super) fn refuse(scenario: &Scenario, gaps: &mut Gaps) {
    if let Some(first) = scenario.manifests().find(|manifest| manifest.launcher().is_some()) {
        gaps.add(first.document.place(), "Ray's cluster launcher");
    }
}

pub(super) fn find_on_hollow(scenario: &Scenario, gaps: &mut Gaps) {
    let (files, objects): (Vec<_>, Vec<_>) =
        scenario.manifests().partition(|manifest| manifest.launcher().is_some());
    for object in objects {
        gaps.add(object.document.place(), "Kubernetes objects beside a launcher file");
    }
    for file in &files {
        in_file(file, gaps);
    }
    for (old, new) in files.iter().tuple_windows() {
        in_update(&old.document, &new.document, gaps);
    }
    for step in &scenario.steps {
        if let Some(what) = needs_kubernetes(&step.instruction, files[0]) {
            gaps.add(&step.place, format!("{what} without Kubernetes"));
        }
    }
    let stack = &scenario.stack;
    if !scenario.custom_invariants.is_empty() {
        gaps.add_unplaced("invariants of your own without Kubernetes");
    }
    if !stack.add_ons.is_empty() || !stack.controllers.is_empty() {
        gaps.add_unplaced("controllers without Kubernetes");
    }
}

fn needs_kubernetes(instruction: &Instruction, file: &Manifest) -> Option<String> {
    match instruction {
        Instruction::Act(Action::Patch { kind, name, .. } | Action::Delete { kind, name }) => {
            (*kind != file.kind || *name != file.name).then(|| format!("the {kind} {name}"))
        }
        Instruction::Act(Action::Script(_)) => Some("a `script`".into()),
        Instruction::Act(Action::Intervene(Intervention::Resize { .. })) => {
            Some("a `resize`".into())
        }
        Instruction::Deferred(DeferredAction::Apply { .. }) => Some("facts about the nodes".into()),
        Instruction::Deferred(DeferredAction::InjectFault { fault, .. }) => {
            (!VM_FAULTS.contains(&fault.kind)).then(|| format!("the fault {}", fault.kind))
        }
        Instruction::Expect { condition, .. } | Instruction::Hold { condition, .. } => {
            matches!(condition, Condition::Objects(_)).then(|| "a query by `kind`".into())
        }
        Instruction::Act(
            Action::Apply(_) | Action::Scale(..) | Action::Ray(_) | Action::Intervene(_),
        )
        | Instruction::Deferred(
            DeferredAction::DeletePods { .. } | DeferredAction::Repair { .. },
        )
        | Instruction::Wait(_)
        | Instruction::Settle { .. } => None,
    }
}

pub(super) fn in_file(manifest: &Manifest, gaps: &mut Gaps) {
    let document = &manifest.document;
    let Ok(file) = LauncherFile::read(document) else { return };
    for field in ["cache_stopped_nodes", "disable_node_updaters", "use_node_id_as_ip"] {
        gaps.add_field_if_set(document, &format!("provider.{field}"));
    }
    in_starts(document.get_or_ancestor("head_start_ray_commands"), &file.head_starts, true, gaps);
    let workers = document.get_or_ancestor("worker_start_ray_commands");
    in_starts(workers, &file.worker_starts, false, gaps);
    if file.wrong_port().is_some() {
        gaps.add(workers.place(), "workers that look for the head on another port");
    }
    let mut setup = ["initialization_commands", "setup_commands", "head_setup_commands", "docker"]
        .into_iter()
        .filter_map(|field| document.get(field));
    let sets_a_variable = |field: &&Document| {
        let text = field.value().to_string();
        AUTOSCALER_VARIABLES.iter().any(|variable| text.contains(variable))
    };
    if let Some(field) = setup.find(sets_a_variable) {
        gaps.add(field.place(), "a setting of the autoscaler that is not made beside `ray start`");
    }
    let head_pool = manifest.launcher().and_then(|launcher| launcher.pools.get(&file.head_type));
    if head_pool.is_some_and(|pool| pool.hardware.hosts_per_slice() > 1) {
        gaps.add(document.get_or_ancestor("head_node_type").place(), "a head of several hosts");
    }
}

fn in_starts(commands: &Document, starts: &[RayStart], is_for_the_head: bool, gaps: &mut Gaps) {
    let what = match starts {
        [start] if start.is_head() != is_for_the_head => {
            Some("a head or a worker that is started as the other".into())
        }
        [start] if start.autoscaling_config().is_some_and(|it| !it.ends_with(BOOTSTRAP_CONFIG)) => {
            Some(format!("an autoscaler that reads another file than {BOOTSTRAP_CONFIG}"))
        }
        [start] => start.unknown_effect(),
        _ => Some("start commands that do not have exactly one `ray start`".into()),
    };
    if let Some(what) = what {
        gaps.add(commands.place(), what);
    }
}

/// Ray replaces the VMs that such a change outdates, which the invariants would take for idleness.
fn in_update(old: &Document, new: &Document, gaps: &mut Gaps) {
    let differs = |old: Option<&Document>, new: Option<&Document>| {
        old.map(Document::value) != new.map(Document::value)
    };
    let fixed = ["cluster_name", "provider", "auth", "head_node_type", "head_start_ray_commands"];
    for field in fixed.into_iter().filter(|field| differs(old.get(field), new.get(field))) {
        gaps.add(new.get_or_ancestor(field).place(), format!("a second `{field}` in one scenario"));
    }
    let types = new.get_or_ancestor("available_node_types");
    for (name, before) in old.fields("available_node_types") {
        let after = types.child(name).and_then(|it| it.get("node_config"));
        if differs(before.get("node_config"), after) {
            gaps.add(
                after.unwrap_or(types).place(),
                format!("a change to the `node_config` of {name}, or its removal"),
            );
        }
    }
}
