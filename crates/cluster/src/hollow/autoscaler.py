"""Runs Ray's unmodified KubeRay autoscaler on the scenario's clock.

`autoscaler.rs` holds the other end of its pipes. Arguments are passed on to `ray`.
"""

from __future__ import annotations

import os
import sys
import time
from concurrent import futures
from typing import Any

# Within a round, time passes as slowly as it does for the Go programs between two jumps.
SLOWDOWN = 1000


def follow_the_scenario_clock() -> None:
    """Replaces Python's clock with the cluster's.

    Before each round, the autoscaler reads a line with the nanoseconds since 1970. After each
    round, it writes an empty line.
    """
    rounds = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    real_ns, real_sleep = time.monotonic_ns, time.sleep
    real_submit = futures.ThreadPoolExecutor.submit
    offset = int(sys.stdin.readline()) - real_ns() // SLOWDOWN
    background: list[futures.Future[Any]] = []

    def now_ns() -> int:
        return offset + real_ns() // SLOWDOWN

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
        next_round = int(sys.stdin.readline())
        offset += max(0, next_round - now_ns())

    shims = {
        "time": lambda: now_ns() / 1e9,
        "time_ns": now_ns,
        "monotonic": lambda: now_ns() / 1e9,
        "sleep": sleep,
    }
    vars(time).update(shims)
    futures.ThreadPoolExecutor.submit = submit  # type: ignore[assignment]


if __name__ == "__main__":
    follow_the_scenario_clock()
    from ray.scripts.scripts import main

    main()
