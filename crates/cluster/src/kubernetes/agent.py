"""Drives and observes one Ray cluster from inside its head pod.

Reads commands from standard input and writes events to standard output, one JSON value per line.
`agent.rs` holds the other end of the protocol. With the argument `survey`, it takes no commands,
and reports what others have asked of Ray.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import ray
from ray._private import state
from ray.autoscaler.sdk import request_resources
from ray.core.generated import autoscaler_pb2, common_pb2

POLL_SECONDS = 0.2
ACTOR_STATES = {"ALIVE": "alive", "DEAD": "dead"}

Json = dict[str, Any]
Resources = dict[str, float]
Shape = frozenset[tuple[str, float]]


class Actor:
    """Holds its resources and does nothing."""


class Observer:
    """Reports Ray's nodes and the autoscaler's rounds. Subclasses add the allocations."""

    def __init__(self) -> None:
        # Ray prints to standard output too, so the protocol takes it for itself.
        self.output = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)
        ray.init(address="auto", namespace="chipless", log_to_driver=False)
        self.gcs = ray._private.worker.global_worker.gcs_client
        self.reported: dict[tuple[str, str], Json] = {}
        self.last_round: object = (0, None)

    def emit(self, event: Json | str) -> None:
        print(json.dumps(event), file=self.output)

    def report(self, kind: str, name: str, fields: Json) -> None:
        if self.reported.get((kind, name)) != fields:
            self.reported[kind, name] = fields
            self.emit({kind: {"name": name, **fields}})

    def allocations(self) -> Callable[[Any], Iterator[tuple[str, Json]]]:
        """Reads the allocations, and returns a function that matches them with the nodes."""
        raise NotImplementedError

    def poll(self) -> Any:
        """Reports what changed, and returns the cluster as the autoscaler would read it."""
        # Allocations are read before nodes and reported after them, so that the death of a node
        # is always reported before the deaths that it causes.
        allocations = self.allocations()
        status = autoscaler_pb2.GetClusterStatusReply.FromString(self.gcs.get_cluster_status())
        cluster = status.cluster_resource_state
        deaths = {node["NodeID"]: node.get("DeathReason") for node in ray.nodes()}

        # A pod whose container restarted has several Ray nodes. The live one is reported.
        nodes = sorted(cluster.node_states, key=lambda node: node.status != autoscaler_pb2.DEAD)
        for pod, node in {node.instance_id: node for node in nodes}.items():
            if node.status != autoscaler_pb2.DEAD:
                life = "alive"
            elif deaths.get(node.node_id.hex()) == common_pb2.NodeDeathInfo.UNEXPECTED_TERMINATION:
                life = "lost"
            else:
                life = "stopped"
            self.report(
                "node", pod, {"state": life, "resources": without_bundles(node.total_resources)}
            )
        for name, fields in allocations(cluster):
            self.report("allocation", name, fields)
        self.report("requested_resources", "", {"bundles": self.requested_resources(cluster)})

        # Autoscaler v2 ends each round with a report, and v1 with a status text.
        this_round = (
            status.autoscaling_state.last_seen_cluster_resource_state_version,
            self.gcs.internal_kv_get(b"__autoscaling_status", None),
        )
        if this_round != self.last_round:
            self.last_round = this_round
            self.emit("round")
        self.emit("tick")
        return cluster

    def requested_resources(self, cluster: Any) -> list[Resources]:
        for_v1 = json.loads(self.gcs.internal_kv_get(b"autoscaler_resource_request", None) or "[]")
        return list(for_v1) or [
            dict(sorted(each.request.resources_bundle.items()))
            for constraint in cluster.cluster_resource_constraints
            for each in constraint.resource_requests
            for _ in range(each.count)
        ]

    def serve(self) -> None:
        commands: queue.Queue[Json] = queue.Queue()
        threading.Thread(target=read_commands, args=(commands,), daemon=True).start()
        while True:
            self.poll()
            with contextlib.suppress(queue.Empty):
                ((verb, arguments),) = commands.get(timeout=POLL_SECONDS).items()
                getattr(self, verb)(**arguments)
                self.emit("done")


class Driver(Observer):
    """Makes actors and placement groups, and reports on those."""

    def __init__(self) -> None:
        super().__init__()
        self.actors: dict[str, tuple[Any, Resources]] = {}
        self.groups: dict[str, tuple[Any, Json]] = {}
        self.lifetimes: dict[str, float] = {}
        self.started: dict[str, float] = {}

    def allocations(self) -> Callable[[Any], Iterator[tuple[str, Json]]]:
        actors = state.actors()
        groups = {
            name: ray.util.placement_group_table(handle)
            for name, (handle, _) in self.groups.items()
        }

        def finish(cluster: Any) -> Iterator[tuple[str, Json]]:
            pods = {node.node_id.hex(): node.instance_id for node in cluster.node_states}
            for name, (handle, resources) in self.actors.items():
                if actor := actors.get(handle._actor_id.hex()):
                    life = ACTOR_STATES.get(actor["State"], "pending")
                    pod = pods.get(actor["Address"]["NodeID"]) if life == "alive" else None
                    self.end_if_expired(name, life)
                    yield name, {"state": life, "pod": pod, "resources": resources}
            for name, group in groups.items():
                spec = self.groups[name][1]
                for index, node in group.get("bundles_to_node_id", {}).items():
                    pod = pods.get(node) if group["state"] in ("CREATED", "RESCHEDULING") else None
                    life = "dead" if group["state"] == "REMOVED" else "alive" if pod else "pending"
                    fields = {
                        "resources": spec["bundles"][index],
                        "placement_group": spec["placement_group"],
                    }
                    yield spec["names"][index], {"state": life, "pod": pod, **fields}

        return finish

    def end_if_expired(self, actor: str, life: str) -> None:
        if life != "alive" or actor not in self.lifetimes:
            self.started.pop(actor, None)
        elif (
            time.monotonic()
            > self.started.setdefault(actor, time.monotonic()) + self.lifetimes[actor]
        ):
            ray.kill(self.actors[actor][0], no_restart=True)

    def poll_until(self, done: Callable[[Any], bool]) -> None:
        while not done(self.poll()):
            time.sleep(POLL_SECONDS)

    def state_of(self, allocation: str) -> str | None:
        return self.reported.get(("allocation", allocation), {}).get("state")

    def create_actors(
        self,
        names: list[str],
        resources: Resources,
        max_restarts: int,
        lifetime: float | None,
        autoscaling: bool,
    ) -> None:
        custom = dict(resources)
        actor = ray.remote(
            num_cpus=custom.pop("CPU", 0),
            num_gpus=custom.pop("GPU", 0),
            memory=custom.pop("memory", None),
            resources=custom,
            max_restarts=max_restarts,
            lifetime="detached",
        )(Actor)

        # Ray publishes demand bit by bit, and rounds each launch down to whole replicas.
        with autoscaler_paused() if autoscaling else contextlib.nullcontext():
            # Let the demand of killed actors clear first, so it is not taken for the new demand.
            self.poll_until(self.demand_is_current)
            for name in names:
                self.reported.pop(("allocation", name), None)
                self.lifetimes.pop(name, None)
                self.actors[name] = actor.options(name=name).remote(), resources
            if lifetime is not None:
                self.lifetimes |= dict.fromkeys(names, lifetime)
            self.poll_until(self.demand_is_current)

    def demand_is_current(self, cluster: Any) -> bool:
        """Returns whether the autoscaler would see exactly the actors that wait for a host."""
        published: Counter[Shape] = Counter()
        for demand in cluster.pending_resource_requests:
            published[shape_of(demand.request.resources_bundle)] += demand.count
        shapes = {name: shape_of(resources) for name, (_, resources) in self.actors.items()}
        unplaced = [name for name in shapes if self.state_of(name) not in ("alive", "dead")]
        waiting = Counter(shapes[name] for name in unplaced)
        return all(published[shape] == waiting[shape] for shape in shapes.values())

    def create_group(
        self, names: list[str], bundles: list[Resources], placement_group: Json
    ) -> None:
        group = ray.util.placement_group(bundles, placement_group["strategy"], lifetime="detached")
        spec = {"names": names, "bundles": bundles, "placement_group": placement_group}
        self.groups[placement_group["name"]] = group, spec
        for name in names:
            self.reported.pop(("allocation", name), None)
        self.poll_until(lambda _: all(map(self.state_of, names)))

    def end(self, names: list[str]) -> None:
        for name in self.actors.keys() & names:
            ray.kill(self.actors[name][0], no_restart=True)
        for group, spec in self.groups.values():
            if spec["names"][0] in names:
                ray.util.remove_placement_group(group)
        self.poll_until(lambda _: all(self.state_of(name) == "dead" for name in names))

    def request(self, bundles: list[Resources]) -> None:
        # Older releases take only integers.
        whole = [
            {name: int(n) if n == int(n) else n for name, n in bundle.items()} for bundle in bundles
        ]
        request_resources(bundles=whole)
        self.poll()


class Surveyor(Observer):
    """Reports work and demand as the autoscaler sees them, tasks included, under made-up names."""

    def __init__(self) -> None:
        super().__init__()
        self.idle_ms: dict[bytes, int] = {}
        self.present: dict[str, Json] = {}

    def allocations(self) -> Callable[[Any], Iterator[tuple[str, Json]]]:
        def finish(cluster: Any) -> Iterator[tuple[str, Json]]:
            before, self.present = self.present, dict((*self.work(cluster), *demand(cluster)))
            yield from self.present.items()
            for name in before.keys() - self.present.keys():
                yield name, before[name] | {"state": "dead", "pod": None}

        return finish

    def work(self, cluster: Any) -> Iterator[tuple[str, Json]]:
        for node in cluster.node_states:
            # A task may have come and gone since the last poll.
            was_used = node.idle_duration_ms < self.idle_ms.get(node.node_id, 0)
            self.idle_ms[node.node_id] = node.idle_duration_ms
            free = node.available_resources
            used = {
                name: n - free.get(name, 0)
                for name, n in without_bundles(node.total_resources).items()
            }
            is_idle = node.status == autoscaler_pb2.IDLE and not was_used
            is_done = node.status == autoscaler_pb2.DRAINING and not any(used.values())
            if node.status != autoscaler_pb2.DEAD and not is_idle and not is_done:
                fields = {"state": "alive", "pod": node.instance_id, "resources": used}
                yield f"work-of-{node.instance_id}", fields


def demand(cluster: Any) -> Iterator[tuple[str, Json]]:
    def pending(request: Any) -> Json:
        # chipless does not follow Ray's labels, so such a request is taken to fit nowhere.
        # Newer releases give every request a selector, which is mostly empty.
        selects = any(each.label_constraints for each in getattr(request, "label_selectors", ()))
        selector = {"label-selector": 1} if selects else {}
        resources = dict(sorted(request.resources_bundle.items())) | selector
        return {"state": "pending", "pod": None, "resources": resources}

    numbers: Counter[str] = Counter()
    for each in cluster.pending_resource_requests:
        fields = pending(each.request)
        shape = "-".join(f"{n:g}{name}" for name, n in fields["resources"].items())
        for _ in range(each.count):
            numbers[shape] += 1
            yield f"request-{shape}-{numbers[shape]}", fields
    for group in cluster.pending_gang_resource_requests:
        name, strategy = group.details.split("|")[0].split(":")
        placement_group = {"name": name[:8], "strategy": strategy}
        for index, request in enumerate(group.requests):
            yield f"{name[:8]}[{index}]", pending(request) | {"placement_group": placement_group}


def without_bundles(resources: Mapping[str, float]) -> Resources:
    """Leaves out the resources that Ray adds for the bundles of placement groups."""
    return {name: amount for name, amount in sorted(resources.items()) if "_group_" not in name}


def shape_of(resources: Mapping[str, float]) -> Shape:
    return frozenset((name, round(amount, 3)) for name, amount in resources.items() if amount)


def read_commands(commands: queue.Queue[Json]) -> None:
    for line in sys.stdin:
        commands.put(json.loads(line))
    # chipless has gone. Unwinding the main thread resumes the autoscaler, if it is paused.
    os.kill(os.getpid(), signal.SIGINT)


@contextlib.contextmanager
def autoscaler_paused() -> Iterator[None]:
    """Admission gives the head's containers one process namespace, so the sidecar is visible."""
    pids = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if b"kuberay-autoscaler" in command.read_bytes().split(b"\0"):
                pids.append(int(command.parent.name))
    if not pids:
        raise RuntimeError("found no autoscaler process to pause in the head pod")
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


if __name__ == "__main__":
    (Surveyor if "survey" in sys.argv else Driver)().serve()
