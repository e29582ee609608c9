"""examples/server, through plain HTTP. triton_test.py has the real client."""

import contextlib
import gzip
import json
import struct
import subprocess
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
from harness import JSON_SIZE, SERVER, Server, write_params, write_scale, write_symbol

SCALE = "/v2/models/scale/infer"
LOAD_SCALE = "/v2/repository/models/scale/load"
MIB = 1 << 20
# A format for struct, and values at the ends of the range.
DATATYPES = {
    "FP32": ("f", [0.5, -(2.0**127)]),
    "FP64": ("d", [0.1, 1e300]),
    "UINT8": ("B", [0, 255]),
    "INT8": ("b", [-128, 127]),
    "INT32": ("i", [-(2**31), 2**31 - 1]),
    "INT64": ("q", [-(2**63), 2**63 - 1]),
    "BOOL": ("?", [True, False]),
    "FP16": ("e", [0.5, 65504]),
}


def tensor(data=(1, 2), **changes):
    return {"name": "x", "datatype": "FP32", "shape": [len(data)], "data": data, **changes}


def binary_tensor(size, **changes):
    return tensor(**{"parameters": {"binary_data_size": size}, **changes}) | {"data": None}


def ask(connection, path, body=None, headers=(), binary=None, method=None):
    """Returns the status, the JSON, and the bytes after it."""
    headers = dict(headers)
    if isinstance(body, dict):
        body = json.dumps(body).encode()
    if binary is not None:
        headers[JSON_SIZE] = len(body)
        body += binary
    connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
    response = connection.getresponse()
    text = response.read()
    size = int(response.getheader(JSON_SIZE, len(text)))
    return response.status, json.loads(text[:size]), text[size:]


class Case(unittest.TestCase):
    def use(self, server):
        self.server = server
        self.connection = self.enterContext(contextlib.closing(server.connect()))

    def ok(self, *request, **options):
        status, answer, _ = ask(self.connection, *request, **options)
        self.assertEqual(status, 200, answer)
        return answer

    def refused(self, expected, message, *request, **options):
        status, answer, _ = ask(self.connection, *request, **options)
        self.assertIn(message, answer["error"])
        self.assertEqual(status, expected, answer)

    def assert_scales_by(self, factor, version="1"):
        answer = self.ok(SCALE, {"inputs": [tensor()]})
        self.assertEqual(answer["outputs"][0]["data"], [factor, 2 * factor])
        self.assertEqual(answer["model_version"], version)


