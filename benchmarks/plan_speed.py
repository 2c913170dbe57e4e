"""Times `cudafit plan` on seeded requests of 1 to 10 packages, each in a new process.

    python benchmarks/plan_speed.py [REQUESTS] [FIRST_SEED]

It exits with 1 if any takes a second or more. Run it in an ordinary install: an editable one
parses the catalog's TOML at every start.
"""

import json
import random
import shlex
import statistics
import subprocess
import sys
import time
from collections import Counter

from cudafit.catalog.lookup import has_builds, releases
from cudafit.catalog.specs import specs

NAMES = [spec.name for spec in specs() if has_builds(spec.name)]
GPUS = ["K80", "GTX 1080", "V100", "T4", "A100", "RTX 3080", "RTX 4090", "H100", "RTX 5090"]
DRIVERS = ["440.33", "470.82", "535.183.01", "570.133.07", "580.65.06", "580.65.06"]
OTHERS = ["numpy<2", "numpy>=2", "keras<3", "protobuf>=4", "transformers", "pandas"]
FIXED = [
    "tensorflow torch flash-attn --gpu T4",
    "tensorflow torch flash-attn torchvision xformers --gpu T4",
    "tensorflow torch flash-attn torchvision xformers --gpu A100",
    "tensorflow torch torchvision torchaudio xformers vllm jax cupy onnxruntime-gpu bitsandbytes"
    " --gpu A100 --driver 535.183.01",
]


def request(seed):
    rng = random.Random(seed)
    names = rng.sample(NAMES, rng.randint(1, 10))
    pinned, words = rng.choice([0, 0, 0.15, 0.5]), []
    for name in names:
        version = rng.choice(releases(name)).version.partition("+")[0]
        limit = rng.choice(["==", "<=", ">="]) + version if rng.random() < pinned else ""
        words.append(rng.choice(OTHERS) if words and rng.random() < 0.1 else name + limit)
    for gpu in rng.sample(GPUS, rng.choice([1, 1, 1, 2])):
        words += ["--gpu", gpu]
    words += ["--os", rng.choice(["linux", "linux", "linux", "windows"])]
    options = {
        "--driver": DRIVERS,
        "--python-version": [None, None, "3.8", "3.10", "3.12"],
        "--via": [None, None, "uv", "conda"],
    }
    for option, values in options.items():
        if value := rng.choice(values):
            words += [option, value]
    return words


def timed(words):
    """A slow request gets up to three runs, and the best counts, since shared cores vary."""
    times = []
    while not times or (len(times) < 3 and min(times) > 0.7):
        start = time.perf_counter()
        command = [sys.executable, "-m", "cudafit", "plan", *words, "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        times.append(time.perf_counter() - start)
    if done.returncode > 1 and "no version can satisfy" not in done.stderr:
        sys.exit(f"cudafit plan {shlex.join(words)}\n{done.stderr}")
    return min(times), json.loads(done.stdout or "{}").get("possible"), words


def main(count=300, first=0):
    requests = [*map(shlex.split, FIXED), *map(request, range(first, first + count))]
    runs = sorted(map(timed, requests), key=lambda run: -run[0])
    for seconds, possible, words in runs[:8]:
        print(f"{seconds:5.2f} s  possible={possible}  {shlex.join(words)}")
    times = [seconds for seconds, _, _ in runs]
    print(f"possible: {dict(Counter(possible for _, possible, _ in runs))}")
    print(
        f"{len(runs)} requests: median {statistics.median(times):.2f} s, slowest {times[0]:.2f} s"
    )
    return int(times[0] >= 1)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
