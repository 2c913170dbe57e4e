"""The packages that a text names: in listings, commands, file names and prose."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudafit.catalog.frameworks import FRAMEWORK_NAMES
from cudafit.model.package import normalised
from cudafit.sources.log.facts import Fact, Trust, trust_in
from cudafit.sources.log.text import Hit, Text
from cudafit.sources.log.versions import IS

_GPU_PACKAGES = (
    r"tensorflow(?:[-_ ](?:gpu|cpu|addons|intel))?|tf[-_]nightly(?:[-_]gpu)?|tf(?:[-_ ]gpu)?"
    r"|(?:py|lib)?torch|torch(?:vision|audio)|(?:pytorch[-_])?triton|jax(?:lib)?"
    r"|jax[-_]cuda\d\d[-_](?:plugin|pjrt)|onnx ?runtime(?:[-_ ]gpu)?|cupy(?:[-_]cuda\d+x?)?"
    r"|tensorrt(?:[-_]cu\d\d)?|trt|paddle(?:paddle)?(?:[-_]gpu)?|ctranslate2|numba|xformers"
    r"|flash[-_]attn|bitsandbytes|vllm|deepspeed|mmcv(?:[-_]full)?|detectron2|mxnet|keras|pycuda"
    f"|{'|'.join(FRAMEWORK_NAMES)}"
)
_NAMES = rf"{_GPU_PACKAGES}|numpy|protobuf|h5py|scipy|transformers|tf[-_]keras"
_VERSION = (
    r"(\d{1,4}(?:\.\d{1,4}){0,3}(?:[-.]?(?:dev|rc|alpha|beta|post|a|b)\.?\d+)*(?:\+[a-z][\w.]*\w)?)"
)
_EXTRAS = r"(?:\[([\w, -]+)\])?"
_SPELLINGS = {
    "tf": "tensorflow",
    "tf-gpu": "tensorflow-gpu",
    "cp": "cupy",
    "np": "numpy",
    "ort": "onnxruntime",
    "libtorch": "torch",
    "pytorch": "torch",
    "pytorch-triton": "triton",
    "trt": "tensorrt",
    "paddle": "paddlepaddle",
    "paddle-gpu": "paddlepaddle-gpu",
    "onnx-runtime": "onnxruntime",
    "onnx-runtime-gpu": "onnxruntime-gpu",
}
# In these forms, the name is the exact one of a package.
_LISTED = (
    rf"\b({_NAMES}){_EXTRAS} ?={{1,3}} ?{_VERSION}",
    rf"^(?:\[conda\]| *[-+|])? *({_NAMES})() {{2,}}{_VERSION}",
    rf"\b({_NAMES})()-{_VERSION}(?:-cp\d|-py\d|\.dist-info| |$)",
    rf"already satisfied: ({_NAMES}){_EXTRAS}[^\n(]*(?:\(from [^\n]*\) )?\({_VERSION}\)",
    rf"^Name: ({_NAMES})()\nVersion: {_VERSION}",
)
_PRINTED = (
    r"\b((?:py)?torch)()[ -]?(\d\.\d+\.\d+\+c[pu][\w.]*\w)",
    rf"\b({_NAMES}|cp|ort|np)()\.__version__\)?[\s:=']+{_VERSION}",
    rf"\b({_NAMES})() +\S+(?: with CUDA \w+)? \(you have {_VERSION}",
    rf"\b(?:you have|installed) ({_NAMES})() (?:version )?{_VERSION}",
    rf"conda-bld/(pytorch)()-{_VERSION}_",
    rf"\b(?:pytorch|tensorflow)/(pytorch|tensorflow)():{_VERSION}",
)
_NOT_INSTALLED = re.compile(
    r"(?i)(?:requires|depends on|from|uninstall\w*|existing installation:|required:|needs) $|[\w-]$"
)


def _name(text: str) -> str:
    name = normalised(text.replace(" ", "-"))
    return _SPELLINGS.get(name, name)


def is_recognised(name: str) -> bool:
    return re.fullmatch(_NAMES, name) is not None


def package_facts(text: Text, prose: Text) -> Iterator[Fact]:
    """Of kind `package`; and `listed` or `extra`, whose value is the package's name."""
    for pattern in _LISTED + _PRINTED:
        for hit in text.find(pattern):
            if hit[0][0].isalpha() and _NOT_INSTALLED.search(hit.before()) and pattern in _LISTED:
                continue
            asked = re.search(r"(?i)\binstall |Collecting |Downloading |tried", hit.before(200))
            trust = trust_in(hit)
            if trust == Trust.STATED and not asked and "(you have" not in hit.after():
                trust = Trust.PRINTED
            if trust:
                yield from _package(hit, trust)
            if trust and pattern in _LISTED:
                # A build string that is not pip's marks a conda package, which is another build.
                by_conda = re.match(r" +(?!pypi)\w*[a-z][\w.]*_\d+\b", hit.after()) or re.search(
                    r"(?:conda|mamba) (?:install|create)", hit.before(200)
                )
                kind = "from_conda" if by_conda else "listed"
                yield Fact(kind, _name(hit[1]), hit.number, trust)
    for hit in prose.find(rf"\b({_NAMES}){_EXTRAS}(?: \(?(?:gpu|nightly)\)?)?{IS}{_VERSION}"):
        # "tf32" is a number format, and a lone number after a name is as often a count.
        whole = "." in hit[3] or re.fullmatch(
            r"(?i)(?:tf|tensorflow|keras|(?:py)?torch|numpy)[123]|t(?:enso)?r?rt(?:[5-9]|1\d)",
            hit[1] + hit[3],
        )
        if whole and not hit.before().endswith(("-", "_")) and (trust := trust_in(hit)):
            yield from _package(hit, trust)
    for hit in text.find(r"\[TensorRT v(\d\d?)(\d\d)(\d\d)\]"):
        version = ".".join(str(int(hit[group])) for group in (1, 2, 3))
        if int(hit[1]) >= 10:
            yield Fact("package", version, hit.number, Trust.PRINTED, "tensorrt")
    seen = set()
    for hit in text.find(rf"\b({_GPU_PACKAGES})(?:_core)?\b{_EXTRAS}", 400):
        # A template's empty field is no sign of the package.
        asked_for = re.match(r"(?i) (?:version|installed)[^:]*:\W*(?:n/?a|none)?\W*$", hit.after())
        if (key := (_name(hit[1]), hit[2])) not in seen and not asked_for:
            seen.add(key)
            yield Fact("package", "", hit.number, Trust.FORMER, key[0])
            if hit[2]:
                yield Fact("extra", key[0], hit.number, Trust.STATED, hit[2].lower())


