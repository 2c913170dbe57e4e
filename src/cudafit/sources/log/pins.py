"""Recognises a text that is nothing but a short list of pinned requirements."""

import re

from cudafit.catalog.specs import spec_of
from cudafit.model.ranges import exact_version
from cudafit.model.requirement import Requirement, parse_requirement
from cudafit.sources.log.text import Line
from cudafit.sources.requirements import entries

# The listing of any real environment has at least so many packages that the catalog lacks.
_FEWEST_IN_A_LISTING = 8
_STARTS_AS_A_PIN = re.compile(r"[\w.-]+\s*[\[(=]")


def pinned_requirements(lines: list[Line]) -> list[Requirement]:
    """None of them, if the text is anything else: a log, or the output of `pip freeze`."""
    if len(lines) > 100:
        return []
    texts = [text for _, text in entries("\n".join(line.text for line in lines))]
    # The parser is slow to load, and a look at the lines rules out nearly every log.
    if not all(map(_STARTS_AS_A_PIN.match, texts)):
        return []
    found = [*map(parse_requirement, texts)]
    pins = [each for each in found if each and exact_version(each.specifier) and not each.marker]
    others = sum(not spec_of(each.name).name for each in pins)
    is_about_gpus = any(spec_of(each.name).has_gpu_code for each in pins)
    is_a_list = len(pins) == len(found) and others < _FEWEST_IN_A_LISTING
    return pins if is_a_list and is_about_gpus else []
