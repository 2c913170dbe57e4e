"""Cuts the long lists of a document, so that a model can read it. It keeps its schema."""

from collections import Counter
from typing import Any

# Each of these has its most important entries first. Commands and actions are never cut.
_MOST = {"findings": 6, "consequences": 3, "evidence": 6, "fixes": 2, "other_causes": 2}
_MOST |= {"other_setups": 2, "unrecognised": 5, "gaps": 10, "differences": 20}
_MOST |= {"binaries": 10, "wheels": 10, "flags": 10, "stale": 10}
_MOST_NOTES = 2


def shortened(document: dict[str, Any]) -> dict[str, Any]:
    """If anything was cut, `left_out` says how many entries, by the name of their list."""
    left_out: Counter[str] = Counter()

    def short(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: short(key, each) for key, each in value.items()}
        if not isinstance(value, list):
            return value
        kept = _by_importance(name, value)[: _MOST.get(name)]
        left_out[name] += len(value) - len(kept)
        return [short("", each) for each in kept]

    found: dict[str, Any] = short("", document)
    return found | ({"left_out": dict(+left_out)} if +left_out else {})


def _by_importance(name: str, entries: list[Any]) -> list[Any]:
    if name == "findings":
        notes = [each for each in entries if each["severity"] == "note"]
        return [each for each in entries if each["severity"] != "note"] + notes[:_MOST_NOTES]
    if name == "binaries" and len(entries) > _MOST[name]:
        return sorted(entries, key=lambda each: -each["fatbins"])
    return entries
