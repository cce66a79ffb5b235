"""Makes actors, tasks and placement groups for a scenario's steps, and reports on them.

With the argument `survey`, it only reports what others have asked of Ray. With `shared`, it
reports that beside its own work.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ray
from observer import POLL_SECONDS, Json, Observer, Reports, Resources, live_pods
from ray._private import state
from ray.autoscaler.sdk import request_resources
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from slices import Group, Reservation, bundle_reports
from survey import Survey, Surveyor, shape_of

ACTOR_STATES = {"ALIVE": "alive", "DEAD": "dead"}
# A task that starts stores a key of this prefix, its node's ID and its name.
STARTED = "chipless-task/"


class Actor:
    """Holds its resources and does nothing."""


def task(name: str, seconds: float) -> None:
    key = f"{STARTED}{ray.get_runtime_context().get_node_id()}/{name}"
    ray._private.worker.global_worker.gcs_client.internal_kv_put(key.encode(), b"", True, None)
    time.sleep(seconds)


class Driver(Observer):
    def __init__(self, survey: Survey | None) -> None:
        super().__init__()
        self.survey = survey
        self.actors: dict[str, Any] = {}
        self.tasks: dict[str, Any] = {}
        self.groups: dict[str, bytes] = {}
        self.reservations: dict[str, Reservation] = {}
        # What each actor and task asks of a node. One in a placement group asks for nothing.
        self.resources: dict[str, Resources] = {}
        self.lifetimes: dict[str, float] = {}
        self.started: dict[str, float] = {}

    def allocations(self) -> Callable[[Any], Reports]:
        actors = state.actors()
        done, _ = ray.wait([*self.tasks.values()], num_returns=len(self.tasks) or 1, timeout=0)
        starts = self.gcs.internal_kv_keys(STARTED.encode(), None) if self.tasks else []
        groups = placement_groups() if self.groups or self.reservations else {}

        def finish(cluster: Any) -> Reports:
            pods = live_pods(cluster)
            own = [*self.actor_reports(actors, pods), *self.task_reports({*done}, starts, pods)]
            for name, id in self.groups.items():
                own += bundle_reports(name, groups[id], pods) if id in groups else ()
            for reservation in self.reservations.values():
                own += reservation.reports([*groups.values()], pods)
            yield from own
            if self.survey:
                yield from self.survey.reports(cluster, dict(own).values())

        return finish

    def actor_reports(self, actors: Json, pods: dict[str, str]) -> Reports:
        for name, handle in self.actors.items():
            if actor := actors.get(handle._actor_id.hex()):
                life = ACTOR_STATES.get(actor["State"], "pending")
                pod = pods.get(actor["Address"]["NodeID"]) if life == "alive" else None
                self.end_if_expired(name, life)
                yield name, {"state": life, "pod": pod, "resources": self.resources[name]}

    def task_reports(self, done: set[Any], starts: list[bytes], pods: dict[str, str]) -> Reports:
        keys = (key.decode().split("/", 2) for key in starts)
        running_on = {name: pods[node] for _, node, name in keys if node in pods}
        for name, result in [*self.tasks.items()]:
            pod = running_on.get(name)
            fields = {"pod": pod, "resources": self.resources[name]}
            # A task that has come and gone since the last poll is still shown on its pod first.
            if pod or result not in done:
                yield name, fields | {"state": "alive" if pod else "pending"}
            if result in done:
                yield name, fields | {"state": outcome_of(self.tasks.pop(name)), "pod": None}

    def end_if_expired(self, actor: str, life: str) -> None:
        if life != "alive" or actor not in self.lifetimes:
            self.started.pop(actor, None)
        elif (
            time.monotonic()
            > self.started.setdefault(actor, time.monotonic()) + self.lifetimes[actor]
        ):
            ray.kill(self.actors[actor], no_restart=True)

    def poll_until(self, done: Callable[[Any], bool]) -> None:
        while not done(self.poll()):
            time.sleep(POLL_SECONDS)

    def state_of(self, allocation: str) -> str | None:
        return self.reported.get(("allocation", allocation), {}).get("state")

    def create_work(
        self,
        names: list[str],
        are_tasks: bool,
        request: Json,
        inside: Json | None,
        max_restarts: int,
        lifetime: float | None,
        autoscaling: bool,
    ) -> None:
        options = self.options_for(request, inside)
        run = ray.remote(max_retries=max_restarts, **options)(task)
        actor = ray.remote(max_restarts=max_restarts, lifetime="detached", **options)(Actor)

        # Ray publishes demand bit by bit, and rounds each launch down to whole replicas.
        with autoscaler_paused() if autoscaling else contextlib.nullcontext():
            # Let the demand of killed actors clear first, so it is not taken for the new demand.
            self.poll_until(self.demand_is_current)
            for name in names:
                self.reported.pop(("allocation", name), None)
                self.lifetimes.pop(name, None)
                self.resources[name] = {} if inside else request["resources"]
                if are_tasks:
                    self.actors.pop(name, None)
                    self.tasks[name] = run.remote(name, lifetime)
                else:
                    self.actors[name] = actor.options(name=name).remote()
            if lifetime is not None:
                self.lifetimes |= dict.fromkeys(names, lifetime)
            self.poll_until(
                lambda it: self.demand_is_current(it) and all(map(self.state_of, names))
            )

    def options_for(self, request: Json, inside: Json | None) -> Json:
        custom = dict(request["resources"])
        options = {
            "num_cpus": custom.pop("CPU", 0),
            "num_gpus": custom.pop("GPU", 0),
            "memory": custom.pop("memory", None),
            "resources": custom,
        }
        # Older releases do not know this option.
        if request["selector"]:
            options["label_selector"] = request["selector"]
        if inside:
            name, index = inside["group"], inside["index"]
            id = self.groups.get(name) or self.reservations[name].main_group()
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(
                PlacementGroup(ray.PlacementGroupID(id)), -1 if index is None else index
            )
        return options

    def demand_is_current(self, cluster: Any) -> bool:
        """Returns whether the autoscaler would see exactly the work that waits for a host."""
        published: Counter[Any] = Counter()
        for demand in cluster.pending_resource_requests:
            published[shape_of(demand.request.resources_bundle)] += demand.count
        shapes = {name: shape_of(each) for name, each in self.resources.items() if each}
        unplaced = [name for name in shapes if self.state_of(name) in (None, "pending")]
        waiting = Counter(shapes[name] for name in unplaced)
        # Others may ask for the same.
        if self.survey:
            return not waiting - published
        return all(published[shape] == waiting[shape] for shape in shapes.values())

    def create_group(self, name: str, strategy: str, bundles: list[Json]) -> None:
        selectors = [bundle["selector"] for bundle in bundles]
        options = {"bundle_label_selector": selectors} if any(selectors) else {}
        resources = [bundle["resources"] for bundle in bundles]
        group = ray.util.placement_group(resources, strategy, name, "detached", **options)
        self.forget_group(name)
        self.groups[name] = group.id.binary()
        self.poll_until(lambda _: bool(self.state_of(f"{name}[0]")))

    def reserve_slices(self, name: str, program: str, arguments: Json) -> None:
        self.forget_group(name)
        reservation = self.reservations[name] = Reservation(name, program, arguments)
        self.poll_until(lambda _: bool(reservation.seen))

    def forget_group(self, name: str) -> None:
        self.groups.pop(name, None)
        self.reservations.pop(name, None)
        self.reported = {
            key: fields
            for key, fields in self.reported.items()
            if not key[1].startswith(f"{name}[")
        }

    def adopt(self, actors: dict[str, Json], groups: list[str]) -> None:
        """Follows the detached actors and groups that have outlived an earlier head."""
        for name, actor in actors.items():
            self.resources[name] = actor["resources"]
            if actor["lifetime"] is not None:
                self.lifetimes[name] = actor["lifetime"]
            try:
                self.actors[name] = ray.get_actor(name)
            except ValueError:
                self.report("allocation", name, {"state": "dead", "pod": None})
        self.groups |= {name: ray.util.get_placement_group(name).id.binary() for name in groups}

    def end(self, names: list[str]) -> None:
        ended = {*names}
        for name in self.actors.keys() & ended:
            ray.kill(self.actors[name], no_restart=True)
        for name, id in self.groups.items():
            if f"{name}[0]" in ended:
                ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(id)))
        programs = [each for name, each in self.reservations.items() if f"{name}[0]" in ended]
        for program in programs:
            program.interrupt()
        self.poll_until(
            lambda _: (
                all(self.state_of(name) in (None, "dead") for name in names)
                and all(program.has_ended() for program in programs)
            )
        )

    def request(self, bundles: list[Resources]) -> None:
        # Older releases take only integers.
        whole = [
            {name: int(n) if n == int(n) else n for name, n in bundle.items()} for bundle in bundles
        ]
        request_resources(bundles=whole)
        self.poll()


def placement_groups() -> dict[bytes, Any]:
    """Reads the GCS's own table, because Ray's view of it leaves out creators and selectors."""
    state.actors()
    accessor = getattr(state.state, "global_state_accessor", None)
    rows = (accessor or state.state._connect_and_get_accessor()).get_placement_group_table()
    return {group.placement_group_id: group for group in map(Group.FromString, rows)}


def outcome_of(result: Any) -> str:
    try:
        ray.get(result)
    except ray.exceptions.RayError:
        return "dead"
    return "finished"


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
    mode = sys.argv[-1]
    (Surveyor() if mode == "survey" else Driver(Survey() if mode == "shared" else None)).serve()
