"""Puts Python's threads on a virtual clock, and runs them one at a time.

A thread keeps its turn until it sleeps or waits for a lock. So chipless knows when all are idle,
and a run repeats exactly.
"""

from __future__ import annotations

import _thread
import heapq
import itertools
import queue
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from typing import Any

SECOND = 1_000_000_000


class Sleeper:
    """One wait of one thread. It ends once, by a time-out or a wake-up."""

    def __init__(self) -> None:
        self.is_asleep = True
        self.turn = _thread.allocate_lock()
        self.turn.acquire()


class Scheduler:
    def __init__(self) -> None:
        self.now = 0
        # It is called with the time of the next alarm when every thread waits, and moves `now`.
        self.idle: Callable[[int | None], None]
        self.ready: deque[Sleeper] = deque()
        self.alarms: list[tuple[int, int, Sleeper]] = []
        self.counter = itertools.count()

    def wake(self, sleeper: Sleeper) -> None:
        if sleeper.is_asleep:
            sleeper.is_asleep = False
            self.ready.append(sleeper)

    def wait(self, sleeper: Sleeper, seconds: float | None = None) -> None:
        if seconds is not None:
            alarm = self.now + max(0, round(seconds * SECOND))
            heapq.heappush(self.alarms, (alarm, next(self.counter), sleeper))
        self.pass_turn()
        sleeper.turn.acquire()

    def sleep(self, seconds: float) -> None:
        self.wait(Sleeper(), seconds)

    def has_alarms(self) -> bool:
        return any(sleeper.is_asleep for _, _, sleeper in self.alarms)

    def pass_turn(self) -> None:
        while not self.ready:
            if self.alarms and (self.alarms[0][0] <= self.now or not self.alarms[0][2].is_asleep):
                self.wake(heapq.heappop(self.alarms)[2])
            else:
                self.idle(self.alarms[0][0] if self.alarms else None)
        self.ready.popleft().turn.release()

    def read_clock(self) -> int:
        # Ray orders some events by their times, so no two readings may be equal.
        return self.now + next(self.counter) * 1000


SCHEDULER = Scheduler()


class Lock:
    def __init__(self) -> None:
        self.taken_at: int | None = None
        self.waiters: list[Sleeper] = []

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        deadline = SCHEDULER.now + round(timeout * SECOND) if timeout >= 0 else None
        while self.locked():
            if not blocking or (deadline is not None and SCHEDULER.now >= deadline):
                return False
            self.waiters.append(Sleeper())
            left = None if deadline is None else (deadline - SCHEDULER.now) / SECOND
            SCHEDULER.wait(self.waiters[-1], left)
        self.taken_at = SCHEDULER.now
        return True

    def release(self) -> None:
        was_held_long = self.taken_at is not None and SCHEDULER.now >= self.taken_at + SECOND
        waiters, self.waiters, self.taken_at = self.waiters, [], None
        for waiter in waiters:
            SCHEDULER.wake(waiter)
        # Otherwise a thread that sleeps with the lock, again and again, would starve the others.
        if waiters and was_held_long:
            SCHEDULER.sleep(0)

    def locked(self) -> bool:
        return self.taken_at is not None

    def _at_fork_reinit(self) -> None:
        self.taken_at = None

    __enter__ = acquire

    def __exit__(self, *_: object) -> None:
        self.release()


def start(thread: Any) -> None:
    thread.running = Lock()
    thread.running.acquire()
    first_turn = Sleeper()
    SCHEDULER.wake(first_turn)

    def run() -> None:
        first_turn.turn.acquire()
        try:
            thread.run()
        except BaseException:  # noqa: BLE001
            traceback.print_exc()
        thread.running.release()
        SCHEDULER.pass_turn()

    _thread.start_new_thread(run, ())


def join(thread: Any, timeout: float | None = None) -> None:
    if thread.running.acquire(timeout=-1 if timeout is None else timeout):
        thread.running.release()


def install() -> None:
    """Replaces the clock, the locks and the threads. Call this before Ray is imported."""

    def seconds() -> float:
        return SCHEDULER.read_clock() / SECOND

    vars(time).update(time=seconds, monotonic=seconds, sleep=SCHEDULER.sleep)
    vars(time).update(time_ns=SCHEDULER.read_clock, monotonic_ns=SCHEDULER.read_clock)
    # All else in `threading` and `queue` is built on these locks.
    vars(threading).update(Lock=Lock, _allocate_lock=Lock, _time=seconds, _CRLock=None)
    vars(queue).update(SimpleQueue=vars(queue)["_PySimpleQueue"], time=seconds)
    thread: Any = threading.Thread
    thread.start, thread.join = start, join
    thread.is_alive = lambda self: hasattr(self, "running") and self.running.locked()
