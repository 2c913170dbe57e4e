"""Sets variables in an environment's activation scripts. No shell profile is touched."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cudafit.apply.journal import digest
from cudafit.apply.write import write_bytes
from cudafit.export.activation import on_activation, on_deactivation, venv_script
from cudafit.model.action import SetVariable
from cudafit.model.errors import InputError
from cudafit.schema.undo import EditedFile

_USUAL_MODE = 0o644


class Hook(NamedTuple):
    edit: EditedFile
    content: bytes


def hooks_for(changes: Sequence[SetVariable], prefix: str, conda: bool) -> list[Hook]:
    """Nothing is written yet."""
    if not changes:
        return []
    hooks = []
    names = [f"etc/conda/{event}.d/cudafit.sh" for event in ("activate", "deactivate")]
    for name in names if conda else ["bin/activate"]:
        path = Path(prefix, name)
        original, mode = None, _USUAL_MODE
        try:
            if path.exists():
                original, mode = path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        text = os.fsdecode(original or b"")
        if not conda:
            text = venv_script(text, changes, prefix)
        else:
            text += on_activation(changes, prefix) if name == names[0] else on_deactivation(changes)
        content = os.fsencode(text)
        edit = EditedFile(path=name, original=original, mode=mode, after=digest(content))
        hooks.append(Hook(edit, content))
    return hooks


def write_hooks(hooks: Sequence[Hook], prefix: str) -> None:
    for edit, content in hooks:
        path = Path(prefix, edit.path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make {path.parent}: {error.strerror}") from error
        write_bytes(str(path), content, edit.mode)
