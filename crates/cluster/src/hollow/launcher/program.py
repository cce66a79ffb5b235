"""Runs Ray's unmodified `ray up`, `ray down` or autoscaler against chipless's fakes.

HTTP calls, ssh, rsync and every wait become lines of JSON on the standard streams. `program.rs`
holds their other end.
"""

from __future__ import annotations

import json
import os
import random
import runpy
import subprocess
import sys
import time
import traceback
import uuid
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import turns
from turns import SCHEDULER, Sleeper

REQUESTS = os.fdopen(os.dup(1), "w", buffering=1)
MONITORS = {"v1": "ray.autoscaler._private.monitor", "v2": "ray.autoscaler.v2.monitor"}

between_rounds: list[Sleeper] = []


def ask(**request: Any) -> Any:
    print(json.dumps(request), file=REQUESTS)
    return json.loads(sys.stdin.readline())


def idle(until: int | None) -> None:
    wake_up = ask(idle={"until": until})
    SCHEDULER.now = wake_up["now"]
    for name, text in wake_up["files"].items():
        file = Path.home() / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    if wake_up["isRoundDue"] and between_rounds:
        SCHEDULER.wake(between_rounds.pop())


def sleep(seconds: float) -> None:
    if not sys._getframe(1).f_code.co_filename.endswith("monitor.py"):
        return SCHEDULER.sleep(seconds)
    # chipless says when the next round is due, so that it can skip those that change nothing.
    ask(roundEnded={"interval": seconds, "isBusy": SCHEDULER.has_alarms()})
    between_rounds.append(Sleeper())
    SCHEDULER.wait(between_rounds[-1])


def http_request(_: Any, uri: str, method: str = "GET", body: Any = None, **__: Any) -> Any:
    from googleapiclient.discovery_cache import get_static_doc
    from httplib2 import Response

    url = urlsplit(uri)
    if url.path == "/$discovery/rest":
        return Response({"status": 200}), get_static_doc("tpu", "v2alpha1").encode()
    call = {"method": method, "host": url.hostname, "path": unquote(url.path)}
    reply = ask(
        api=call | {"query": dict(parse_qsl(url.query)), "body": json.loads(body or "null")}
    )
    SCHEDULER.sleep(reply["seconds"])
    return Response({"status": reply["status"]}), json.dumps(reply["body"]).encode()


def run_remotely(command: list[str], **_: Any) -> bytes:
    """Takes the place of `ssh USER@HOST SCRIPT` and `rsync SOURCE USER@HOST:TARGET`."""
    if command[0] == "rsync":
        host, _colon, target = command[-1].partition(":")
        file = {"target": target, "text": Path(command[-2]).read_text()}
        reply = ask(rsync=file | {"address": host.rpartition("@")[2]})
    elif command[0] == "ssh":
        at = next(index for index, word in enumerate(command) if "@" in word and "/" not in word)
        script = " ".join(command[at + 1 :])
        reply = ask(ssh={"address": command[at].rpartition("@")[2], "script": script})
    else:
        raise FileNotFoundError(command[0])
    SCHEDULER.sleep(reply["seconds"])
    if reply["status"] != 0:
        raise subprocess.CalledProcessError(reply["status"], command)
    return str(reply["output"]).encode()


def run(role: str, seed: str) -> None:
    turns.install()
    SCHEDULER.idle = idle
    time.sleep = sleep  # type: ignore[assignment]
    # Ray names its VMs and breaks some ties at random.
    random.seed(seed)
    uuid.uuid4 = lambda: uuid.UUID(int=random.getrandbits(128), version=4)

    # Loading takes seconds, so the autoscaler does it while `ray up` is still at work.
    for module in MONITORS.values() if role == "autoscaler" else ["ray.scripts.scripts"]:
        import_module(module)
    import_module("ray.autoscaler._private.gcp.node_provider")
    import_module("httplib2").Http.request = http_request
    vars(subprocess).update(check_call=run_remotely, check_output=run_remotely)

    os.chdir(Path.home())
    sys.argv[:] = ask(loaded={})
    idle(0)
    if role == "autoscaler":
        runpy.run_path(str(sys.modules[MONITORS[sys.argv[0]]].__file__), run_name="__main__")
    else:
        sys.modules["ray.scripts.scripts"].main()


if __name__ == "__main__":
    os.dup2(2, 1)
    error = None
    try:
        run(*sys.argv[1:])
    except SystemExit as exit:
        error = f"it exited with status {exit.code}" if exit.code else None
    except Exception as exception:  # noqa: BLE001
        traceback.print_exc()
        error = f"{type(exception).__name__}: {exception}"
    ask(ended={"error": error})
