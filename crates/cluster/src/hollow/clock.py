"""Runs Ray's unmodified KubeRay autoscaler on the scenario's clock.

`autoscaler.rs` holds the other end of its pipes. Arguments are passed on to `ray`.
"""

from __future__ import annotations

import os
import sys
import time
from concurrent import futures
from typing import Any


def follow_the_scenario_clock() -> None:
    """Replaces Python's clock with the scenario's.

    Between rounds, the autoscaler writes a line and sleeps until it reads one: the seconds that
    have passed in the scenario since it started. `time.time` and `time.monotonic` follow.
    """
    rounds = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    real_time, real_monotonic, real_sleep = time.time, time.monotonic, time.sleep
    real_submit = futures.ThreadPoolExecutor.submit
    began, offset = real_monotonic(), 0.0
    background: list[futures.Future[Any]] = []

    def submit(executor: futures.ThreadPoolExecutor, *args: Any, **kwargs: Any) -> Any:
        background.append(real_submit(executor, *args, **kwargs))
        return background[-1]

    def sleep(seconds: float) -> None:
        nonlocal offset
        if not sys._getframe(1).f_globals["__name__"].endswith(".monitor"):
            return real_sleep(seconds)
        # Drains are sent from a thread, and belong to the round that is ending.
        futures.wait(background)
        background.clear()
        fell_asleep = time.monotonic()
        print(file=rounds)
        now = max(began + float(sys.stdin.readline()), fell_asleep)
        offset = now - real_monotonic()

    shims = {
        "time": lambda: real_time() + offset,
        "time_ns": lambda: int((real_time() + offset) * 1e9),
        "monotonic": lambda: real_monotonic() + offset,
        "sleep": sleep,
    }
    vars(time).update(shims)
    futures.ThreadPoolExecutor.submit = submit  # type: ignore[assignment]


if __name__ == "__main__":
    follow_the_scenario_clock()
    from ray.scripts.scripts import main

    main()
