"""What a text says of the system, Python, the driver, the compilers and the three "CUDA versions".

Those are `driver_cuda`, `toolkit` or `nvcc`, and `built_cuda` (the framework's). Where a
person writes just "CUDA", the kind is `cuda`.
"""

import re
from collections.abc import Iterator

from cudafit.catalog.messages import machine_signs, message_named
from cudafit.model.log_match import LogMatch
from cudafit.sources.log.facts import Fact, Trust, trust_in_prose
from cudafit.sources.log.gpus import gpu_named
from cudafit.sources.log.text import Hit, Text

IS = r"(?:[ :=|_*\"'(-]|\b(?:versions?|ver|is|to|now|of|says|shows|release)\b|版本|是|为)*v?"
"""What stands between a name and its version."""
_PLACEHOLDERS = {
    "is": IS,
    "cuda": r"((?:[6-9]|1\d)(?:\.\d\b)?)",
    "driver": r"([3-9]\d\d(?:\.\d{1,3}){0,2})\b",
    "python": r"((?:2\.[67]|3\.(?:[12]\d|[3-9]))(?:\.\d\d?)?)\b",
    "cudnn": r"((?:[5-9]|1\d)(?:\.\d+){0,3}\b|[5-9]\d{3,4}\b)",
}
_IS_A_LIMIT = re.compile(
    r"\+(?:$|[,.)]| (?:is|or|to|for|and)\b)| or (?:old|new|lat|ear|high|low)| and (?:ab|up)"
)
_FROM_GROUPS = {"toolkit": "nvcc", "cudnn_loaded": "cudnn"}
_FROM_GROUPS |= {name: name for name in "driver driver_cuda gcc built_cuda cudnn_built".split()}


def version_facts(text: Text, prose: Text) -> Iterator[Fact]:
    """What a person states is sought only in prose."""
    for sign, pattern in ((row, each) for row in machine_signs() for each in row.patterns):
        pattern = re.sub(r"\{([a-z]+)\}", lambda found: _PLACEHOLDERS[found[1]], pattern)
        is_stated, kind = sign.trust == "stated", sign.kind
        for hit in (prose if is_stated else text).find(pattern, 10 if sign.value else 30):
            is_path = kind in ("prefix", "executable")
            value = sign.value or (hit.first() if is_path else dotted(kind, hit.first()))
            trust = trust_in_prose(hit) if is_stated else Trust[sign.trust.upper()]
            is_limit = is_stated and not sign.value and _IS_A_LIMIT.match(hit.after())
            by_smi = kind == "cuda" and re.search(r"(?i)smi\b[^,;]*$|driver.*\($", hit.before())
            if not (value and trust) or is_limit or _is_within(hit, sign.not_within):
                continue
            if not (is_stated and _is_other_number(hit, value)):
                yield Fact("driver_cuda" if by_smi else kind, value, hit.number, trust)


def _is_within(hit: Hit, pattern: str) -> bool:
    before = hit.before()
    around = re.finditer(pattern, before + hit[0] + hit.after(), re.IGNORECASE) if pattern else ()
    return any(each.start() <= len(before) < each.end() for each in around)


def _is_other_number(hit: Hit, value: str) -> bool:
    """A device's index, a bound, the version of absl-py or of Python's compiler, or a count."""
    is_count = hit.voice == "printed" and value.isdigit() and len(value) < 3
    is_pythons = hit.before().endswith("[") and hit[0].startswith(("GCC", "Clang"))
    is_bound = re.search(r"(?:<|[^-=]>)=?$", hit.before())
    is_packages = hit[0].lower().startswith("py") and hit.before().endswith(("-", "_", "."))
    is_index = re.match(r"(?i)cuda:\d+(?![\d.])", hit[0])
    return bool(is_count or is_pythons or is_bound or is_packages or is_index)


def match_facts(log_matches: tuple[LogMatch, ...]) -> Iterator[Fact]:
    """What the named groups of known messages state."""
    for log_match in log_matches:
        line = log_match.evidence.line or 0
        if package := message_named(log_match.name).printed_by:
            yield Fact("package", "", line, Trust.FORMER, package)
        if log_match.name == "compiling":
            yield Fact("compiling", "", line, Trust.STATED)
        for group, text in log_match.values:
            if group == "gpu":
                yield from gpu_named(text, line)
            elif group == "capability" and (found := re.search(r"(\d\d?)[._, ]*(\d)(?!\d)", text)):
                yield Fact("capability", f"{found[1]}.{found[2]}", line, Trust.PRINTED)
            elif (kind := _FROM_GROUPS.get(group)) and (value := dotted(kind, text)):
                yield Fact(kind, value, line, Trust.PRINTED)
            elif group in ("missing", "targets", "package"):
                own = text.lower() if text.endswith(".DLL") else text
                yield Fact(f"named_{group}", own, line, Trust.PRINTED)


def dotted(kind: str, text: str) -> str | None:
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
    if kind in ("driver_cuda", "nvcc", "built_cuda") and number > 79:
        if number > 4999:
            return f"{number // 1000}.{number % 1000 // 10}"
        return "{}.{}".format(*divmod(number, 100 if number > 999 else 10))
    return found[0]
