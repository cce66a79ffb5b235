"""Runs Ray's unmodified KubeRay autoscaler on the scenario's clock.

`autoscaler.rs` holds the other end of its pipes.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent import futures
from pathlib import Path
from typing import Any

# Within a round, time passes as slowly as it does for the Go programs between two jumps.
SLOWDOWN = 1000
# An autoscaler exits with this status when its cluster is done with it.
RELEASED = 99
TOKEN = Path("/run/secrets/kubernetes.io/serviceaccount/token")


def read_line() -> bytes:
    """Reads no further than the end of the line, because a forked process shares the input."""
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        return stdin.readline().strip()


def follow_the_scenario_clock() -> Callable[[], None]:
    """Replaces Python's clock with the cluster's, and returns the wait for the first round.

    Before each round, the autoscaler reads a line with the nanoseconds since 1970, or an empty
    line that ends it. After each round, it writes an empty line.
    """
    rounds = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    real_ns, real_sleep = time.monotonic_ns, time.sleep
    real_submit = futures.ThreadPoolExecutor.submit
    offset = time.time_ns() - real_ns() // SLOWDOWN
    background: list[futures.Future[Any]] = []

    def now_ns() -> int:
        return offset + real_ns() // SLOWDOWN

    def wait_for_a_round() -> None:
        nonlocal offset
        if not (next_round := read_line()):
            os._exit(RELEASED)
        offset += max(0, int(next_round) - now_ns())

    def submit(executor: futures.ThreadPoolExecutor, *args: Any, **kwargs: Any) -> Any:
        background.append(real_submit(executor, *args, **kwargs))
        return background[-1]

    def sleep(seconds: float) -> None:
        nonlocal offset
        if not sys._getframe(1).f_globals["__name__"].endswith(".monitor"):
            real_sleep(seconds)
            offset += int(seconds * 1e9)
            return
        # Drains are sent from a thread, and belong to the round that is ending.
        futures.wait(background)
        background.clear()
        print(file=rounds)
        wait_for_a_round()

    shims = {
        "time": lambda: now_ns() / 1e9,
        "time_ns": now_ns,
        "monotonic": lambda: now_ns() / 1e9,
        "sleep": sleep,
    }
    vars(time).update(shims)
    futures.ThreadPoolExecutor.submit = submit  # type: ignore[assignment]
    return wait_for_a_round


def fork_for_each_cluster() -> dict[str, str]:
    """Returns a head pod in a new process, each time that the one before has been released."""
    while line := read_line():
        child = os.fork()
        if child == 0:
            return dict(json.loads(line))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != RELEASED:
            # As in a shell, a signal gives a status above 128.
            sys.exit(status if status >= 0 else 128 - status)
    sys.exit()


def run() -> None:
    wait_for_a_round = follow_the_scenario_clock()
    from ray.scripts.scripts import main

    # Ray is loaded only once, and while the first cluster may still be starting.
    pod = fork_for_each_cluster()
    TOKEN.write_text(pod["token"])
    os.environ["RAY_HEAD_POD_NAME"] = pod["head"]
    sys.argv[1:] = ["kuberay-autoscaler", "--cluster-name", pod["cluster"]]
    sys.argv += ["--cluster-namespace", pod["namespace"]]
    wait_for_a_round()
    main()


if __name__ == "__main__":
    run()
