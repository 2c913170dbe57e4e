"""The harvester, run on tiny wheels in an index that is a local folder."""

import hashlib
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from makers.elf import compile_library
from makers.fatbin import fatbin

from cudafit.host.host import Host
from cudafit.sources.artifacts import read_artifacts

ROOT = Path(__file__).parents[2]
LINUX = "manylinux_2_28_x86_64"

pytest.importorskip("pip")


class Site:
    def __init__(self, folder, library):
        self.folder, self._library, self._links = folder, library, {}
        self.url = (folder / "simple").as_uri()

    def add(self, version, python="cp311", platform=LINUX, attributes="", whole=True):
        tags = f"{python.rstrip('t')}-{python}-{platform}"
        path = self.folder / "simple/torch" / f"torch-{version}-{tags}.whl"
        path.parent.mkdir(parents=True, exist_ok=True)
        files = {
            "torch/_C.so": self._library if whole else self._library[:100],
            "torch/lib/libtorch_cuda.so": self._library,
            "torch/version.py": "cuda = '12.1'\n",
            f"torch-{version}.dist-info/WHEEL": "Wheel-Version: 1.0\n",
            f"torch-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: torch\n"
            f"Version: {version}\nRequires-Dist: filelock\n"
            'Requires-Dist: nvidia-cudnn-cu12==9.1.0.70; platform_system == "Linux"\n',
        }
        with zipfile.ZipFile(path, "w") as wheel:
            for name, data in files.items():
                wheel.writestr(zipfile.ZipInfo(name, (2024, 10, 29, 0, 0, 0)), data)
        self._links[path.name] = f'<a href="{path.name}" {attributes}>{path.name}</a>'
        path.with_name("index.html").write_text("\n".join(self._links.values()))
        return path

    def run(self, *words):
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
        # Without a PATH there is no uv, so dates come from the wheels on every machine.
        variables |= {"PIP_CONFIG_FILE": os.devnull, "PATH": "", "TMPDIR": str(self.folder / "tmp")}
        (self.folder / "tmp").mkdir(exist_ok=True)
        options = ["--index-url", self.url, "--data", self.folder / "data", *words]
        command = [sys.executable, "-m", "tools.harvest", *map(str, options)]
        return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)

    def rows(self):
        lines = (self.folder / "data/packages/torch/builds.jsonl").read_text().splitlines()
        return {row["version"]: row for row in map(json.loads, lines)}


@pytest.fixture(scope="module")
def library(cc, tmp_path_factory):
    code = fatbin("sm_70 sm_80 sm_90 compute_90") * 2 + fatbin("sm_90a")
    path = tmp_path_factory.mktemp("harvest") / "libtorch_cuda.so"
    compile_library(path, needs=["libcudnn.so.9", "libcudart.so.12"], fatbin=code)
    return path.read_bytes()


@pytest.fixture
def site(tmp_path, library):
    return Site(tmp_path, library)


def test_the_last_patch_is_measured_and_the_others_inferred(site):
    site.add("1.12.0", "cp39")
    site.add("1.12.1", "cp310")
    site.add("1.12.1", "cp313t")
    site.add("1.12.2", attributes='data-yanked=""')
    site.add("1.13.0rc1")
    site.add("1.13.0", platform="macosx_11_0_arm64")
    wheel = site.add("1.12.1", "cp312")
    done = site.run("torch")
    assert done.returncode == 0, done.stderr
    assert list(site.rows()) == ["1.12.0", "1.12.1"]
    old, new = site.rows().values()
    assert (old["basis"], old["like"], old["pythons"]) == ("inferred", "1.12.1", ["3.9"])
    assert (new["basis"], new["source"], new["index_url"]) == ("measured", wheel.name, site.url)
    assert new["sha256"] == hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert (new["pythons"], new["glibc"], new["released"]) == (
        ["3.10", "3.12"],
        "2.28",
        "2024-10-29",
    )
    assert new["requires"] == ['nvidia-cudnn-cu12==9.1.0.70; platform_system == "Linux"']
    build = new["build"]
    assert (build["cuda"], build["cudnn"]) == ("12.1", "9.1")
    code = {"sass": ["sm_70", "sm_80", "sm_90"], "ptx": ["compute_90"], "isa": "8.0", "count": 2}
    assert build["modules"] == [{"path": "libtorch_cuda.so", "code": [code]}]
    links = {link["name"]: link.get("found", {}).get("version") for link in build["links"]}
    assert links == {"libcudnn.so.9": "9.1.0.70", "libcudart.so.12": None}
    assert not list((site.folder / "tmp").rglob("*.whl"))


