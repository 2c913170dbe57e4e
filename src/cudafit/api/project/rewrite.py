"""Rewrites the architecture flags in a file's text. Everything else in it stays as it is."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from cudafit.model.code import Fatbins, target
from cudafit.model.project import ArchFlagGroup, Flag
from cudafit.model.version import Version
from cudafit.rules.project.flags import is_specialised, level
from cudafit.sources.project.builds import read_settings

_BETWEEN = re.compile(r"[\s\\^,;]*")
_Edit = tuple[int, int, str]


class Goal(NamedTuple):
    gpus: Sequence[Version]
    refused: Callable[[Fatbins], Sequence[Version]]
    """The targets among these that the toolkit cannot compile."""

    def is_met(self, flag_group: ArchFlagGroup) -> bool:
        runs = all(level(flag_group, gpu) != "none" for gpu in self.gpus)
        return runs and not self.refused(flag_group.images(chosen=False))


class Unsafe(Exception):
    """The reason why a group of flags cannot be edited safely."""


def rewritten(text: str, language: str, index: int, goal: Goal) -> str:
    """Fixes the flag group at that index. The result is parsed again, and must meet the goal."""
    before = read_settings("", text, language).flag_groups
    flag_group = before[index]
    try:
        new = text
        for start, end, words in sorted(_edits(text, flag_group, goal), reverse=True):
            new = new[:start] + words + new[end:]
        after = read_settings("", new, language).flag_groups
        if len(after) != len(before) or not goal.is_met(after[index]):
            raise Unsafe("it has no room for the targets that are needed")
    except Unsafe:
        if goal.is_met(flag_group):
            return text
        raise
    return new


def _edits(text: str, flag_group: ArchFlagGroup, goal: Goal) -> list[_Edit]:
    free = [flag for flag in flag_group.flags if not flag.chosen]
    bad = [flag for flag in free if goal.refused(flag.images)]
    kept = [target(name) for f in flag_group.flags if f not in bad for name in f.images.sass]
    kept += (target(name) for images in flag_group.elsewhere for name in images.sass)
    able = [gpu for gpu in goal.gpus if not goal.refused(_images(gpu))]
    todo = [gpu for gpu in able if not any(each.serves(gpu) for each in kept)]
    todo = [] if flag_group.computed and kept else todo
    if not (bad or todo):
        return []
    if not able:
        raise Unsafe("the toolkit does not know this GPU")
    if not free:
        raise Unsafe("conditions in the build choose among its targets")
    if is_specialised(flag_group):
        raise Unsafe("it asks for features that only one kind of GPU has")
    if any(flag.form == "fixed" for flag in bad or free):
        raise Unsafe("its target is put together from several parts")
    hosts = [f for f in free if f.form == "arch" or (f.form == "item" and f.images.sass)]
    if len(flag_group.flags) == 1 and (not hosts or _is_one_argument(text, free[0])):
        # With room for one target, the oldest GPU's PTX serves the others.
        return [(free[0].start, free[0].end, _retargeted(text, free[0], able[0]))]
    edits = []
    if hosts and todo:
        edits.append(_extended(text, flag_group, hosts[-1], hosts[-1] in bad, todo))
        bad, todo = [flag for flag in bad if flag != hosts[-1]], []
    for run in _runs(text, free):
        edits += _without(text, run, bad, todo, able[-1])
    return edits


def _is_one_argument(text: str, flag: Flag) -> bool:
    """CMake would spread a list over the arguments that follow a property's name."""
    name = re.search(r"(?i)set\s*\(\s*(\w+)\s+\"?$", text[max(flag.start - 200, 0) : flag.start])
    return bool(name and re.search(rf"\bPROPERTIES\b[^)]*\s\$\{{{name[1]}\}}", text))


def _images(gpu: Version) -> Fatbins:
    return Fatbins((f"sm_{gpu.major}{gpu.minor}",))


def _retargeted(text: str, flag: Flag, gpu: Version) -> str:
    number, written = f"{gpu.major}{gpu.minor}", text[flag.start : flag.end]
    for pattern, value in (
        (r"(?:(?<=sm_)|(?<=compute_))\d+[af]?", number),
        (r"\d+\.\d[af]?", str(gpu)),
        (r"\d+[af]?", number),
    ):
        if re.search(pattern, written):
            return re.sub(pattern, value, written)
    # torch's names for generations stand for their PTX too.
    return f"{gpu}+PTX"


def _extended(
    text: str, flag_group: ArchFlagGroup, host: Flag, refused: bool, gpus: list[Version]
) -> _Edit:
    written = text[host.start : host.end]
    words = [_retargeted(text, host, gpus[0]) if refused else written]
    quote = written[0] if written[0] in "'\"" else ""
    for gpu in gpus[1:] if refused and host.images.sass else gpus:
        number = f"{gpu.major}{gpu.minor}"
        gencode = f"{quote}-gencode=arch=compute_{number},code=sm_{number}{quote}"
        words.append(gencode if host.form == "arch" else _retargeted(text, host, gpu))
    run = next(run for run in _runs(text, flag_group.flags) if host in run)
    if len(run) > 1:
        return host.start, host.end, text[run[-2].end : run[-1].start].join(words)
    around = host.quote if len(words) > 1 else ""
    return host.start, host.end, around + host.joiner.join(words) + around


def _runs(text: str, flags: Sequence[Flag]) -> list[list[Flag]]:
    """Flags with nothing but separators between them."""
    runs = [[flag] for flag in flags[:1]]
    for last, flag in pairwise(flags):
        listed = {last.form, flag.form} <= {"item", "arch"}
        if listed and _BETWEEN.fullmatch(text, last.end, flag.start):
            runs[-1].append(flag)
        else:
            runs.append([flag])
    return runs


def _without(
    text: str, run: list[Flag], bad: list[Flag], todo: list[Version], gpu: Version
) -> list[_Edit]:
    staying = [flag for flag in run if flag not in bad]
    if not staying and not todo and (span := _whole(text, run)):
        return [(*span, "")]
    edits = []
    if not staying:
        # The list may not be empty, and naming a target twice does no harm.
        staying = run[-1:]
        new = _retargeted(text, run[-1], todo.pop(0) if todo else gpu)
        edits.append((run[-1].start, run[-1].end, new))
    gone = ((a, b) for a, b in pairwise(run) if a in bad and a.end <= staying[-1].start)
    edits += [(a.start, b.start, "") for a, b in gone]
    return [*edits, (staying[-1].end, run[-1].end, "")] if staying[-1] != run[-1] else edits


def _whole(text: str, run: list[Flag]) -> tuple[int, int] | None:
    """The span that takes a whole run of nvcc's flags out, where something valid remains."""
    start, end = run[0].start, run[-1].end
    if run[0].form not in ("item", "arch") or not text[start:end].lstrip("'\"").startswith("-"):
        return None
    line_start, line_end = text.rfind("\n", 0, start) + 1, text.find("\n", end) + 1
    if line_end and re.fullmatch(r"\w+\s*\+=\s*", text[line_start:start] + text[end:line_end]):
        return line_start, line_end
    if run[0].joiner == " ":
        return start, end
    comma = re.match(r",[ \t]*", text[end : end + 80])
    return (start, end + comma.end()) if comma else None
