#!/usr/bin/env python3
"""Build real Python GPU environments and run commands in them on a stand-in driver.

    lab.py [--scenarios FILE] build [NAME...]
    lab.py [--scenarios FILE] run NAME -- COMMAND...

The scenarios are those in tests/corpus/lab. Without a NAME, the extra ones are not built.
Everything is created under $CUDAFIT_LAB (default ~/.cache/cudafit-lab). Building
needs cc, uv and micromamba on PATH, and nvcc for the optional extension.
"""

import argparse
import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import tomllib

Table = dict[str, Any]

HERE = Path(__file__).resolve().parent
CORPUS = HERE.parents[1] / "tests/corpus"
LAB = Path(os.getenv("CUDAFIT_LAB") or "~/.cache/cudafit-lab").expanduser().resolve()
ENVS = LAB / "envs"
DRIVER = LAB / "driver"
STAMP = ".lab-recipe"
# The caller's own GPU set-up must not leak into a scenario.
NOT_INHERITED = ("CONDA_", "CUDA_", "FAKE_", "LD_LIBRARY", "NVIDIA_", "VIRTUAL_ENV")


def load(file: str | None = None) -> Table:
    """The `envs` and `scenarios` of one file, or of the whole corpus."""
    config: Table = {"envs": {}, "scenarios": {}}
    for path in [Path(file)] if file else sorted(CORPUS.glob("lab/*.toml")):
        for kind, entries in tomllib.loads(path.read_text()).items():
            config[kind] |= entries
    return config


def scenarios(file: str | None = None, extra: bool = False) -> Table:
    known = load(file)["scenarios"]
    return {name: each for name, each in known.items() if extra or not each.get("extra")}


