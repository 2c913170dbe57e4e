#!/usr/bin/env python3
"""Run a first program in each failing lab scenario, and explain what it really prints.

    python benchmarks/lab/lab.py build
    python benchmarks/lab_logs.py [FOLDER]

Each output is explained twice: alone, as if pasted, and by `cudafit run`, which also reads the
machine. FOLDER gets a copy of each.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from lab import lab

TENSORFLOW = """
import tensorflow as tf
assert tf.config.experimental.list_physical_devices("GPU"), "no GPU"
with tf.device("/gpu:0"):
    x = tf.matmul(tf.ones((2, 2)), tf.ones((2, 2)))
    tf.__version__ < "2" and tf.Session().run(x)
"""
# The stand-in driver stops CUDA before torch compares the GPU with its own list, so that check
# is called here with the scenario's GPU.
TORCH = """
import importlib.util, os, types, torch
for name in ("torchvision", "fastop"):
    importlib.util.find_spec(name) and __import__(name)
try:
    torch.zeros(1).cuda()
except Exception as error:
    if "801" not in str(error):
        raise
    major, minor = map(int, os.environ["FAKE_CC"].split("."))
    gpu = types.SimpleNamespace(name=os.environ["FAKE_GPU"], major=major, minor=minor)
    torch.cuda.get_device_properties = lambda *_: gpu
    torch.cuda.device_count = torch.cuda.is_available = lambda: 1
    torch.cuda._check_cubins()
    raise SystemExit(1)
"""
# A model of one Relu node.
ONNX = r"""
import onnxruntime
model = (b'\x08\x07:3\n\x0c\n\x01x\x12\x01y"\x04Relu\x12\x01gZ\x0f\n\x01x\x12\n\n\x08\x08\x01'
         b'\x12\x04\n\x02\x08\x01b\x0f\n\x01y\x12\n\n\x08\x08\x01\x12\x04\n\x02\x08\x01B\x02\x10\r')
session = onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
raise SystemExit("CUDAExecutionProvider" not in session.get_providers())
"""


def first_error(document):
    errors = (f["code"] for f in json.loads(document)["findings"] if f["severity"] == "error")
    return next(errors, "nothing")


def main(folder=None):
    scenarios = lab.scenarios()
    cudafit, wrong = os.getenv("CUDAFIT") or "cudafit", 0
    for name, scenario in scenarios.items():
        if not scenario["causes"]:
            continue
        program = {"tf": TENSORFLOW, "or": ONNX}.get(scenario["env"][:2], TORCH)
        python = lab.ENVS / scenario["env"] / "bin/python"
        command = [cudafit, "run", "--json", "--", python, "-c", program]
        done = subprocess.run(command, env=lab.environment(scenario), capture_output=True)
        log, mark, document = done.stderr.rpartition(b'{\n  "schema"')
        if folder:
            Path(folder, f"{name}.txt").write_bytes(log)
        answers = [first_error(mark + document), "(it prints nothing)"]
        if log.strip():
            pasted = subprocess.run([cudafit, "explain", "--json"], input=log, capture_output=True)
            answers[1] = first_error(pasted.stdout)
        right = all(answer in scenario["causes"] for answer in answers[: 1 + bool(log.strip())])
        wrong += not right
        print(f"{name:24}run: {answers[0]:24}pasted: {answers[1]:24}{'' if right else 'WRONG'}")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
