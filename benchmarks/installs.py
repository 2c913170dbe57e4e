#!/usr/bin/env python3
"""Install what is committed in every way, outside the checkout, and run the main jobs.

    python benchmarks/installs.py PYTHON...

The wheel, the sdist and a git URL each go through pip, pipx and uvx on each PYTHON. The first
PYTHON also gets the lowest versions that pyproject.toml allows. Then the dependencies are resolved
for other systems. It needs the network, git, uv, pipx, the extra mcp, and the lab's tf115
environment.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import mcp

HERE = Path(__file__).resolve().parent
LAB = [sys.executable, HERE / "lab/lab.py", "run", "tf115-rtx3080", "--"]
LOG = "torch 1.7.1, RTX 3090: CUDA error: no kernel image is available for execution on the device"
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
SYSTEMS = (
    "x86_64-pc-windows-msvc",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-manylinux_2_17",
    "aarch64-manylinux_2_17",
    "aarch64-apple-darwin",
    "x86_64-unknown-linux-musl",
)


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def must(*command, **options):
    done = run(*command, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}: {done.stderr[-600:]}")
    return done.stdout


def with_extra(source):
    return f"{source}[mcp]" if isinstance(source, Path) else f"cudafit[mcp] @ {source}"


def by_pip(source, python, folder):
    must(python, "-m", "venv", folder)
    must(folder / "bin/pip", "install", source)
    return [folder / "bin/cudafit"]


def by_pipx(source, python, folder):
    homes = {f"PIPX_{name}": str(folder / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    must("pipx", "install", "--python", python, source, env=os.environ | homes)
    return [folder / "BIN_DIR/cudafit"]


def by_uvx(source, python, folder):
    return ["uvx", "-q", "--python", python, "--from", source, "cudafit"]


def lowest(source, python, folder):
    must("uv", "venv", "--python", python, folder)
    must("uv", "pip", "install", "--python", folder, "--resolution", "lowest-direct", source)
    return [folder / "bin/cudafit"]


def faults(cudafit):
    def answer(*words, unset=(), **options):
        done = run(*LAB, "env", *unset, *cudafit, *words, **options)
        if done.returncode not in (0, 1) or done.stderr:
            raise RuntimeError(f"cudafit {words[0]}: {done.stderr[-600:]}")
        return done.stdout

    # Without CONDA_PREFIX the environment is found by PATH, at whose head uvx puts its own.
    for unset in ((), ("-u", "CONDA_PREFIX")):
        report = json.loads(answer("check", "--json", unset=unset))
        seen = report["stack"]["python"][:3], [each["code"] for each in report["findings"][:1]]
        if seen != ("3.7", ["gpu-too-new"]):
            yield f"check saw {seen}"
    if "[gpu-too-new]" not in answer("explain", "-", input=LOG):
        yield "explain"
    if "torch" not in json.loads(answer("plan", "torch", "--json"))["components"]:
        yield "plan"
    if "gpu-too-new" not in answer("check", "--format", "html").partition("<body")[2]:
        yield "--format html"
    if "catalog of" not in answer("--version"):
        yield "--version"
    if "[gpu-too-new]" not in answer("check", "--example"):
        yield "check --example"
    Path("program").mkdir(exist_ok=True)
    Path("program/main.cu").write_text("int main() {}")
    if "code=sm_86 main.cu" not in answer("setup", "program", "--dry-run"):
        yield "setup --dry-run"
    if asyncio.run(explained_by_server(cudafit)) != "gpu-too-new":
        yield "mcp"


async def explained_by_server(cudafit):
    command, *words = map(str, (*cudafit, "mcp"))
    server = mcp.StdioServerParameters(command=command, args=words, env=dict(os.environ))
    async with mcp.Client(mcp.stdio_client(server), read_timeout_seconds=120) as client:
        result = await client.call_tool("explain", {"text": LOG})
    return result.structured_content["findings"][0]["code"]


def without_a_compiler(clone, system, python):
    """Whether an installer's free choice has wheels, and not merely whether some version has."""
    command = ["uv", "pip", "compile", "--python-platform", system, "--python-version", python]
    command += [
        "--python",
        sys.executable,
        "--no-header",
        "--no-annotate",
        clone / "pyproject.toml",
    ]
    wheels = run(*command, "--only-binary", ":all:")
    if wheels.returncode:
        return "no"
    return "yes" if must(*command) == wheels.stdout else "older"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pythons", metavar="PYTHON", nargs="+", type=os.path.abspath)
    pythons, failed = parser.parse_args().pythons, 0
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        clone, dist = Path(scratch, "clone"), Path(scratch, "dist")
        must("git", "clone", HERE.parent, clone)
        must("uv", "build", "--python", sys.executable, "--out-dir", dist, clone)
        sources = {
            "wheel": next(dist.glob("*.whl")),
            "sdist": next(dist.glob("*.tar.gz")),
            # Beside an extra, older releases of pip refuse an address that has no host.
            "git": f"git+file://localhost{clone}",
        }
        for name in ("wheel", "sdist"):
            print(f"{name}: {sources[name].stat().st_size / 1e6:.1f} MB")
        ways = (by_pip, by_pipx, by_uvx)
        probe_runs = [(p, way, name) for p in pythons for way in ways for name in sources]
        # Only for a source tree do the project's own requirements count as direct.
        sources["clone"] = clone
        for python, way, name in [*probe_runs, (pythons[0], lowest, "clone")]:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                try:
                    found = list(faults(way(with_extra(sources[name]), python, Path(folder))))
                except (RuntimeError, ValueError) as error:
                    found = [str(error)]
            failed += bool(found)
            label = f"{must(python, '-V').strip():15} {way.__name__.removeprefix('by_'):7}{name:6}"
            print(label, "; ".join(found) or "ok", flush=True)
        print(f"{len(probe_runs) + 1 - failed} of {len(probe_runs) + 1} installs work\n")
        print(f"{'wheels for everything':27}", *(f"{python:6}" for python in PYTHONS))
        for system in SYSTEMS:
            print(f"{system:27}", *(f"{without_a_compiler(clone, system, p):6}" for p in PYTHONS))
        print("older: only with an older release than the installer would take by itself")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
