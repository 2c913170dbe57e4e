#!/usr/bin/env python3
"""Run `cudafit verify` in the lab's real environments.

    python benchmarks/verify_lab.py cpu [NAME...]       the probes pass on the CPU
    python benchmarks/verify_lab.py faults [NAME...]    planted faults are named for what they are
    python benchmarks/verify_lab.py driver [NAME...]    the stand-in driver is found broken, and the
                                                        libraries are those that check predicted

A NAME is any scenario of the lab; those that are not built are passed over.
JAX is built with: lab/lab.py build jax04-gtx1080
"""

import json
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from lab import lab

CUDAFIT = str(Path(sysconfig.get_path("scripts"), "cudafit"))
SCENARIOS = lab.scenarios(extra=True)
# For each: what to import, and the function through which its product goes.
PRODUCTS = {
    "tf115-rtx2060": ("tensorflow", "tensorflow.compat.v1.matmul"),
    "tf24-cuda110": ("tensorflow", "tensorflow.compat.v1.matmul"),
    "torch17-v100": ("torch", "torch.mm"),
    "torch214-h100": ("torch", "torch.mm"),
    "jax04-gtx1080": ("jax.numpy", "jax.numpy.matmul"),
    "ort122-cudnn8": ("onnxruntime", "onnxruntime.InferenceSession.run"),
}
# For each: what the product is replaced by, the probe's result, and the first finding.
FAULTS = {
    "NaN": ("product * float('nan')", "nan", "wrong-result"),
    "wrong": ("product * 1.01", "wrong", "wrong-result"),
    "SIGILL": ("os.kill(os.getpid(), signal.SIGILL)", "crashed", "cpu-unsupported"),
    "hang": ("time.sleep(3600)", "hung", "run-failed"),
}
PLANT = """
import os, signal, sys, time
if sys.prefix == {prefix!r}:
    import {module}
    real = {function}
    def spoil(product):
        return {fault} if len(product.shape) == 2 else product
    def planted(*arguments):
        result = real(*arguments)
        return [spoil(result[0])] if isinstance(result, list) else spoil(result)
    {function} = planted
"""


def verify(name, *options, **variables):
    environment = lab.environment(SCENARIOS[name]) | variables
    command = [CUDAFIT, "verify", "--json", *options]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE).stdout)


def probes(document):
    return {
        probe["name"]: probe for probe_run in document["trials"] for probe in probe_run["probes"]
    }


def on_the_cpu(name):
    document = verify(name, "--device", "cpu")
    ran = probes(document).values()
    worst = max((probe["deviation"] or 0 for probe in ran), default=0)
    yield document["passed"], f"{len(ran)} probes, largest deviation {worst:.0e}"


def with_faults(name):
    module, function = PRODUCTS[name]
    prefix = str(lab.ENVS / SCENARIOS[name]["env"])
    for title, (fault, result, code) in FAULTS.items():
        with tempfile.TemporaryDirectory() as folder:
            text = PLANT.format(prefix=prefix, module=module, function=function, fault=fault)
            Path(folder, "sitecustomize.py").write_text(text)
            document = verify(name, "--device", "cpu", "--timeout", "45", PYTHONPATH=folder)
        seen = probes(document).get("product", {}).get("result")
        first = next((finding["code"] for finding in document["findings"]), None)
        yield (seen, first) == (result, code), f"{title}: {seen}, {first}"


def on_the_stand_in(name):
    document = verify(name)
    probe_runs = [probe_run for probe_run in document["trials"] if probe_run["package"]]
    loaded = [each for probe_run in probe_runs for each in probe_run["libraries"] if each["loaded"]]
    odd = [each["loaded"] for each in loaded if not each["agrees"]]
    codes = " ".join(each["code"] for each in document["findings"] if each["severity"] == "error")
    text = f"{document['verdict']} ({codes}); {len(loaded)} libraries loaded; not predicted: {odd}"
    yield document["verdict"] == "broken" and not document["verified"] and not odd, text


def main(kind=None, *names):
    measures = {"cpu": on_the_cpu, "faults": with_faults, "driver": on_the_stand_in}
    if kind not in measures:
        sys.exit(__doc__)
    outcomes = []
    for name in names or (lab.scenarios() if kind == "driver" else PRODUCTS):
        if not all((lab.ENVS / e / lab.STAMP).exists() for e in lab.needed_envs(SCENARIOS[name])):
            print(f"not built  {name}")
            continue
        for good, text in measures[kind](name):
            outcomes.append(good)
            print(f"{'ok' if good else 'MISS':<10} {name}: {text}", flush=True)
    print(f"{kind}: {sum(outcomes)} of {len(outcomes)}")
    return not (outcomes and all(outcomes))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