class Protocol(Case):
    @classmethod
    def setUpClass(cls):
        def fill(folder):
            write_scale(folder, 3)
            harness.write_digits(folder)
            for datatype in DATATYPES:
                harness.write_echo(folder, datatype)
            tile = ("tile", "tile", [0], {"reps": "(100000,)"})
            write_symbol(folder / "greedy-symbol.json", "x", tile, ("y", "sort", [1], {}))
            write_params(folder / "greedy-0000.params")
            write_scale(folder.parent, 5)  # Outside the served folder.

        options = ["--max-request-mib", "1", "--memory-mib", "16"]
        cls.shared = cls.enterClassContext(Server(fill, *options))

    def setUp(self):
        self.use(self.shared)

    def tearDown(self):
        self.assert_scales_by(3)

    def test_health_and_metadata(self):
        self.assertEqual(self.ok("/v2/health/live"), {"live": True})
        self.assertEqual(self.ok("/v2/health/ready"), {"ready": True})
        self.assertIn("binary_tensor_data", self.ok("/v2")["extensions"])
        self.ok("/v2/models/digits/versions/1/ready")
        metadata = self.ok("/v2/models/digits")
        expected = {"name": "data", "datatype": "FP32", "shape": [-1, 1, 8, 8]}
        self.assertEqual(metadata["inputs"], [expected])
        self.assertEqual([output["datatype"] for output in metadata["outputs"]], ["FP32"])

    def test_gives_mxnets_answers(self):
        images, _, answers = harness.read_held_out()
        request = {"inputs": [tensor(images, name="data", shape=[360, 1, 8, 8])]}
        (output,) = self.ok("/v2/models/digits/infer", request)["outputs"]
        self.assertEqual(output["shape"], [360, 10])
        rows = [output["data"][i : i + 10] for i in range(0, 3600, 10)]
        self.assertEqual([row.index(max(row)) for row in rows], list(answers))

    def test_nested_data_and_an_id(self):
        request = {"id": 'a "b" [{\\', "inputs": [tensor([[1, 2], [3, 4.5]], shape=[2, 2])]}
        output = {"name": "y_output", "datatype": "FP32", "shape": [2, 2], "data": [3, 6, 9, 13.5]}
        self.assertEqual(
            self.ok(SCALE, request),
            {"id": request["id"], "model_name": "scale", "model_version": "1", "outputs": [output]},
        )

    def test_a_body_as_editors_and_curl_send_it(self):
        text = json.dumps({"inputs": [tensor([1] * 5000)]}, indent=1).replace("\n", "\r\n")
        form = {"Content-Type": "application/x-www-form-urlencoded", "Accept-Encoding": "br, gzip"}
        answer = self.ok(SCALE, text.encode("utf-8-sig"), form)
        self.assertEqual(answer["outputs"][0]["data"], [3] * 5000)

    def test_every_datatype_in_json_and_in_binary(self):
        for datatype, (code, values) in DATATYPES.items():
            with self.subTest(datatype):
                path = f"/v2/models/echo_{datatype}/infer"
                data, flipped = (struct.pack(f"<2{code}", *row) for row in (values, values[::-1]))
                request = {
                    "inputs": [binary_tensor(len(data), datatype=datatype)],
                    "parameters": {"binary_data_output": True},
                }
                self.assertEqual(
                    ask(self.connection, path, request, binary=data)[2], data + flipped
                )
                request = {"inputs": [tensor(values, datatype=datatype)]}
                if datatype == "FP16":
                    self.refused(400, "only as binary data", path, request)
                else:
                    outputs = self.ok(path, request)["outputs"]
                    self.assertEqual([each["data"] for each in outputs], [values, values[::-1]])

    def test_outputs_come_as_they_are_asked_for(self):
        outputs = [{"name": "flipped_output", "parameters": {"binary_data": True}}]
        request = {"inputs": [tensor()], "outputs": [*outputs, {"name": "same_output"}]}
        _, answer, binary = ask(self.connection, "/v2/models/echo_FP32/infer", request)
        self.assertEqual(answer["outputs"][0]["parameters"], {"binary_data_size": 8})
        self.assertEqual(binary, struct.pack("<2f", 2, 1))
        self.assertEqual(answer["outputs"][1]["data"], [1, 2])

    def test_bad_tensors(self):
        for message, inputs in {
            "takes 3 elements, but has 2": [tensor(shape=[3])],
            "takes 10000000000 elements": [tensor(shape=[100000, 100000])],
            "negative extent": [tensor(shape=[-1])],
            "expected INT64 in 'shape', found 2.5": [tensor(shape=[2.5])],
            "12": [tensor([1], shape=[1] * 13)],
            "expected FP32 in 'x', found \"two\"": [tensor([1, "two"])],
            "expected FP32 in 'x', found 1e+39": [tensor([1e39])],
            "expected UINT8 in 'x', found 256": [tensor([256], datatype="UINT8")],
            "expected INT32 in 'x', found 0.5": [tensor([0.5], datatype="INT32")],
            "'BYTES' is not supported": [tensor(datatype="BYTES")],
            "int32": [tensor(datatype="INT32")],
            "'z'": [tensor(name="z")],
            "'x'": [],
            "has 2 inputs, but the model has 1": [tensor(), tensor()],
            "'data' is missing": [tensor() | {"data": None}],
            "'name' to be of type string": [tensor(name=7)],
            "expected an object": [[]],
            "'shared_memory_region'": [tensor(parameters={"shared_memory_region": "r"})],
        }.items():
            with self.subTest(message):
                self.refused(400, message, SCALE, {"inputs": inputs})
        wrong_size = {"inputs": [tensor([0] * 4, name="data", shape=[1, 1, 2, 2])]}
        self.refused(400, "(1,1,2,2)", "/v2/models/digits/infer", wrong_size)

    def test_bad_outputs(self):
        for message, outputs in {
            "no output 'z'": [{"name": "z"}],
            "listed twice": [{"name": "y_output"}] * 2,
            "'classification'": [{"name": "y_output", "parameters": {"classification": 3}}],
        }.items():
            self.refused(400, message, SCALE, {"inputs": [tensor()], "outputs": outputs})

    def test_bad_binary_data(self):
        request = {"inputs": [binary_tensor(8)]}
        self.refused(400, "but only 7 follow", SCALE, request, binary=bytes(7))
        self.refused(400, "1 bytes after the JSON", SCALE, request, binary=bytes(9))
        self.refused(400, "takes 8 bytes", SCALE, {"inputs": [binary_tensor(4)]}, binary=bytes(4))
        self.refused(400, "said to have 999", SCALE, request, {JSON_SIZE: "999"})
        self.refused(400, "expected a number", SCALE, request, {JSON_SIZE: "-1"})
        truths = {"inputs": [binary_tensor(2, datatype="BOOL")]}
        self.refused(400, "0 and 1", "/v2/models/echo_BOOL/infer", truths, binary=b"\1\2")

    def test_bad_bodies(self):
        for body in (b"", b"{", b'{"inputs": [1e999]}', b'"\xff"'):
            self.refused(400, "malformed", SCALE, body)
        self.refused(400, "'inputs' is missing", SCALE, {})
        self.refused(400, "nested more than 32", SCALE, b"[" * 100000)
        self.refused(400, "Content-Encoding", SCALE, b"plain", {"Content-Encoding": "gzip"})
        self.refused(400, "multipart", SCALE, b"", {"Content-Type": "multipart/form-data"})

    def test_unknown_places(self):
        self.refused(404, "no model 'other'", "/v2/models/other/infer", {"inputs": []})
        self.refused(404, "no model '\ufffd'", "/v2/models/%FF")
        self.refused(404, "at version 1, not 2", "/v2/models/scale/versions/2")
        self.refused(404, "there is no GET", SCALE)
        self.refused(404, "there is no POST", "/" + "%0A" * 2000, b"body")
        self.refused(404, "no model", "/v2/models/" + "a" * 8000)
        self.refused(405, "found DELETE", "/v2/models/scale", method="DELETE")

    def test_the_size_limit_holds_however_the_body_comes(self):
        exact = json.dumps({"inputs": [tensor()]}).encode().ljust(MIB)
        zipped = {"Content-Encoding": "gzip"}
        for form, headers in (
            (bytes, {}),
            (lambda body: iter([body]), {}),
            (gzip.compress, zipped),
        ):
            self.ok(SCALE, form(exact), headers)
            self.refused(413, f"limit of {MIB} bytes", SCALE, form(exact + b" "), headers)
        self.refused(413, "limit", "/elsewhere", iter([exact, b" "]))

    def test_a_huge_request_is_refused_before_it_is_sent(self):
        self.refused(413, "limit", SCALE, b"", {"Content-Length": str(10**12)})

    def test_the_memory_limit_and_a_timeout(self):
        self.ok("/v2/models/greedy/infer", {"inputs": [tensor([1])]})
        self.refused(503, "limit", "/v2/models/greedy/infer", {"inputs": [tensor([1] * 100)]})
        hasty = {"inputs": [tensor([1] * 50000)], "parameters": {"timeout": 1}}
        self.refused(504, "deadline", SCALE, hasty)
        self.ok(SCALE, {"inputs": [tensor()], "parameters": {"timeout": 2**63 - 1}})

    def test_only_the_folder_is_loaded_from(self):
        outside = str(self.server.folder.parent / "scale").replace("/", "%2F")
        for name in ("..", "%2E%2E", "..%2Fscale", outside, "scale%00", "scale-0000.params", "."):
            self.refused(404, "no", f"/v2/repository/models/{name}/load", {})
        self.refused(400, "no parameters", LOAD_SCALE, {"parameters": {"file:1/model": "AAAA"}})


