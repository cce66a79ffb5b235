"""Follows a program that reserves TPU slices. Ray's own code makes its placement groups."""

from __future__ import annotations

import json
import subprocess
import sys
from typing import Any

from observer import Json, Reports
from ray.core.generated import common_pb2, gcs_pb2

Group = gcs_pb2.PlacementGroupTableData


class Reservation:
    def __init__(self, name: str, program: str, arguments: Json) -> None:
        self.name = name
        self.process = subprocess.Popen(
            [sys.executable, "-c", program, json.dumps(arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout
        self.job_id = self.process.stdout.readline().strip()
        # Each group's name, by its ID, until it is reported as removed.
        self.names: dict[bytes, str] = {}
        self.seen: set[bytes] = set()
        self.was_interrupted = False

    def interrupt(self) -> None:
        self.was_interrupted = True
        self.process.terminate()

    def has_ended(self) -> bool:
        return self.process.poll() is not None and not self.names

    def main_group(self) -> bytes | None:
        return next((id for id, name in self.names.items() if name == self.name), None)

    def reports(self, table: list[Any], pods: dict[str, str]) -> Reports:
        if self.process.poll() and not self.was_interrupted:
            raise RuntimeError(f"the program that reserves {self.name} has failed")
        groups = [group for group in table if group.creator_job_id.hex() == self.job_id]
        # A trainer that tries again uses the names of its removed groups again.
        for group in sorted(groups, key=lambda group: group.state != Group.REMOVED):
            id = group.placement_group_id
            if id not in self.seen:
                self.seen.add(id)
                self.names[id] = self.name_for(group)
            if id in self.names:
                yield from self.bundles(self.names[id], group, pods)
            if group.state == Group.REMOVED:
                self.names.pop(id, None)

    def name_for(self, group: Any) -> str:
        if "TPU" in group.bundles[0].unit_resources:
            return self.name
        return f"{self.name}[head-{len(self.names)}]"

    def bundles(self, name: str, group: Any, pods: dict[str, str]) -> Reports:
        strategy = common_pb2.PlacementStrategy.Name(group.strategy)
        for bundle, (bundle_name, fields) in zip(
            group.bundles, bundle_reports(name, group, pods), strict=True
        ):
            request = {"resources": fields["resources"], "selector": dict(bundle.label_selector)}
            made = {"request": request, "placement_group": {"name": name, "strategy": strategy}}
            yield bundle_name, fields | made


def bundle_reports(name: str, group: Any, pods: dict[str, str]) -> Reports:
    is_placed = group.state in (Group.CREATED, Group.RESCHEDULING)
    for index, bundle in enumerate(group.bundles):
        pod = pods.get(bundle.node_id.hex()) if is_placed else None
        state = "dead" if group.state == Group.REMOVED else "alive" if pod else "pending"
        known = {"resources": dict(bundle.unit_resources), "group": group.placement_group_id.hex()}
        yield f"{name}[{index}]", {"state": state, "pod": pod, **known}