def call(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def ensure(folder: Path, recipe: object, make: Callable[[Path], None]) -> None:
    """Make `folder` afresh unless it was completed from this very recipe."""
    stamp, text = folder / STAMP, json.dumps(recipe, sort_keys=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f".{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == text:
            return
        print(f"lab: building {folder.name}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        stamp.write_text(text)


def make_driver(folder: Path) -> None:
    lib, programs = folder / "lib", folder / "bin"
    lib.mkdir(parents=True)
    programs.mkdir()
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        flags = ["-shared", "-fPIC", "-O1", f"-Wl,-Bsymbolic,-soname,{name}"]
        call("cc", *flags, "-o", lib / name, HERE / "driver.c")
        (lib / name.removesuffix(".1")).symlink_to(name)
    shutil.copyfile(HERE / "nvidia-smi", programs / "nvidia-smi")
    (programs / "nvidia-smi").chmod(0o755)


def make_extension(python: Path, flags: list[str]) -> None:
    """Compile fastop.cu into site-packages, as a source install would leave it."""
    ask = "import sysconfig as s; print(*map(s.get_path, ['platlib', 'include']), "
    ask += "s.get_config_var('EXT_SUFFIX'), sep='\\n')"
    answer = subprocess.check_output([python, "-c", ask], text=True)
    site, include, suffix = answer.splitlines()
    module, info = f"fastop{suffix}", Path(site, "fastop-0.1.dist-info")
    flags = [*flags, "-shared", "-Xcompiler", "-fPIC", "-I", include]
    call("nvcc", *flags, "-o", Path(site, module), HERE / "fastop.cu")
    info.mkdir()
    metadata = "Metadata-Version: 2.1\nName: fastop\nVersion: 0.1\n"
    (info / "METADATA").write_text(metadata)
    files = [module, f"{info.name}/METADATA", f"{info.name}/RECORD"]
    (info / "RECORD").write_text("".join(f"{name},,\n" for name in files))


def make_env(recipe: Table, folder: Path) -> None:
    python = folder / "bin" / "python"
    if "conda" in recipe:
        channel = ["--override-channels", "-c", "conda-forge"]
        call("micromamba", "create", "-qy", "-p", folder, *channel, *recipe["conda"])
    else:
        call("uv", "venv", "-q", "--seed", "--python", recipe["python"], folder)
    for key, flags in (("pip", []), ("pip_no_deps", ["--no-deps"])):
        if key in recipe:
            call("uv", "pip", "install", "-q", "--python", python, *flags, *recipe[key])
    if "extension" in recipe:
        make_extension(python, recipe["extension"])


def needed_envs(scenario: Table) -> list[str]:
    others = [entry.split("/")[0] for entry in scenario.get("library_path", [])]
    return [scenario["env"], *others]


def build(envs: Table, wanted: list[Table]) -> int:
    sources = [(HERE / name).read_text() for name in ("driver.c", "nvidia-smi")]
    ensure(DRIVER, sources, make_driver)
    status = 0
    for name in dict.fromkeys(env for s in wanted for env in needed_envs(s)):
        recipe = envs[name]
        source = (HERE / "fastop.cu").read_text() if "extension" in recipe else ""
        try:
            ensure(ENVS / name, [recipe, source], partial(make_env, recipe))
        except (OSError, subprocess.CalledProcessError) as error:
            optional = recipe.get("optional", False)
            outcome = "skipped (optional)" if optional else "failed"
            print(f"lab: {name} {outcome}: {error}", file=sys.stderr)
            status |= not optional
    return status


def without(folder: Path, programs: set[str]) -> Path:
    """Return `folder`, or a mirror of it that lacks `programs` if it holds any."""
    if not any(os.path.exists(folder / name) for name in programs):
        return folder
    mirror = LAB / "path" / "+".join([*folder.parts[1:], "no", *sorted(programs)])
    mirror.mkdir(parents=True, exist_ok=True)
    for name in set(os.listdir(folder)) - set(os.listdir(mirror)) - programs:
        with contextlib.suppress(FileExistsError):
            (mirror / name).symlink_to(folder / name)
    return mirror


def environment(scenario: Table) -> dict[str, str]:
    prefix = ENVS / scenario["env"]
    hidden = {"nvidia-smi"} if scenario.get("nvcc") else {"nvidia-smi", "nvcc"}
    system = [without(Path(p).absolute(), hidden) for p in os.get_exec_path()]
    patterns = scenario.get("library_path", [])
    libraries = [path for pattern in patterns for path in sorted(ENVS.glob(pattern))]
    env = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
    env["PATH"] = ":".join(map(str, [prefix / "bin", DRIVER / "bin", *system]))
    env["LD_LIBRARY_PATH"] = ":".join(map(str, [*libraries, DRIVER / "lib"]))
    is_conda = (prefix / "conda-meta").is_dir()
    env["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = str(prefix)
    for key in ("gpu", "cc", "driver", "cuda"):
        env[f"FAKE_{key.upper()}"] = scenario[key]
    env.update(scenario.get("variables", {}))
    return env


def run(name: str, scenario: Table, command: list[str]) -> NoReturn:
    folders = [DRIVER, *(ENVS / env for env in needed_envs(scenario))]
    if not all((folder / STAMP).exists() for folder in folders):
        sys.exit(f"lab: {name} is not built; try: lab.py build {name}")
    python = str(ENVS / scenario["env"] / "bin" / "python")
    command = [word.replace("{python}", python) for word in command]
    env = environment(scenario)
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        sys.exit(f"lab: cannot run {command[0]}: {error.strerror}")


def main(argv: list[str]) -> int:
    split = argv.index("--") if "--" in argv else len(argv)
    command = argv[split + 1 :]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scenarios", metavar="FILE", help="another file of the same form")
    parser.add_argument("action", choices=["build", "run"])
    parser.add_argument("names", metavar="NAME", nargs="*", default=[])
    args = parser.parse_intermixed_args(argv[:split])
    try:
        config = load(args.scenarios)
    except (OSError, tomllib.TOMLDecodeError) as error:
        parser.error(f"cannot read {args.scenarios}: {error}")
    known = config["scenarios"]
    for name in args.names:
        if name not in known:
            parser.error(f"no scenario {name}; choose from {', '.join(known)}")
    if args.action == "build":
        names = args.names or scenarios(args.scenarios)
        return build(config["envs"], [known[name] for name in names])
    if len(args.names) != 1 or not command:
        parser.error("run takes one NAME, then -- COMMAND...")
    run(args.names[0], known[args.names[0]], command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
