"""Fuzzes one of cudafit's readers with atheris, on Linux.

pip install -e ".[test,fuzz]"
python tools/fuzz.py TARGET SECONDS [FOLDER]

A find is any exception but the reader's declared one, 5 s of processor time for one input, or
memory out of proportion. The run goes on after a find, and exits with 1. FOLDER keeps the corpus
for the next run, and one input for each find; those belong in tests/unit/test_fuzz_finds.py.
"""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import atheris

ROOT = Path(__file__).parent.parent

_MOST_SECONDS = 5
_STRETCH = 50_000
_MOST_GROWTH = 100 << 20
_MOST_ADDRESSES = 4 << 30
# Imported at once, since a module is watched only if it is imported while atheris looks on.
_WATCHED = ["cudafit.binary", "cudafit.sources", "cudafit.rules", "cudafit.apply", "zipfile"]


class Hang(BaseException):
    """Not an Exception, so that no reader can turn it into a gap."""


def _hung(*_: object) -> None:
    raise Hang


def _peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def _fault(read: Callable[[bytes], None], data: bytes) -> tuple[str, str] | None:
    """A name that is the same for all inputs that fail alike, and the details."""
    before = _peak()
    # Processor time, so that neither a busy machine nor a pause counts as a hang.
    signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
    try:
        read(data)
    except (Exception, Hang) as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = next((f for f in reversed(frames) if "cudafit" in f.filename), frames[-1])
        name = f"{type(error).__name__}-{Path(last.filename).stem}-{last.name.strip('<>')}"
        return name, traceback.format_exc()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    grown = _peak() - before
    return ("memory", f"It took {grown >> 20} MB more.") if grown > _MOST_GROWTH else None


def _stretched(data: bytes) -> bytes:
    """With a piece of it repeated, since a quadratic cost does not show on a short input."""
    start = random.randrange(len(data))
    piece = data[start : start + random.choice((1, 2, 3, 8, 20, 60))]
    return data[:start] + piece * (_STRETCH // len(piece)) + data[start:]


def main() -> None:
    sys.path[:0] = [str(ROOT / "tests")]
    with atheris.instrument_imports(include=["cudafit", "zipfile"]):
        sys.modules.pop("zipfile", None)
        for name in _WATCHED:
            path = getattr(importlib.import_module(name), "__path__", [])
            for module in pkgutil.walk_packages(path, f"{name}."):
                importlib.import_module(module.name)
    from makers.fuzz_seeds import SEEDS
    from makers.fuzz_targets import TARGETS

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("seconds", type=int)
    parser.add_argument("folder", nargs="?", default=Path(tempfile.gettempdir(), "cudafit-fuzz"))
    given = parser.parse_args()
    read = TARGETS[given.target]
    corpus, kept = (Path(given.folder, given.target, name) for name in ("corpus", "finds"))
    for folder in (corpus, kept):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        seeds = list(SEEDS[given.target](Path(scratch)))
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_ADDRESSES, _MOST_ADDRESSES))
    signal.signal(signal.SIGPROF, _hung)
    finds: set[str] = set()
    runs, stretching = 0, 0.0
    end, used = time.monotonic() + given.seconds, time.process_time()

    def one(data: bytes) -> None:
        nonlocal runs, stretching
        runs, start = runs + 1, time.process_time()
        # Long inputs get a quarter of the time at most.
        stretch = data and runs % 20 == 0 and stretching < (start - used) / 4
        fault = _fault(read, data := _stretched(data) if stretch else data)
        stretching += time.process_time() - start if stretch else 0
        if fault and fault[0] not in finds:
            finds.add(fault[0])
            (kept / fault[0]).write_bytes(data)
            print(f"FIND {kept / fault[0]}\n{fault[1]}", flush=True)
        # libFuzzer's own time limit ends the process without a word to Python.
        if time.monotonic() > end:
            print(
                f"{given.target}: {runs:,} inputs in {time.process_time() - used:.0f} s of"
                f" processor time, {_peak() >> 20} MB at most, {len(finds)} finds",
                flush=True,
            )
            os._exit(bool(finds))

    longest = max(4096, *map(len, seeds))
    options = [f"-max_len={longest}", "-len_control=0", f"-artifact_prefix={kept}/"]
    atheris.Setup([sys.argv[0], str(corpus), *options], one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
