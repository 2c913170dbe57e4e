"""A missing name or module that a person quotes inside a sentence, or without its library."""

import re
import sys
from collections.abc import Iterator

from cudafit.catalog.messages import distribution_in_log, module_behind
from cudafit.model.log_match import LogMatch
from cudafit.sources.log.blame import out_of_step
from cudafit.sources.log.text import Text

_MISSING = (
    r"cannot import name \W?(?P<name>\w+)(?:\W? from \W?(?P<module>\w+))?"
    r"|module \W?(?P<holder>\w+)[\w.]*\W? has no attribute"
    r"|\Wmodule\W object has no attribute \W?(?P<attribute>\w+)"
    r"|no module named \W?(?P<parent>\w+)\.\w"
)
_MOST_LINES = 5


def quoted_mismatch(text: Text) -> LogMatch | None:
    """The module must be a library's. The program's own modules lack names for other reasons."""
    for hit in text.find(_MISSING, _MOST_LINES):
        said = dict(hit.values())
        stated = said.get("module") or said.get("holder") or said.get("parent")
        owners = [stated] if stated else _owners(text, said.get("name") or said["attribute"])
        owner = next((each for each in owners if _is_a_library(text, each)), None)
        if owner and "circular" not in hit.line and "partially" not in hit.line:
            return out_of_step(owner, hit.evidence())
    return None


def _owners(text: Text, name: str) -> Iterator[str]:
    """The top modules of the imports and the dotted paths that lead to the name."""
    imported = rf"from (\w+)[\w.]* import [\w, (]*\b(?-i:{name})\b"
    dotted = rf"(?:^|[^\w.])(\w+)\.(?:\w+\.)*(?-i:{name})\b"
    for hit in text.find(f"{imported}|{dotted}", _MOST_LINES):
        yield module_behind(hit.first())


def _is_a_library(text: Text, module: str) -> bool:
    """One that the catalog lacks counts if the writer gives its version."""
    if module in sys.stdlib_module_names:
        return False
    with_version = rf"{re.escape(module)} ?(?:==|version(?: is|:)?|版本[是为]?) ?v?\d+\.\d"
    return bool(distribution_in_log(module) or text.first(with_version))
