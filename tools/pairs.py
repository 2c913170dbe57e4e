"""Writes catalog/library/pairs.toml: the releases of a library that fail on each older torch.

python -m tools.pairs FOLDER

A library's own test of torch's version is often too hopeful. So from the newest release that passes
that test, each is installed and given a small program, until one runs. A failure counts only if the
same release runs on a recent torch. FOLDER holds the environment, of about 6 GB.
"""

from __future__ import annotations

import argparse
import datetime
import json
import re
import tempfile
from collections.abc import Collection, Iterator
from itertools import dropwhile
from pathlib import Path

from cudafit.catalog.libraries import FOLDER, releases_as_read
from cudafit.compat.library_needs import unmet_needs
from cudafit.model.version import Version
from tools.harvest.index import HarvestError, run

_PYTHON, _RECENT = "3.11", "2.8.0"
_OLDER = ("2.7.1", "2.6.0", "2.5.1", "2.4.1", "2.3.1", "2.2.2", "2.1.2", "2.0.1")
_PROGRAMS = {
    "transformers": """
import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer, LlamaConfig
sizes = dict(vocab_size=8, hidden_size=8, intermediate_size=8, num_hidden_layers=1)
config = LlamaConfig(num_attention_heads=2, **sizes)
AutoModelForCausalLM.from_config(config).save_pretrained(folder)
AutoModelForCausalLM.from_pretrained(folder).generate(torch.tensor([[1, 2]]), max_new_tokens=2)
""",
    "diffusers": """
import torch
from diffusers import AutoencoderKL, DiffusionPipeline, UNet2DConditionModel
AutoencoderKL().save_pretrained(folder)
AutoencoderKL.from_pretrained(folder)(torch.ones(1, 3, 8, 8))
""",
}


def _error(env: Path, torch: str, name: str, version: str) -> str:
    """The first exception, since a library often wraps it in a vaguer one. Empty if it ran."""
    python = str(env / "bin/python")
    pins = f"torch=={torch}", f"{name}=={version}", "numpy<2", "setuptools<81"
    if (done := run("uv", "pip", "install", "--exact", "-p", python, *pins)).returncode:
        raise HarvestError(f"uv could not install {' '.join(pins)}: {done.stderr}")
    with tempfile.TemporaryDirectory() as folder:
        done = run(python, "-c", f"folder = {folder!r}{_PROGRAMS[name]}")
    found = re.search(r"(?m)^\w*Error:\s+.+?(?= \(/|$)", done.stderr)
    error = (" ".join(found[0].split()) if found else "an error") if done.returncode else ""
    print(f"torch {torch}, {name} {version}: {error or 'runs'}", flush=True)
    return error


def _failures(env: Path, torch: str, name: str) -> Iterator[tuple[str, str, str, str]]:
    for release in releases_as_read(name):
        # Those that cannot be imported beside today's other packages say nothing of torch.
        others = {need.package: "999" for need in release.needs}
        if not unmet_needs(release, others | {"torch": torch}):
            if not (error := _error(env, torch, name, release.last)):
                return
            yield name, release.last, torch, error


def _range(name: str, version: str, failed: Collection[str]) -> str:
    """A release may fail on one torch and yet run on the one before it."""
    release = next(each for each in releases_as_read(name) if each.last == version)
    allowed = [each for each in _OLDER[::-1] if not unmet_needs(release, {"torch": each})]
    first, *later = (*dropwhile(failed.__contains__, allowed), _RECENT)
    gaps = (f"!={Version(each).cut(2)}.*" for each in later if each in failed)
    return ",".join([f">={Version(first).cut(2)}", *gaps])


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes catalog/library/pairs.toml.")
    parser.add_argument("folder", type=Path)
    env = parser.parse_args().folder / "env"
    run("uv", "venv", "--clear", "-p", _PYTHON, str(env))
    every = (row for torch in _OLDER for name in _PROGRAMS for row in _failures(env, torch, name))
    errors: dict[tuple[str, str], dict[str, str]] = {}
    for name, version, torch, error in every:
        errors.setdefault((name, version), {})[torch] = error
    lines = [f"# Written by `python -m tools.pairs`.\nchecked = {datetime.date.today()}\n"]
    lines.append('source = "a small program, run on the CPU"\npackage = "torch"\n')
    for (name, version), own in sorted(errors.items()):
        if not _error(env, _RECENT, name, version):
            row = {"name": name, "version": version, "versions": _range(name, version, own)}
            row["error"] = next(iter(own.values())).partition(". ")[0]
            lines += ["\n[[row]]\n", *(f"{key} = {json.dumps(row[key])}\n" for key in row)]
    (FOLDER / "pairs.toml").write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main()