def test_a_second_run_adds_only_what_is_new_and_what_failed(site):
    first = site.add("2.4.0+cu121")
    site.add("2.5.0+cu121", whole=False)
    done = site.run("torch", "--os", "linux")
    assert done.returncode == 1
    assert "torch 2.5.0+cu121 linux x86_64 has no row" in done.stderr
    assert "Traceback" not in done.stderr
    first.unlink()
    site.add("2.5.0+cu121")
    done = site.run("torch", "--os", "linux")
    assert (done.returncode, done.stdout) == (0, "torch 2.5.0+cu121 linux x86_64 measured\n")
    assert list(site.rows()) == ["2.4.0+cu121", "2.5.0+cu121"]


def test_notes_let_rows_be_written_again_without_the_wheel(site):
    wheel = site.add("2.5.1")
    site.run("torch", "--notes", site.folder / "notes", "--find-links", wheel.parent)
    before = site.rows()
    wheel.unlink()
    done = site.run("torch", "--notes", site.folder / "notes", "--again")
    assert (done.returncode, done.stdout) == (0, "torch 2.5.1 linux x86_64 measured\n")
    assert site.rows()["2.5.1"]["build"] == before["2.5.1"]["build"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["troch"], "no such project: troch"),
        (["--os", "windows", "--arch", "aarch64"], "no rows for windows on aarch64"),
        (["torch", "--index-url", "file://me:secret@/simple"], "credentials"),
    ],
)
def test_a_wrong_call_is_refused(site, words, message):
    done = site.run(*words)
    assert done.returncode == 2
    assert message in done.stderr


def test_an_index_without_the_project_is_an_error(site):
    done = site.run("torch")
    assert done.returncode == 1
    assert "pip could not list torch" in done.stderr


@pytest.mark.parametrize(
    ("python", "abi", "requires", "first", "last"),
    [
        ("cp27", "cp27mu", "", "2.7", "2.7"),
        ("cp37", "cp37m", ">=3.6.2", "3.7", "3.7"),
        ("cp310", "abi3", "", "3.10", None),
        ("py3", "none", ">=3.9.2,<3.13", "3.9", "3.12"),
    ],
)
def test_pythons_of_a_tag(monkeypatch, python, abi, requires, first, last):
    monkeypatch.syspath_prepend(ROOT)
    from tools.harvest.index import PYTHONS, pythons_of

    found = pythons_of(python, abi, requires)
    assert (str(found[0]), str(found[-1])) == (first, last or str(PYTHONS[-1]))


@pytest.mark.parametrize(
    ("dependencies", "expected"),
    [
        (["cudatoolkit 10.1|10.1.*"], "==10.1.*"),
        (["cudatoolkit 11.*"], "==11.*"),
        (["cudatoolkit", "cuda-version >=11.0,<12.0a0"], "==11.*"),
        (["cuda-version >=12.2,<13"], ">=12.2,<13"),
        (["libgcc"], ""),
    ],
)
def test_conda_ranges_become_pips(monkeypatch, dependencies, expected):
    monkeypatch.syspath_prepend(ROOT)
    from tools.harvest.conda import cuda_range

    assert cuda_range(dependencies) == expected


def test_old_onnxruntime_names_its_libraries_only_in_python(cc, tmp_path):
    provider = compile_library(tmp_path / "provider.so", fatbin=fatbin("sm_60 sm_70 sm_80"))
    preload = (
        'try:\n    a = CDLL("libcudnn.so.8", mode=1)\n    b = CDLL("libcudart.so.11.0", mode=1)\n'
        'except OSError:\n    pass\ntry:\n    c = CDLL("libnvinfer.so.8", mode=1)\n'
    )
    path = tmp_path / "onnxruntime_gpu-1.14.1-cp310-cp310-manylinux2014_x86_64.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.write(provider, "onnxruntime/capi/libonnxruntime_providers_cuda.so")
        wheel.write(provider, "onnxruntime/capi/onnxruntime_pybind11_state.so")
        wheel.writestr("onnxruntime/capi/_ld_preload.py", preload)
    build = read_artifacts(Host.here(), str(path))[0].package.build
    assert [link.name for link in build.links] == ["libcudnn.so.8", "libcudart.so.11.0"]
    assert (str(build.cuda), str(build.cudnn)) == ("11", "8")
