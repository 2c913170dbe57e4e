"""What a text says of the system, Python, the driver, the compilers and the three "CUDA versions".

Those are `level` (the driver's), `toolkit` or `nvcc`, and `built_cuda` (the framework's). Where a
person writes just "CUDA", the kind is `cuda`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudafit.catalog.specs import specs
from cudafit.model.log_match import LogMatch
from cudafit.sources.log.facts import Fact, Trust, trust_in
from cudafit.sources.log.gpus import gpu_named
from cudafit.sources.log.text import Text

IS = r"(?:[ :=|_*\"'(-]|\b(?:versions?|ver|is|to|now|of|says|shows|release)\b|版本|是|为)*v?"
"""What stands between a name and its version."""
_CUDA = r"((?:[6-9]|1\d)(?:\.\d\b)?)"
_DRIVER = r"([3-9]\d\d(?:\.\d{1,3}){0,2})\b"
_PYTHON = r"([23]\.\d\d?(?:\.\d\d?)?)"
_CUDNN = r"((?:[5-9]|1\d)(?:\.\d+){0,3}\b|[5-9]\d{3,4}\b)"

# A kind, and a pattern whose first group that matches is the value.
_PRINTED = (
    ("driver", rf"(?:Driver Version ?:|NVIDIA-SMI|Kernel Module(?: for \w+)?) +{_DRIVER}"),
    ("driver", rf"(?:kernel reported version is|seems to match DSO): {_DRIVER}"),
    ("kernel", rf"(?:kernel reported version is:|Kernel Module(?: for \w+)?) +{_DRIVER}"),
    ("libcuda", rf"(?:libcuda reported version is|NVML library version): {_DRIVER}"),
    ("level", rf"Driver Version: [\d.]+ +CUDA Version: {_CUDA}|Driver API Version: {_CUDA}"),
    ("level", rf"CUDA Driver Version / Runtime Version +{_CUDA}|Runtime Driver Version: {_CUDA}"),
    ("nvcc", rf"Cuda compilation tools, release {_CUDA}|CUDA runtime version: {_CUDA}"),
    ("nvcc", rf"CUDA compiler identification is NVIDIA {_CUDA}|Build cuda_{_CUDA}\.r"),
    ("nvcc", rf"Found CUDA\w*: .*found (?:suitable )?version \"{_CUDA}"),
    ("built_cuda", rf"Runtime API Version: {_CUDA}"),
    *(
        ("built_cuda", each.replace("{cuda}", _CUDA))
        for spec in specs()
        for each in spec.cuda_banners
    ),
    ("toolkit", rf"^(?:\[conda\] )?(?:cudatoolkit|cuda-version) +{_CUDA}|nvidia/cuda:{_CUDA}"),
    ("cudnn", rf"^(?:\[conda\] )?cudnn {{2,}}{_CUDNN}|Loaded cuDNN version {_CUDNN}"),
    ("cudnn", r"nvidia[-_]cudnn[-_]cu\d\d[ =-]+(\d+\.\d+\.\d+)"),
    ("gcc", r"^GCC version: .*?\) (\d+\.\d+)|CXX compiler identification is GNU (\d+\.\d+)"),
    ("gcc", r"^g(?:cc|\+\+) \(.*\) (\d+\.\d+)"),
    ("glibc", r"glibc[- ]?(2\.\d\d)\b"),
    ("python", rf"^Python version: {_PYTHON}|^Python {_PYTHON} [(|]|Python {_PYTHON} reached the"),
    ("python", rf"Python +[\d.]+ \(you have {_PYTHON}|Python-{_PYTHON} [a-z]+-\d"),
)
_STATED = (
    (
        "driver",
        rf"\b(?:drivers?|nvidia){IS}(?:nvidia{IS})?r?{_DRIVER}|\b{_DRIVER} (?:nvidia )?driver",
    ),
    ("driver", rf"(?:驱动|treiber|pilote)[^\d\n]{{0,12}}{_DRIVER}"),
    (
        "level",
        r"nvidia-smi[^\d\n.,;]{0,30}(?:cuda|says|saying|shows|reports)[ :a-z]{0,12}(\d\d\.\d)\b",
    ),
    ("nvcc", rf"\bnvcc(?: -v| --version)?{IS}(?:cuda{IS})?{_CUDA}"),
    (
        "toolkit",
        rf"(?:toolkit|system cuda){IS}{_CUDA}|\bcuda{IS}{_CUDA} (?:is )?(?:install|toolkit)",
    ),
    ("cuda", rf"\bcuda(?: ?(?:/|and|&) ?cudnn)?{IS}{_CUDA}(?:[^\dx]|$)"),
    ("cudnn", rf"cuda ?(?:/|and|&) ?cudnn{IS}(?:cuda ?)?[\d.]+ ?(?:[/,]|and) ?v?{_CUDNN}"),
    ("cudnn", rf"(?:^|[^/& ]| [^/&] |[^a] ?[/&] ?|  |[^/&] )cudnn{IS}{_CUDNN}"),
    ("gcc", rf"\b(?:gcc|g\+\+)(?:/compiler)?{IS}(\d\d?(?:\.\d+)?)\b"),
    ("clang", rf"\bclang(?:\+\+)?{IS}(\d\d?)\b"),
    ("msvc", rf"\bmsvc{IS}(14\.\d\d)"),
    ("python", rf"\b(?:c?python|py){IS}{_PYTHON}"),
)
_HINTED = (
    ("driver", r"libcuda\.so\.([3-9]\d\d\.\d+(?:\.\d+)?)"),
    ("driver", r"(?:^|[ (])([4-6]\d[05]\.\d{2,3}\.\d\d)(?:$|[ ),])"),
    ("msvc", r"\\MSVC\\+(14\.\d\d)"),
    (
        "python",
        r"[/\\]python(\d\.\d\d?)[/\\]|[/\\]python([23]\d\d?)[/\\]"
        r"|[.-]cp(?:ython-)?(3\d\d?)m?-(?:cp|x86|win|aarch)",
    ),
    ("nvcc", rf"(?:cuda-|CUDA\\v){_CUDA}[/\\]bin[/\\]nvcc"),
)
# A kind, its value, the trust in a match, and a pattern. The stated ones are sought in prose only.
_SIGNS = (
    ("os", "wsl", Trust.PRINTED, r"microsoft-standard-WSL|/usr/lib/wsl/"),
    ("os", "linux", Trust.PRINTED, r"^Python platform: Linux|\] on linux|NVIDIA UNIX"),
    ("os", "windows", Trust.PRINTED, r"^Python platform: Windows|\] on win32|\bWDDM\b|\bMSC v\.\d"),
    ("os", "wsl", Trust.STATED, r"\bwsl ?2?\b|subsystem for linux"),
    ("os", "windows", Trust.STATED, r"\bwindows(?:\b|\d)|\bwin ?(?:7|10|11)\b"),
    ("os", "macos", Trust.STATED, r"\bmac(?:os|book| ?os ?x)?\b|\bos ?x\b|apple (?:silicon|m\d)"),
    (
        "os",
        "linux",
        Trust.STATED,
        r"ubuntu|\b(?:linux|debian|fedora|centos|rhel|red ?hat|manjaro|opensuse|nixos|gentoo"
        r"|pop[!_ ]*os|rocky \d|colab|kaggle|jetpack|jetson)",
    ),
    (
        "os",
        "windows",
        Trust.HINTED,
        r"\b[c-z]:[\\/]+\w|win_amd64|\w\.(?:dll|pyd|exe)\b|WinError|DLL load failed",
    ),
    ("os", "macos", Trust.HINTED, r"(?:^|[\s\"'])(?-i:/Users/)|\.dylib\b|\bosx-(?:arm)?64"),
    ("os", "linux", Trust.HINTED, r"(?:^|[\s\"'])/(?:usr|home|opt|root|lib)/|\w\.so\b|manylinux"),
    (
        "arch",
        "aarch64",
        Trust.HINTED,
        r"aarch64|\barm64\b|\bjetson|\bjetpack|dgx.spark|\bg[hb]200\b",
    ),
    ("arch", "ppc64le", Trust.HINTED, r"ppc64le"),
    ("container", "Docker", Trust.STATED, r"\b(?:docker\w*|container|ngc)\b"),
    ("container", "Apptainer", Trust.STATED, r"\b(?:apptainer|singularity)\b"),
    ("container", "Kubernetes", Trust.STATED, r"\b(?:kubernetes|k8s|kubectl)\b"),
    ("container", "Podman", Trust.STATED, r"\bpodman\b"),
    ("slurm", "job", Trust.HINTED, r"\b(?:slurm|sbatch|srun)"),
    ("conda", "conda", Trust.HINTED, r"(?:\b|ana|mini)conda\d?\b|mambaforge|miniforge"),
)
_IS_A_LIMIT = re.compile(
    r"\+(?:$|[,.)]| (?:is|or|to|for|and)\b)| or (?:old|new|lat|ear|high|low)| and (?:ab|up)"
)
_FROM_GROUPS = {
    "driver": "driver",
    "driver_cuda": "level",
    "toolkit": "nvcc",
    "gcc": "gcc",
    "built_cuda": "built_cuda",
    "cudnn_loaded": "cudnn",
    "cudnn_built": "cudnn_built",
}


def version_facts(text: Text, prose: Text) -> Iterator[Fact]:
    for source, table, usual in (
        (text, _PRINTED, Trust.PRINTED),
        (prose, _STATED, Trust.STATED),
        (text, _HINTED, Trust.HINTED),
    ):
        for kind, pattern in table:
            for hit in source.find(pattern, 30):
                value = _dotted(kind, hit.first())
                trust = trust_in(hit) if source is prose else usual
                limit = _IS_A_LIMIT.match(hit.after())
                level = kind == "cuda" and re.search(r"(?i)smi\b[^,;]*$|driver.*\($", hit.before())
                if value and trust and not (limit and source is prose):
                    yield Fact("level" if level else kind, value, hit.number, trust)
    for kind, value, usual, pattern in _SIGNS:
        stated = usual == Trust.STATED
        for hit in (prose if stated else text).find(pattern, 10):
            if trust := trust_in(hit) if stated else usual:
                yield Fact(kind, value, hit.number, trust)


def match_facts(log_matches: tuple[LogMatch, ...]) -> Iterator[Fact]:
    """What the named groups of known messages state."""
    for log_match in log_matches:
        line = log_match.evidence.line or 0
        if log_match.name == "compiling":
            yield Fact("compiling", "", line, Trust.STATED)
        for group, text in log_match.values:
            if group == "gpu":
                yield from gpu_named(text, line)
            elif group == "capability" and (found := re.search(r"(\d\d?)[._, ]*(\d)(?!\d)", text)):
                yield Fact("capability", f"{found[1]}.{found[2]}", line, Trust.PRINTED)
            elif (kind := _FROM_GROUPS.get(group)) and (value := _dotted(kind, text)):
                yield Fact(kind, value, line, Trust.PRINTED)
            elif group in ("missing", "targets", "package"):
                own = text.lower() if text.endswith(".DLL") else text
                yield Fact(f"named_{group}", own, line, Trust.PRINTED)


def _dotted(kind: str, text: str) -> str | None:
    """Programs also print versions as one integer."""
    found = re.search(r"\d{1,6}(?:\.\d{1,6}){0,3}", text)
    if found is None or "." in found[0]:
        return found and found[0]
    number = int(found[0])
    if kind == "python":
        return f"{found[0][0]}.{found[0][1:]}"
    if kind.startswith("cudnn") and number > 999:
        major, rest = divmod(number, 10000 if number > 9999 else 1000)
        return f"{major}.{rest // 100}.{rest % 100}"
    if kind in ("level", "nvcc", "built_cuda") and number > 79:
        if number > 7999:
            return f"{number // 1000}.{number % 1000 // 10}"
        return "{}.{}".format(*divmod(number, 100 if number > 999 else 10))
    return found[0]
