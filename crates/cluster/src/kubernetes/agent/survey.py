"""Reports work and demand that no step made, as the autoscaler sees them, under made-up names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

from observer import Json, Observer, Reports, without_bundles
from ray.core.generated import autoscaler_pb2

NOT_IN = 2

Shape = frozenset[tuple[str, float]]


class Survey:
    """Remembers what it reported last, so that it can report when that is gone."""

    def __init__(self) -> None:
        self.idle_ms: dict[bytes, int] = {}
        self.present: dict[str, Json] = {}

    def reports(self, cluster: Any, own: Collection[Json] = ()) -> Reports:
        """Leaves out what the steps' `own` allocations explain."""
        before, self.present = self.present, dict((*self.work(cluster, own), *demand(cluster, own)))
        yield from self.present.items()
        for name in before.keys() - self.present.keys():
            yield name, before[name] | {"state": "dead", "pod": None}

    def work(self, cluster: Any, own: Collection[Json]) -> Reports:
        for node in cluster.node_states:
            # A task may have come and gone since the last poll.
            was_used = node.idle_duration_ms < self.idle_ms.get(node.node_id, 0)
            self.idle_ms[node.node_id] = node.idle_duration_ms
            known = [each["resources"] for each in own if each["pod"] == node.instance_id]
            explained = [node.available_resources, *known]
            used = {
                name: max(0, round(total - sum(each.get(name, 0) for each in explained), 3))
                for name, total in without_bundles(node.total_resources).items()
                if name != "object_store_memory"
            }
            is_idle = node.status == autoscaler_pb2.IDLE and not was_used
            is_explained = known or node.status == autoscaler_pb2.DRAINING
            is_done = is_explained and not any(used.values())
            if node.status != autoscaler_pb2.DEAD and not is_idle and not is_done:
                fields = {"state": "alive", "pod": node.instance_id, "request": {"resources": used}}
                yield f"work-of-{node.instance_id}", fields


class Surveyor(Observer):
    """Takes no commands, and reports all the work in the cluster."""

    def __init__(self) -> None:
        super().__init__()
        self.survey = Survey()

    def allocations(self) -> Callable[[Any], Reports]:
        return self.survey.reports


def demand(cluster: Any, own: Collection[Json]) -> Reports:
    waiting = [each for each in own if each["state"] == "pending"]
    explained = Counter(shape_of(each["resources"]) for each in waiting if "group" not in each)
    numbers: Counter[str] = Counter()
    for each in cluster.pending_resource_requests:
        resources = each.request.resources_bundle
        known = min(each.count, explained[shape_of(resources)])
        explained[shape_of(resources)] -= known
        shape = "-".join(f"{amount:g}{name}" for name, amount in sorted(resources.items()))
        for _ in range(each.count - known):
            numbers[shape] += 1
            yield f"request-{shape}-{numbers[shape]}", pending(each.request)
    own_groups = {each.get("group") for each in own}
    for group in cluster.pending_gang_resource_requests:
        name, strategy = group.details.split("|")[0].split(":")
        if name in own_groups:
            continue
        # The end of an ID is that of its job, and the rest is random.
        placement_group = {"name": name[:8], "strategy": strategy}
        # Only this newer form of the bundles has their selectors.
        choices = [each.resource_requests for each in getattr(group, "bundle_selectors", ())]
        for index, request in enumerate(next(iter(choices), group.requests)):
            yield f"{name[:8]}[{index}]", pending(request) | {"placement_group": placement_group}


def pending(request: Any) -> Json:
    # Any further selectors are fallbacks.
    selector = {
        each.label_key: "!" * (each.operator == NOT_IN) + f"in({','.join(each.label_values)})"
        for first in getattr(request, "label_selectors", ())[:1]
        for each in first.label_constraints
    }
    fields = {"resources": dict(request.resources_bundle), "selector": selector}
    return {"state": "pending", "pod": None, "request": fields}


def shape_of(resources: Mapping[str, float]) -> Shape:
    return frozenset((name, round(amount, 3)) for name, amount in resources.items() if amount)
