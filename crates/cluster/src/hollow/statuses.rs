//! The `status` of nodes and pods, as a kubelet would write it.

use std::net::Ipv4Addr;

use chipless_core::{
    catalogue::keys,
    fleet::{FaultKind, Node},
    observation::Pod,
    units::Quantity,
};
use chipless_fakes::{PodStatusUpdate, stand_ins};
use k8s_openapi::{
    api::core::v1 as core, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp,
};
use serde_json::{Value, json};

/// As a merge patch.
pub fn of_node(node: &Node) -> Value {
    let machine = node.host.pool.hardware.machine;
    let size = json!(stand_ins::of(&machine.allocatable()));
    let (mut capacity, mut allocatable) = (size.clone(), size);
    for name in keys::DEVICES.into_iter().filter(|name| machine.capacity().has(name)) {
        let missing = if name == keys::EFA { 0 } else { node.disruptions.missing_chips() as i64 };
        let is_listed = node.allocatable.has(name) || !node.disruptions.faults.is_empty();
        capacity[name] = json!(
            is_listed.then(|| Quantity::whole(machine.capacity().get(name).units() - missing))
        );
        allocatable[name] = json!(is_listed.then(|| node.allocatable.get(name)));
    }
    let mut ready = condition("Ready", node.ready);
    let reason = if node.ready { "KubeletReady" } else { "KubeletNotReady" };
    json_patch::merge(&mut ready, &json!({"reason": reason, "lastHeartbeatTime": now()}));
    // A kubelet that has stopped reports nothing, so its node is unreachable rather than not Ready.
    if node.disruptions.has(FaultKind::NodeNotReady) {
        json_patch::merge(&mut ready, &json!({"status": "Unknown", "reason": "NodeStatusUnknown"}));
    }
    json!({"capacity": capacity, "allocatable": allocatable, "conditions": [ready]})
}

/// As a strategic merge patch of `object`. `pod` is as `status` leaves it.
pub fn of_pod(object: &core::Pod, pod: &Pod, status: &PodStatusUpdate, address: Ipv4Addr) -> Value {
    let exited = |code: u8| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": now()}})
    };
    let (state, last) = match *status {
        PodStatusUpdate::Refused(ref message) => {
            return json!({"phase": pod.phase, "reason": PodStatusUpdate::REFUSED, "message": message});
        }
        PodStatusUpdate::Running | PodStatusUpdate::Ready => {
            (json!({"running": {"startedAt": now()}}), json!({}))
        }
        PodStatusUpdate::Crashed(code) => {
            (json!({"waiting": {"reason": "CrashLoopBackOff"}}), exited(code))
        }
        PodStatusUpdate::Exited(code) => (exited(code), json!({})),
    };
    let main = |container: &core::Container| {
        json!({
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "ready": pod.ready,
            "restartCount": pod.restarts,
            "state": state,
            "lastState": last,
        })
    };
    // One with a restart policy is a sidecar, and runs beside the others.
    let init = |container: &core::Container| {
        let mut status = json!({"restartCount": 0, "lastState": {}});
        if container.restart_policy.is_none() {
            (status["state"], status["ready"]) = (exited(0), true.into());
        }
        let mut whole = main(container);
        status
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| whole[key] = value.clone());
        whole
    };
    let spec = object.spec.clone().unwrap_or_default();
    let started = object.status.as_ref().and_then(|status| status.start_time.clone());
    json!({
        "phase": pod.phase,
        "podIP": address,
        "startTime": started.unwrap_or_else(now),
        "conditions": [condition("Initialized", true), condition("ContainersReady", pod.ready), condition("Ready", pod.ready)],
        "initContainerStatuses": spec.init_containers.iter().flatten().map(init).collect::<Vec<_>>(),
        "containerStatuses": spec.containers.iter().map(main).collect::<Vec<_>>(),
    })
}

fn condition(kind: &str, is_true: bool) -> Value {
    json!({"type": kind, "status": if is_true { "True" } else { "False" }, "lastTransitionTime": now()})
}

fn now() -> Time {
    Time(Timestamp::now())
}
