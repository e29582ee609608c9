"""examples/ray_serve, on the demo's digits. `./dev examples ray_serve` runs it."""

import http.client
import io
import signal
import socket
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from models import DEMO, held_out

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "ray_serve"


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


class RayServe(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with socket.create_server(("127.0.0.1", 0)) as free:
            cls.port = free.getsockname()[1]
        cls.server = subprocess.Popen(
            [sys.executable, EXAMPLE / "local.py", DEMO, f"--port={cls.port}"],
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        cls.addClassCleanup(cls.stop)
        assert any(line.startswith("Serving") for line in cls.server.stdout), "it did not start"

    @classmethod
    def stop(cls):
        cls.server.send_signal(signal.SIGINT)
        cls.server.communicate(timeout=300)
        assert cls.server.returncode == 0

    def post(self, body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        self.addCleanup(connection.close)
        connection.request("POST", "/", body)
        response = connection.getresponse()
        return response.status, response.read(), response.getheader("X-Replica")

    def test_two_replicas_give_mxnets_answers(self):
        images, _, answers = held_out()
        bodies = [saved(np.save, batch) for batch in np.array_split(images, 100)]
        with ThreadPoolExecutor(8) as pool:
            statuses, files, replicas = zip(*pool.map(self.post, bodies))
        self.assertEqual(set(statuses), {200})
        scores = [array for file in files for array in np.load(io.BytesIO(file)).values()]
        np.testing.assert_array_equal(np.concatenate(scores).argmax(axis=1), answers)
        self.assertEqual(len(set(replicas)), 2)

    def test_bad_requests_are_told_why(self):
        image = held_out()[0][:1]
        for reason, body in {
            b"no input 'picture'": saved(np.savez, picture=image),
            b"node '": saved(np.save, np.zeros(3)),
            b"No data": b"",
            b"unpack to more": saved(np.savez_compressed, data=np.zeros(9 << 20)),
        }.items():
            status, message, _ = self.post(body)
            self.assertEqual(status, 400)
            self.assertIn(reason, message)
        self.assertEqual(self.post(bytes((64 << 20) + 1))[0], 413)
        self.assertEqual(self.post(saved(np.savez, data=image))[0], 200)

    def test_the_cluster_listens_on_loopback_alone(self):
        server = psutil.Process(self.server.pid)
        addresses = {
            (connection.laddr.ip.removeprefix("::ffff:"), process.name())
            for process in [server, *server.children(recursive=True)]
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        self.assertEqual({address for address, _ in addresses}, {"127.0.0.1"}, addresses)
