"""Runs Ray's unmodified KubeRay autoscaler as a head pod would, on the scenario's clock.

It starts in namespaces of its own, with no network but loopback. `autoscaler.rs` holds the other
end of its sockets and pipes. Arguments are passed on to `ray`.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from concurrent import futures
from typing import Any

CREDENTIALS = "/run/secrets/kubernetes.io/serviceaccount"
RELAYS = {443: "api.sock", 6379: "gcs.sock"}
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def become_a_pod() -> None:
    socket.sethostname("localhost")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    os.makedirs(CREDENTIALS)
    for name in ("token", "ca.crt"):
        shutil.copy(name, CREDENTIALS)

    # In a process of their own, so that a call which holds the GIL cannot stall its own reply.
    listeners = {path: socket.create_server(("127.0.0.1", port)) for port, path in RELAYS.items()}
    if os.fork() == 0:
        asyncio.run(relay_all(listeners))


async def relay_all(listeners: dict[str, socket.socket]) -> None:
    await asyncio.gather(*(relay(listener, path) for path, listener in listeners.items()))


async def relay(listener: socket.socket, path: str) -> None:
    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        far_reader, far_writer = await asyncio.open_unix_connection(path)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    await (await asyncio.start_server(connect, sock=listener)).serve_forever()


def follow_the_scenario_clock() -> None:
    """The clock shim.

    Between rounds, the autoscaler writes a line and sleeps until it reads one: the seconds that
    have passed in the scenario since it started. `time.time` and its kin follow those.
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
    become_a_pod()
    follow_the_scenario_clock()
    from ray.scripts.scripts import main

    main()
