//! Checks the files of Ray's cluster launcher, which start TPU VMs on GCP without Kubernetes.
//!
//! `docs/reference/tpu-vms.md` describes each defect that is warned of here.

use chipless_core::{
    catalogue::Shape,
    input::{Document, InputError},
    ray,
    ray::{
        launcher::{
            LauncherFile, NodeType, RayStart, is_deleted_if_preempted, is_preemptible, slice_of,
            unknown_fields,
        },
        raylet,
    },
    units::{Name, Quantity, counted},
};

use crate::{Code, Problem, Review, known_defects::shown_by};

/// Ray polls an operation this often, in seconds.
const POLL_INTERVAL: f64 = 5.0;

pub fn reason_to_skip(provider: &Document) -> Option<String> {
    (provider.as_str() != Some("gcp"))
        .then(|| "of Ray's cluster launcher, only GCP is checked".into())
}

pub fn check(document: &Document, review: &mut Review) -> Result<(), InputError> {
    let file = LauncherFile::read(document)?;
    for refusal in file.refusals() {
        review.add_refusal(&refusal);
    }
    let of_the_file = [no_autoscaler, wrong_port, slow_rounds, head_as_a_worker];
    let mut problems: Vec<_> = of_the_file.iter().filter_map(|find| find(&file)).collect();
    for (name, at, _) in unknown_fields(document) {
        problems.push(Problem::error(
            Code::Launcher,
            at,
            format!("Ray knows no field `{name}`"),
            "remove it",
        ));
    }
    for node_type in &file.node_types {
        let Ok(slice) = slice_of(node_type.config()) else { continue };
        let has_gpus = node_type.resources.contains_key(ray::GPU)
            || node_type.config().get("guestAccelerators").is_some();
        if has_gpus && let Err(error) = node_type.hardware() {
            review.mark_unchecked(Code::UnknownHardware, error.message());
        }
        let has_workers = file.max_of(node_type) > 0;
        problems.extend(leak(node_type).filter(|_| has_workers));
        problems.extend(undeclared_resources(&file, node_type, slice).filter(|_| has_workers));
        let Some(shape) = slice else { continue };
        let name = describe(node_type, shape);
        if node_type.name == file.head_type {
            problems.push(Problem::warning(
                Code::Launcher,
                document.get_or_ancestor("head_node_type"),
                format!("the head is a TPU, {name}, which older releases of Ray refuse"),
                "give the head a node type with a machineType",
            ));
        } else {
            review.add_needed_hardware(format!("{}: each worker is a {name}", node_type.name));
        }
        problems.extend(wrong_chip_count(node_type, shape, &name));
        if has_workers && shape.hosts() > 1 {
            problems.extend(problems_of_a_slice(&file, node_type, shape));
        }
    }
    for problem in problems {
        review.add_problem(problem);
    }
    Ok(())
}

/// Names a slice in the way that its node type does.
fn describe(node_type: &NodeType, shape: Shape) -> String {
    match node_type.config().text("acceleratorType") {
        Some(name) => name.into(),
        None => format!("{} {}", shape.host.generation, shape.topology),
    }
}

fn wrong_port(file: &LauncherFile) -> Option<Problem> {
    let port = file.wrong_port()?;
    Some(Problem::warning(
        Code::Launcher,
        file.document.get_or_ancestor("worker_start_ray_commands"),
        format!("the head's port is {port}, and the workers look for it on another"),
        format!("start them with --address=$RAY_HEAD_IP:{port}"),
    ))
}

fn slow_rounds(file: &LauncherFile) -> Option<Problem> {
    let interval: f64 =
        file.head_starts.last()?.env.get("AUTOSCALER_UPDATE_INTERVAL_S")?.parse().ok()?;
    (interval > POLL_INTERVAL).then(|| {
        Problem::warning(Code::Launcher,
            file.document.get_or_ancestor("head_start_ray_commands"),
            format!(
                "with rounds {interval} s apart, autoscaler v2 can restart Ray on a new, busy VM {}",
                shown_by("defects/vm-is-set-up-twice")
            ),
            "leave AUTOSCALER_UPDATE_INTERVAL_S unset",
        )
    })
}

fn head_as_a_worker(file: &LauncherFile) -> Option<Problem> {
    let head = file.head().filter(|head| head.min > 0)?;
    Some(Problem::warning(
        Code::Launcher,
        head.document.get_or_ancestor("min_workers"),
        "autoscaler v2 counts the head towards this minimum, so it keeps one worker fewer",
        "give the workers a node type of their own",
    ))
}

