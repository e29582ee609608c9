"""Compares opreg with MXNet, ONNX Runtime and OpenVINO. Run it with `./dev bench`."""
