"""Serves a model from a Ray cluster that stays on this machine's loopback, until Ctrl-C."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import signal
import tempfile
from pathlib import Path
from typing import Any


def keep_ray_local(home: Path) -> None:
    """Ray reads these when it is imported, and its processes inherit them."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On Linux too, this means loopback only.
    # Even with its statistics off, Ray asks the clouds' metadata services where it is running,
    # unless it finds a description of its cluster in the home folder.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.setdefault("PYTHONUSERBASE", str(Path.home() / ".local"))
    os.environ["HOME"] = str(home)


def keep_replicas_local() -> None:
    """Runs in each worker. A replica listens on every interface, and Ray has no setting for it."""
    replica: Any = importlib.import_module("ray.serve._private.replica")
    add_port = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, "127.0.0.1:0")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a prefix, a folder or either file")
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as home:
        keep_ray_local(Path(home))
        import predictor
        import ray
        from ray import serve

        ray.init(
            "local",
            num_cpus=arguments.replicas,
            include_dashboard=False,
            log_to_driver=False,
            runtime_env={"worker_process_setup_hook": keep_replicas_local},
        )
        try:
            serve.start(http_options={"host": "127.0.0.1", "port": arguments.port})
            model, replicas = str(arguments.model.absolute()), str(arguments.replicas)
            serve.run(predictor.build({"model": model, "replicas": replicas}))
            print(f"Serving on http://127.0.0.1:{arguments.port}/", flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                while True:
                    signal.pause()
        finally:
            ray.shutdown()


if __name__ == "__main__":
    main()