/// The autoscaler plans only with what a node type declares, whatever its hosts then advertise.
fn undeclared_resources(
    file: &LauncherFile,
    node_type: &NodeType,
    slice: Option<Shape>,
) -> Option<Problem> {
    let NodeType { name, resources, document, .. } = node_type;
    let is_declared =
        |resource: &Name| file.node_types.iter().any(|it| it.resources.contains_key(resource));
    let started = file.worker_starts.last().and_then(RayStart::resources).unwrap_or_default();
    let missing = match started.into_keys().find(|resource| !is_declared(resource)) {
        Some(resource) => resource,
        None if resources.is_empty() && slice.is_none() => ray::CPU.into(),
        None => return None,
    };
    Some(Problem::warning(
        Code::Launcher,
        document.get_or_ancestor("resources"),
        format!(
            "the autoscaler is not told that {name} has {missing}, so demand for it starts none"
        ),
        format!("add {missing} to the resources of {name}"),
    ))
}

fn no_autoscaler(file: &LauncherFile) -> Option<Problem> {
    let has_workers = file.node_types.iter().any(|it| file.max_of(it) > 0);
    let starts = &file.head_starts;
    (has_workers && !starts.is_empty() && starts.iter().all(|it| it.autoscaling_config().is_none()))
        .then(|| {
            Problem::warning(
                Code::Launcher,
                file.document.get_or_ancestor("head_start_ray_commands"),
                "the head's autoscaler is given no file, so it never launches a worker",
                "add --autoscaling-config=~/ray_bootstrap_config.yaml to `ray start`",
            )
        })
}

fn wrong_chip_count(node_type: &NodeType, shape: Shape, slice: &str) -> Option<Problem> {
    let chips = shape.host.chips;
    let cause = match node_type.resources.get(ray::TPU) {
        Some(&count) if count == Quantity::whole(chips.into()) => return None,
        Some(count) => format!(
            "each host of a {slice} has {}, and Ray is told of {count}",
            counted(chips, "chip")
        ),
        None => format!(
            "the autoscaler is not told that a {slice} has TPUs, so demand for them starts none"
        ),
    };
    let at = node_type.document.get_or_ancestor("resources.TPU");
    Some(Problem::warning(
        Code::Launcher,
        at,
        cause,
        format!("write `TPU: {chips}` in the resources of {}", node_type.name),
    ))
}

fn leak(node_type: &NodeType) -> Option<Problem> {
    let config = node_type.config().value();
    if !is_preemptible(&config) || is_deleted_if_preempted(&config) {
        return None;
    }
    let (field, fix) = match config.get("machineType") {
        Some(_) => {
            ("scheduling", "use `provisioningModel: SPOT` with `instanceTerminationAction: DELETE`")
        }
        None => ("schedulingConfig", "delete preempted TPUs with a job of your own"),
    };
    let cause = format!(
        "Ray does not delete a preempted worker of {} {}",
        node_type.name,
        shown_by("defects/preempted-slice-is-leaked")
    );
    Some(Problem::warning(Code::Launcher, node_type.config().get_or_ancestor(field), cause, fix))
}

/// Ray takes a slice for one node when it launches it, and for several once its hosts have joined.
fn problems_of_a_slice(file: &LauncherFile, node_type: &NodeType, shape: Shape) -> Vec<Problem> {
    let NodeType { name, min, document, .. } = node_type;
    let hosts = shape.hosts();
    let max = file.max_of(node_type);
    let at = node_type.config();
    let mut problems = Vec::new();
    let hosts_needed = u64::from(*min.max(&1)) * u64::from(hosts);
    if u64::from(max) < hosts_needed {
        let limit = if node_type.max < file.max_workers { document } else { &file.document };
        problems.push(Problem::warning(
            Code::Launcher,
            limit.get_or_ancestor("max_workers"),
            format!(
                "autoscaler v2 counts each of the {hosts_needed} hosts of {name} against a \
                 max_workers of {max}, and stops Ray on the rest {}",
                shown_by("defects/vm-hosts-count-as-workers")
            ),
            format!(
                "raise max_workers to {hosts_needed} or more, for the type and for the cluster"
            ),
        ));
    }
    if max > *min.max(&1) {
        problems.push(Problem::warning(Code::Launcher,
            at,
            format!(
                "demand for the {hosts} hosts of one slice of {name} launches up to {hosts} slices {}",
                shown_by("defects/vm-slice-for-each-host")
            ),
            format!("first ask for the resource {}, once for each slice", raylet::head_resource(shape)),
        ));
    }
    // Autoscaler v2 counts hosts towards the minimum too, and v1 counts slices.
    problems.push(Problem::warning(Code::Launcher,
        at,
        format!(
            "autoscaler v2 stops Ray on each idle host of {name}, and leaves the rest of the slice {}",
            shown_by("defects/vm-slice-is-crippled")
        ),
        "keep work on every host, or raise idle_timeout_minutes beyond the life of the cluster",
    ));
    if max > *min {
        problems.push(Problem::warning(
            Code::Launcher,
            at,
            format!(
                "autoscaler v1 deletes a busy slice of {name} when its first host is idle {}",
                shown_by("defects/v1-deletes-a-busy-vm-slice")
            ),
            "keep work on the first host, or keep the slice running with min_workers",
        ));
    }
    problems
}
