"""What a setup saves in the project, so that a later run, a colleague or an image gets the same."""

import hashlib
import json
import os
from collections.abc import Iterable

import msgspec

from cudafit.apply.edits import content, inside
from cudafit.apply.installer import refuse_odd
from cudafit.model.errors import InputError
from cudafit.model.project_setup import HOME
from cudafit.model.text import decoded
from cudafit.model.version import Version
from cudafit.schema.saved_setup import FORMAT, SavedSetup

SAVED = f"{HOME}/setup.json"


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()[:32]


def read_saved(root: str) -> SavedSetup | None:
    if (data := content(inside(root, SAVED))) is None:
        return None
    try:
        fields = json.loads(decoded(data))
        stated = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(stated, int) and stated > FORMAT:
            raise InputError(f"{SAVED} was written by a newer cudafit; upgrade this one")
        saved = msgspec.convert(fields, SavedSetup)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{SAVED} cannot be read ({error}); delete it to choose afresh") from error
    texts = (*saved.gpu_pins, *saved.added, *saved.pins, *saved.built_later)
    refuse_odd(texts)
    if any(own and str(Version.find(own)) != own for own in (saved.python, saved.toolkit)):
        raise InputError(f"{SAVED} has a version that is none; delete it to choose afresh")
    return saved


def encoded(saved: SavedSetup) -> bytes:
    return msgspec.json.format(msgspec.json.encode(saved), indent=1) + b"\n"
