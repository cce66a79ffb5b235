"""Reserves TPU slices with Ray's own code, and holds them until SIGTERM.

This runs as a Ray job of its own, whose ID it prints, so that its placement groups can be told
from all others. The only argument is JSON.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import threading
from typing import Any

import ray
from ray._private import state, worker


def slice_placement_group(call: dict[str, Any]) -> None:
    from ray.util import tpu

    with contextlib.suppress(TimeoutError):
        held = tpu.slice_placement_group(
            call["topology"], call["accelerator"], num_slices=call["slices"]
        )
        signal.pause()
        held.shutdown()


def jax_trainer(call: dict[str, Any]) -> None:
    from ray import train
    from ray.train.v2.jax import JaxConfig, JaxTrainer

    scaling = train.ScalingConfig(
        use_tpu=True,
        topology=call["topology"],
        accelerator_type=call["accelerator"],
        num_workers=call["workers"],
    )
    # This config leaves out only the set-up of JAX on each worker.
    trainer = JaxTrainer(
        lambda: threading.Event().wait(), jax_config=JaxConfig(), scaling_config=scaling
    )
    signal.signal(signal.SIGTERM, lambda *_: kill_controller())
    with contextlib.suppress(train.WorkerGroupError, ray.exceptions.RayActorError):
        trainer.fit()
    # Otherwise Ray keeps the trainer's `request_resources` for three more minutes.
    coordinator = ray.get_actor("AutoscalingCoordinator", namespace="AutoscalingCoordinator")
    ray.get(coordinator.cancel_request.remote(f"train-{trainer.train_run_context.run_id}"))


def kill_controller() -> None:
    """A trainer's own way to abort is never served while it waits for a slice."""
    job = ray.get_runtime_context().get_job_id()
    for id, actor in state.actors().items():
        if actor["JobID"] == job and actor["ActorClassName"] == "TrainController":
            worker.global_worker.core_worker.kill_actor(ray.ActorID(bytes.fromhex(id)), True)


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        ray.init(address="auto", log_to_driver=False)
        print(ray.get_runtime_context().get_job_id(), file=output)
    arguments = json.loads(sys.argv[1])
    (jax_trainer if arguments["trains"] else slice_placement_group)(arguments)
