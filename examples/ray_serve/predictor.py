"""Any model as Ray Serve replicas. POST a .npy or .npz of its inputs, and get a .npz back.

On a cluster:  serve run predictor:build model=/shared/resnet18 replicas=8
"""

from __future__ import annotations

import asyncio
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ray import serve
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

import opreg

MOST_REQUEST_BYTES = 64 << 20
TIMEOUT_SECONDS = 30
STATUSES: dict[type, int] = {
    opreg.DeadlineExceeded: 504,
    opreg.MemoryLimitExceeded: 503,
    opreg.DeviceOutOfMemory: 503,
    opreg.DeviceFailed: 503,
}


def decode(body: bytes) -> Any:
    """An array, or a mapping from names to arrays."""
    loaded = np.load(io.BytesIO(body), allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    if sum(member.file_size for member in loaded.zip.infolist()) > MOST_REQUEST_BYTES:
        raise ValueError(f"the arrays unpack to more than {MOST_REQUEST_BYTES} bytes")
    return dict(loaded)


class Predictor:
    """One replica: a process with one copy of the weights, and a thread for each of its CPUs."""

    def __init__(self, path: str, cpus: int) -> None:
        self.model = opreg.Model(path, threads=1, memory_limit=4 << 30)
        self.threads = ThreadPoolExecutor(cpus)

    async def __call__(self, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_REQUEST_BYTES:
                return PlainTextResponse(f"the limit is {MOST_REQUEST_BYTES} bytes", 413)
        cancellation = opreg.Cancellation()
        loop = asyncio.get_running_loop()
        try:
            answer = await loop.run_in_executor(
                self.threads, self.answer, bytes(body), cancellation
            )
        except (opreg.Error, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
            return PlainTextResponse(str(error), STATUSES.get(type(error), 400))
        finally:
            cancellation.request()  # If the client has left, the run ends at its next step.
        replica = serve.get_replica_context().replica_id.unique_id
        return Response(answer, headers={"X-Replica": replica}, media_type="application/zip")

    def answer(self, body: bytes, cancellation: opreg.Cancellation) -> bytes:
        outputs = self.model.run(decode(body), timeout=TIMEOUT_SECONDS, cancellation=cancellation)
        named: dict[str, Any] = dict(zip((info.name for info in self.model.outputs), outputs))
        file = io.BytesIO()
        np.savez(file, **named)
        return file.getvalue()


def build(arguments: dict[str, str]) -> Any:
    """Takes `model`, a path that every node can read, `replicas` (2) and `cpus` for each (1)."""
    cpus = int(arguments.get("cpus", 1))
    deployment: Any = serve.deployment(
        Predictor,
        num_replicas=int(arguments.get("replicas", 2)),
        max_ongoing_requests=2 * cpus,
        ray_actor_options={"num_cpus": cpus},
    )
    return deployment.bind(arguments["model"], cpus)
