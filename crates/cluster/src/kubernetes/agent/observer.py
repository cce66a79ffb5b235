"""Observes one Ray cluster from inside its head pod.

Reads commands from standard input and writes events to standard output, one JSON value per line.
`protocol.rs` holds the other end of the protocol.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import ray
from ray.core.generated import autoscaler_pb2, common_pb2

POLL_SECONDS = 0.2

Json = dict[str, Any]
Resources = dict[str, float]
Reports = Iterator[tuple[str, Json]]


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

    def allocations(self) -> Callable[[Any], Reports]:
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
            # Older releases have no labels.
            labels = dict(getattr(node, "labels", {}))
            offer = {"resources": without_bundles(node.total_resources), "labels": labels}
            self.report("node", pod, {"state": life, "offer": offer})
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
        # Newer releases keep each bundle beside its label selector.
        return [bundle.get("resources", bundle) for bundle in for_v1] or [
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


def live_pods(cluster: Any) -> dict[str, str]:
    """Returns the pod of each Ray node that is alive, by the node's ID."""
    nodes = (node for node in cluster.node_states if node.status != autoscaler_pb2.DEAD)
    return {node.node_id.hex(): node.instance_id for node in nodes}


def without_bundles(resources: Mapping[str, float]) -> Resources:
    """Leaves out the resources that Ray adds for the bundles of placement groups."""
    return {name: amount for name, amount in sorted(resources.items()) if "_group_" not in name}


def read_commands(commands: queue.Queue[Json]) -> None:
    for line in sys.stdin:
        commands.put(json.loads(line))
    # chipless has gone. Unwinding the main thread resumes the autoscaler, if it is paused.
    os.kill(os.getpid(), signal.SIGINT)
