"""Runs its arguments as a pod's container would be run, in the namespaces that it was started in.

Their only network is loopback. `sandbox.rs` serves the sockets in the working folder.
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
from collections.abc import Awaitable, Callable
from functools import partial

CREDENTIALS = "/run/secrets/kubernetes.io/serviceaccount"
OUTBOUND = {443: "api.sock", 6379: "gcs.sock"}
INBOUND = {"webhook.sock": 9443}
SIOCSIFFLAGS = 0x8914
IFF_UP = 1

Connect = Callable[[], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]]


def set_up_sandbox() -> None:
    socket.sethostname("localhost")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    os.makedirs(CREDENTIALS)
    for name in ("token", "ca.crt"):
        shutil.copy(name, CREDENTIALS)
    if os.path.exists("etc"):
        subprocess.run(["mount", "--bind", "etc", "/etc"], check=True)

    relays: list[tuple[socket.socket, Connect]] = []
    for port, path in OUTBOUND.items():
        listener = socket.create_server(("127.0.0.1", port))
        relays.append((listener, partial(asyncio.open_unix_connection, path)))
    for path, port in INBOUND.items():
        listener = socket.create_server(path, family=socket.AF_UNIX)
        relays.append((listener, partial(asyncio.open_connection, "127.0.0.1", port)))
    if os.fork() == 0:
        asyncio.run(relay_all(relays))


async def relay_all(relays: list[tuple[socket.socket, Connect]]) -> None:
    await asyncio.gather(*(relay(listener, connect) for listener, connect in relays))


async def relay(listener: socket.socket, connect: Connect) -> None:
    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if listener.family == socket.AF_INET:
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            far_reader, far_writer = await connect()
            await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    await (await asyncio.start_server(accept, sock=listener)).serve_forever()


if __name__ == "__main__":
    set_up_sandbox()
    os.execv(sys.argv[1], sys.argv[1:])
