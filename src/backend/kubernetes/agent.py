"""Drives and observes one Ray cluster from inside its head pod.

Reads commands from standard input and writes events to standard output, one JSON value a line.
`agent.rs` holds the other end of the protocol.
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
from ray.core.generated import autoscaler_pb2, common_pb2

POLL_SECONDS = 0.2
ACTOR_STATES = {"ALIVE": "alive", "DEAD": "dead"}

Json = dict[str, Any]
Shape = frozenset[tuple[str, float]]


class Actor:
    """Holds its resources and does nothing."""


class Agent:
    def __init__(self) -> None:
        # Ray prints to standard output too, so the protocol takes it for itself.
        self.output = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)
        ray.init(address="auto", namespace="chipless", log_to_driver=False)
        self.gcs = ray._private.worker.global_worker.gcs_client
        self.handles: dict[str, Any] = {}
        self.shapes: dict[str, Shape] = {}
        self.reported: dict[tuple[str, str], Json] = {}
        self.last_round: object = (0, None)

    def emit(self, event: Json | str) -> None:
        print(json.dumps(event), file=self.output)

    def report(self, kind: str, name: str, fields: Json) -> None:
        if self.reported.get((kind, name)) != fields:
            self.reported[kind, name] = fields
            self.emit({kind: {"name": name, **fields}})

    def poll(self) -> Any:
        """Reports what changed, and returns the cluster as the autoscaler would read it."""
        # Actors are read first and reported last, so a host's end is told before its actors'.
        actors = state.actors().values()
        status = autoscaler_pb2.GetClusterStatusReply.FromString(self.gcs.get_cluster_status())
        cluster = status.cluster_resource_state
        deaths = {node["NodeID"]: node.get("DeathReason") for node in ray.nodes()}

        # A pod whose container restarted has several Ray nodes. The live one stands for it.
        nodes = sorted(cluster.node_states, key=lambda node: node.status != autoscaler_pb2.DEAD)
        for pod, node in {node.instance_id: node for node in nodes}.items():
            if node.status != autoscaler_pb2.DEAD:
                life = "alive"
            elif deaths.get(node.node_id.hex()) == common_pb2.NodeDeathInfo.UNEXPECTED_TERMINATION:
                life = "lost"
            else:
                life = "stopped"
            self.report("node", pod, {"state": life, "resources": dict(node.total_resources)})

        pods = {node.node_id.hex(): node.instance_id for node in nodes}
        for actor in actors:
            handle = self.handles.get(actor["Name"])
            if handle is not None and handle._actor_id.hex() == actor["ActorID"]:
                life = ACTOR_STATES.get(actor["State"], "pending")
                pod = pods.get(actor["Address"]["NodeID"]) if life == "alive" else None
                self.report("actor", actor["Name"], {"state": life, "pod": pod})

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

    def poll_until(self, done: Callable[[Any], bool]) -> None:
        while not done(self.poll()):
            time.sleep(POLL_SECONDS)

    def state_of(self, actor: str) -> str | None:
        return self.reported.get(("actor", actor), {}).get("state")

    def create(
        self, names: list[str], resources: dict[str, float], max_restarts: int, autoscaling: bool
    ) -> None:
        shape = shape_of(resources)
        actor = ray.remote(
            num_cpus=resources.pop("CPU", 0),
            num_gpus=resources.pop("GPU", 0),
            memory=resources.pop("memory", None),
            resources=resources,
            max_restarts=max_restarts,
            lifetime="detached",
        )(Actor)

        # Ray publishes demand bit by bit, and rounds each launch down to whole replicas.
        with autoscaler_paused() if autoscaling else contextlib.nullcontext():
            # First let the demand of killed actors clear, or it would pass for that of the new.
            self.poll_until(self.demand_is_current)
            for name in names:
                self.reported.pop(("actor", name), None)
                self.shapes[name] = shape
                self.handles[name] = actor.options(name=name).remote()
            self.poll_until(self.demand_is_current)

    def demand_is_current(self, cluster: Any) -> bool:
        """Whether the autoscaler would see exactly the actors that wait for a host."""
        published: Counter[Shape] = Counter()
        for demand in cluster.pending_resource_requests:
            published[shape_of(demand.request.resources_bundle)] += demand.count
        unplaced = [name for name in self.handles if self.state_of(name) not in ("alive", "dead")]
        waiting = Counter(self.shapes[name] for name in unplaced)
        return all(published[shape] == waiting[shape] for shape in self.shapes.values())

    def kill(self, names: list[str]) -> None:
        for name in names:
            ray.kill(self.handles[name], no_restart=True)
        self.poll_until(lambda _: all(self.state_of(name) == "dead" for name in names))

    def serve(self) -> None:
        commands: queue.Queue[Json] = queue.Queue()
        threading.Thread(target=read_commands, args=(commands,), daemon=True).start()
        while True:
            self.poll()
            with contextlib.suppress(queue.Empty):
                ((verb, arguments),) = commands.get(timeout=POLL_SECONDS).items()
                getattr(self, verb)(**arguments)
                self.emit("done")


def shape_of(resources: Mapping[str, float]) -> Shape:
    return frozenset((name, round(amount, 3)) for name, amount in resources.items() if amount)


def read_commands(commands: queue.Queue[Json]) -> None:
    for line in sys.stdin:
        commands.put(json.loads(line))
    # chipless has gone. Unwinding the main thread resumes the autoscaler, if it is paused.
    os.kill(os.getpid(), signal.SIGINT)


@contextlib.contextmanager
def autoscaler_paused() -> Iterator[None]:
    """Admission gives the head's containers one process namespace, so the sidecar is in reach."""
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
    Agent().serve()