class Swapping(Case):
    def setUp(self):
        self.use(self.enterContext(Server(lambda folder: write_scale(folder, 1))))

    def test_a_swap_under_load_drops_no_request(self):
        clients, last_version = 4, 20
        seen = [0] * clients
        progress = threading.Condition()

        def send(client):
            with contextlib.closing(self.server.connect()) as connection:
                while seen[client] < last_version:
                    request = {"inputs": [tensor([client + 1] * (1 + seen[client] % 3))]}
                    status, answer, _ = ask(connection, SCALE, request)
                    self.assertEqual(status, 200, answer)
                    version = int(answer["model_version"])  # Which is also its factor.
                    self.assertEqual(set(answer["outputs"][0]["data"]), {(client + 1) * version})
                    self.assertGreaterEqual(version, seen[client])
                    with progress:
                        seen[client] = version
                        progress.notify()

        with ThreadPoolExecutor(clients) as pool:
            senders = [pool.submit(send, client) for client in range(clients)]
            try:
                for version in range(2, last_version + 1):
                    with progress:
                        while min(seen) < version - 1 and not any(each.done() for each in senders):
                            progress.wait(1)
                    write_scale(self.server.folder, version, epoch=version)
                    self.connection.close()  # It may have been idle for too long.
                    self.ok(LOAD_SCALE, b"")
                    self.assert_scales_by(version, str(version))
            except BaseException:
                self.server.process.kill()  # Ends the senders.
                raise
            for sender in senders:
                sender.result()

    def test_a_failed_swap_changes_nothing(self):
        newest = self.server.folder / "scale-0001.params"
        newest.write_bytes(b"half a file")
        self.refused(400, "cannot load 'scale'", LOAD_SCALE, {})
        write_params(newest, other=[2])
        self.refused(400, "'scale'", LOAD_SCALE, {})
        write_params(newest, w=[2, 2])
        harness.write_inputs(self.server.folder, "scale", tensor([0] * 3))
        self.refused(400, "cannot load 'scale'", LOAD_SCALE, {})
        (self.server.folder / "scale.inputs.json").write_text("{")
        self.refused(400, "scale.inputs.json': the JSON is malformed", LOAD_SCALE, {})
        self.assert_scales_by(1)

    def test_models_come_and_go(self):
        harness.write_digits(self.server.folder)
        self.assertEqual(
            self.ok("/v2/repository/index", b""),
            [
                {"name": "digits", "state": "UNAVAILABLE"},
                {"name": "scale", "state": "READY", "version": "1"},
            ],
        )
        self.ok("/v2/repository/models/digits/load", {})
        self.ok("/v2/models/digits/ready")
        self.ok("/v2/repository/models/scale/unload", {})
        self.refused(404, "no model 'scale'", "/v2/models/scale/ready")
        self.connection.putrequest("POST", LOAD_SCALE)  # With no length, as curl -X POST sends it.
        self.connection.endheaders()
        self.assertEqual(self.connection.getresponse().read(), b"{}")
        self.assert_scales_by(1, version="2")

    def test_a_request_in_progress_is_finished_after_sigterm(self):
        body = json.dumps({"inputs": [tensor()]}).encode()
        self.connection.putrequest("POST", SCALE)
        self.connection.putheader("Content-Length", len(body))
        self.connection.putheader("Expect", "100-continue")
        self.connection.endheaders()
        self.assertEqual(self.connection.sock.recv(1024).split()[:2], [b"HTTP/1.1", b"100"])
        self.server.process.terminate()
        self.connection.send(body)
        self.assertEqual(json.load(self.connection.getresponse())["outputs"][0]["data"], [1, 2])


class Starting(unittest.TestCase):
    def fails(self, status, message, *arguments):
        result = subprocess.run([SERVER, *arguments], capture_output=True, text=True, timeout=300)
        self.assertIn(message, result.stderr)
        self.assertEqual(result.returncode, status)

    def test_bad_arguments_and_bad_models(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.fails(2, "expected a folder")
        self.fails(2, "from 0 to 65535, found 'http'", folder, "--port", "http")
        self.fails(2, "no option --colour", folder, "--colour")
        self.fails(1, "is not a folder", folder / "absent", "--port", "0")
        (folder / "broken-symbol.json").write_text("{}")
        self.fails(1, "cannot load 'broken'", folder, "--port", "0")

    def test_listens_on_loopback_alone_and_does_not_share_its_port(self):
        with Server(lambda folder: None) as first:
            listeners = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
            ours = [
                row[1]
                for row in listeners
                if row[1].endswith(f":{first.port:04X}") and row[3] == "0A"
            ]
            self.assertEqual(ours, [f"0100007F:{first.port:04X}"])
            self.fails(1, "cannot listen", first.folder, "--port", str(first.port))
