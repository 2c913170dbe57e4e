"""One small kernel, built for right and wrong GPUs. Run it with a folder to build them there."""

import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

SOURCE = """
extern "C" __global__ void add(float *sums, float *terms) {
    sums[threadIdx.x] += terms[threadIdx.x];
}
"""
NATIVE = ("75", "80", "86", "89", "90", "90a", "100", "120")
TARGETS = {f"sm_{number}": number for number in NATIVE} | {"compute_75": "75", "compute_120": "120"}
FUTURE = "future_ptx"


def build(folder):
    nvcc = Path(sysconfig.get_path("platlib"), "nvidia/cu13/bin/nvcc")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "add.cu").write_text(SOURCE)
    for code, number in TARGETS.items():
        flags = ["-fatbin", "--no-compress", f"-gencode=arch=compute_{number},code={code}"]
        # An older standard has fewer headers, which are most of nvcc's work here.
        flags.append("-std=c++11")
        command = [nvcc, "-allow-unsupported-compiler", *flags, "-o", f"{code}.fatbin", "add.cu"]
        subprocess.run(command, cwd=folder, check=True)
    (folder / f"{FUTURE}.fatbin").write_bytes(_from_the_future(folder / "compute_75.fatbin"))
    return folder


def _from_the_future(path):
    """No nvcc is newer than every driver, so the version is raised in the text and its header."""
    data = bytearray(path.read_bytes())
    place = data.index(b".version ") + len(b".version ")
    data[place : place + 3] = b"9.9"
    struct.pack_into("<HH", data, 16 + 24, 9, 9)
    return data


if __name__ == "__main__":
    build(Path(sys.argv[1]))
