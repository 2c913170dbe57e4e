"""The GPUs that a text names."""

import re
from collections.abc import Iterator
from functools import cache

from cudafit.catalog.nvidia.cuda import architecture
from cudafit.catalog.nvidia.gpus import GpuModel, by_name
from cudafit.model.machine import Gpu
from cudafit.model.version import Version
from cudafit.sources.log.facts import Fact, Facts, Trust, trust_in_prose
from cudafit.sources.log.text import Text

_DETAILS = r"(?:[ -]?(?:ti|super|ada|laptop|mobile|max-q|sxm\d?|pcie|nvl|\d{1,3} ?gb)\b)*"
_BRANDED = (
    r"\b(?:nvidia[ _]?)?(?:(?:geforce|quadro|tesla|rtx|gtx|gt)[ _-]?)+(?:pro ?)?"
    r"(?:[a-z]{1,2} ?)?\d{1,4}(?:[a-z]{0,2}|super|tisuper)\b"
    r"|\b(?:(?:geforce|gtx) )*titan(?: ?(?:xp|x|v|rtx|black|z)\b)?(?: \(?pascal)?"
    r"|\bjetson[ -]?(?:(?:agx|orin|xavier|nano|nx|tx[12]|tk1|thor)\b[ -]?)+|\bdgx[ -]spark"
    r"|\b(?:agx |orin |xavier )(?:orin|xavier|nano|nx|thor)\b|\bnvidia (?:xavier|orin)\b"
    r"|\bnvidia (?:[abhlt]|g[bh])\d{1,4}[a-z]?\b"
)
_BARE = (
    r"\b(?:(?:[1-5]0[5-9]0|16[356]0|9[5-8]0 ?ti|7[58]0 ?ti|9[2-8]0mx?|mx ?[1-5][1-7]0)"
    r"(?:ti|s|super|d|[gr]tx)?"
    r"|k[248]0[mcx]?|m[46]0|p(?:4|40|100|[1-6]000)|v100s?|t4|a(?:10g?|16|30|40|[18]00|[2456][05]00)"
    r"|h(?:20|[128]00)|l(?:4|20|40s?)|g?b[123]00|gb10|gh200)\b"
)
# A bare number that counts or measures something is no GPU.
_COUNTED_BEFORE = re.compile(r"(?:[\d.:=_#(\[/-]|\dx|line |size |port |step |of |\d, ?)$", re.I)
_COUNTED_AFTER = re.compile(
    r"[.:,/x-]\d|, \d+[,)\]]| ?(?:[mk]i?b|p\b|steps|iter|images|epoch)", re.I
)
_SERIES = {"10": "1080", "16": "1660", "20": "2080", "30": "3080", "40": "4080", "50": "5080"}
_CAPABILITIES = (
    r"compute[ _]?capability(?:[ :=\"']| of | is )*\(?(\d\d?)(?:\.|, )(\d)\b",
    r"major[:=] ?(\d\d?),? minor[:=] ?(\d)\b",
    r"(?:\.target |gpu-name[= ]|\b(?:on|my|is|card \(|gpu \() ?)sm_(\d\d?)(\d)a?\b",
    r"CUDA ?[:=] (\d\d?)\.(\d)\. CUDA Toolkit",
    r"Please NOTE: device: \d+, CUDA Capability: (\d\d?)(\d)\b",
    r"(?:with|is of) cuda capability (?:sm_)?(\d\d?)\.?(\d)\b",
)
_AMD_RUNTIME = r"ROCm available: True|\d ROCm devices|Device \d: (?:AMD|Radeon)"
_MOST_NAMES = 40


@cache
def _model(name: str) -> GpuModel | None:
    name = re.sub(r"(?i)^(\d+) ?([gr]tx)", r"\2 \1", name)
    words = re.sub(r"(?i)jetson nx", "Xavier NX", name).replace("_", " ").split()
    tries = (" ".join(words[:length]) for length in range(len(words), 0, -1))
    return next(filter(None, map(by_name, tries)), None)


def gpu_facts(text: Text, prose: Text) -> Iterator[Fact]:
    in_prose = {}
    for hit in prose.find(f"(?:({_BRANDED})|{_BARE}){_DETAILS}", _MOST_NAMES):
        before = re.sub(r"(?i)(?:gpu|card|device)s? ?\w* ?[:=(]$|[a-z]/$| \($", "", hit.before())
        counted = _COUNTED_BEFORE.search(before) or _COUNTED_AFTER.match(hit.after())
        in_name = before.endswith(("_", "/", "-", ".")) and not before.endswith(". ")
        if not hit[1] and (counted if hit[0].isdigit() else in_name):
            continue
        is_labelled = re.search(r"(?i)(?:gpu|device|card)\w*\W{1,5}$", hit.before())
        if hit.voice == "printed" and (hit[1] or hit[0].isdigit() or not is_labelled):
            continue
        # nvidia-smi shows a GPU's power state as P4.
        if model := None if "W /" in hit.after() and not hit[1] else _model(hit[0]):
            in_prose[hit.number, model.capability] = trust = trust_in_prose(hit)
            if trust and re.search(r"^\| +\d+ +$|GPU \d: $|name[:=] ?'?$", hit.before()):
                trust = Trust.PRINTED
            if trust:
                yield Fact("gpu", str(model.capability), hit.number, trust, model.name)
    for hit in text.find(f"(?:{_BRANDED}){_DETAILS}", _MOST_NAMES):
        model = None if "e.g" in hit.before() else _model(hit[0])
        if model and (hit.number, model.capability) not in in_prose:
            yield Fact("gpu", str(model.capability), hit.number, Trust.PRINTED, model.name)
    for hit in prose.only("said").find(
        r"\b(?:(?:rtx|gtx) ?([1-5]0|16)(?:00)?[ -]?(?:series|xx)|([2-5]0)[ -]series)"
    ):
        if model := _model(_SERIES[hit[1] or hit[2]]):
            name = f"GeForce {hit[1] or hit[2]} series"
            yield Fact("gpu", str(model.capability), hit.number, Trust.HINTED, name)
    # AMD's runtime gives its own GPUs such numbers too.
    for pattern in () if text.first(_AMD_RUNTIME) else _CAPABILITIES:
        for hit in text.find(pattern, _MOST_NAMES):
            around = hit.before(40) + " " + hit.after(14)
            needed = re.search(
                r"(?i)requir|minimum|least|support|or (high|lat|ab|gre|new)|\+|_info\(", around
            )
            if not needed:
                yield Fact("capability", f"{hit[1]}.{hit[2]}", hit.number, Trust.PRINTED)


def gpus_of(facts: Facts) -> tuple[Gpu, ...] | None:
    """One of each capability. What a program printed beats what a person remembers."""
    printed = [f for f in facts.best("capability") if architecture(Version(f.value))]
    names = {fact.value: fact for fact in reversed(facts.of("gpu"))}
    best = facts.best("gpu")
    # Below a title that names one GPU, others are named for comparison.
    in_title = [fact for fact in best if fact.line == 1 and fact.trust == Trust.STATED]
    chosen = {fact.value: names.get(fact.value, fact) for fact in printed or in_title or best}
    gpus = (Gpu(f.detail or f"GPU {cc}", Version(cc), facts.origin(f)) for cc, f in chosen.items())
    return tuple(gpus) or None


def gpu_named(name: str, line: int) -> Iterator[Fact]:
    if model := _model(name):
        yield Fact("gpu", str(model.capability), line, Trust.PRINTED, model.name)