def _package(hit: Hit, trust: Trust) -> Iterator[Fact]:
    name, version = _name(hit[1]), hit[3].lower()
    if name == "torch":
        version = re.sub(r"\+cuda(\d+)\.(\d).*", r"+cu\1\2", version)
    # People write the build after the version in many ways: 2.1 cu118, 2.1 (cpu).
    tag = re.match(r"(?i)[ (+_-]{1,3}(cu\d{2,3}|cpu)\b(?! is)", hit.after())
    if tag and "+" not in version and name.startswith("torch"):
        version += f"+{tag[1].lower()}"
    yield Fact("package", version, hit.number, trust, name)
    if hit[2]:
        yield Fact("extra", name, hit.number, trust, hit[2].lower())


def origin_facts(text: Text, prose: Text) -> Iterator[Fact]:
    """Where packages came from, and what the user compiled with."""
    for hit in text.find(r"/whl/(?:nightly/)?(?:cu(\d\d?)(\d)|(cpu))\b", 1):
        yield Fact("index", hit[3] or f"{hit[1]}.{hit[2]}", hit.number, Trust.STATED)
    for hit in prose.find(r"\bpip3? install(?: -U| --upgrade)? [\"']?(?:py)?torch\b[^\n]*", 1):
        if not re.search(r" -f |-url|--find-links| -i |\+cu", hit[0]):
            yield Fact("index", "usual", hit.number, Trust.STATED)
    usual = (
        r"torch\S* [\d.]+ \(?(?:from|via|with) (?:pip|pypi)\b"
        r"|\b(?:default|pypi) (?:pip |pypi )?(?:wheel|build|index)"
    )
    for hit in prose.find(usual, 1):
        yield Fact("index", "usual", hit.number, Trust.HINTED)
    for hit in text.find(r"\bnvidia[-_](?:cublas|cuda[-_]runtime)(?:[-_]cu\d\d)?[ =-]+\d", 1):
        yield Fact("wheels", "", hit.number, Trust.PRINTED)
    for hit in text.find(r"Successfully opened (?:dynamic|CUDA) library (\S+)", 40):
        yield Fact("opened", hit[1], hit.number, Trust.PRINTED)
    own = (
        r"installed from[ :]*source\b|(?:own|custom|community|unofficial|source) (?:build|wheel)"
        r"|(?:buil[td]|building|compiled?|compiling) (?:py)?(?:torch|tensorflow|tf|jax\w*|onnx\w+)"
        r"[ \d.]* (?:myself|from source|with|against)|(?:torch|tensorflow|tf)[ \d.]* (?:wheel from"
        r"|(?:is |was )?(?:built|compiled) from source)|\bngc\b|nvidia-tensorflow|\+nv\d"
        r"|(?:conda|mamba) install[^\n]* tensorflow"
    )
    if hit_own := prose.first(own):
        yield Fact("own_build", "", hit_own.number, Trust.STATED)
    for hit in text.find(r"TORCH_CUDA_ARCH_LIST[ =:]+[\"']?(\d[\d.;, a]*(?:\+PTX[\d.;, a]*)*)", 5):
        yield Fact("arch_list", hit[1].strip(", ."), hit.number, Trust.STATED)
    flag = r"-(?:arch[ =]+(?:to )?(?:sm|compute)_\d+[af]?|gencode[ =]+arch=compute_\w+,code=\S+)"
    for hit in text.find(flag, 40):
        yield Fact(
            "arch_flag", hit[0].replace(" to ", " ").rstrip(",.)`"), hit.number, Trust.STATED
        )
