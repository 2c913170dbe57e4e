"""Variables that an environment sets when it is activated, and puts back when it is left."""

import shlex
from collections.abc import Mapping, Sequence

from cudafit.export.shell import edit
from cudafit.model.action import SetVariable

_DEACTIVATE = "deactivate () {\n"


def can_be_kept(change: SetVariable) -> bool:
    """Entries to remove come from the user's profile, and conda rewrites PATH itself."""
    return bool(change.first) and change.name != "PATH"


def on_activation(changes: Sequence[SetVariable], prefix: str) -> str:
    lines = ["# Added by cudafit."]
    for change in changes:
        name, old = change.name, f"_CUDAFIT_OLD_{change.name}"
        # The mark tells a variable that was empty from one that was not set.
        lines.append(f'[ -n "${{{old}+x}}" ] || export {old}="${{{name}+set:}}${{{name}-}}"')
        lines.append(edit(change, "posix", None, shlex.quote(prefix)))
    return "".join(f"{line}\n" for line in lines)


def on_deactivation(changes: Sequence[SetVariable], indent: str = "") -> str:
    lines = ["# Added by cudafit."]
    for change in changes:
        name, old = change.name, f"_CUDAFIT_OLD_{change.name}"
        lines += [
            f'if [ -n "${{{old}+x}}" ]; then',
            f"    unset {name}",
            f'    [ -z "${old}" ] || export {name}="${{{old}#set:}}"',
            f"    unset {old}",
            "fi",
        ]
    return "".join(f"{indent}{line}\n" for line in lines)


def venv_script(script: str, changes: Sequence[SetVariable], prefix: str) -> str:
    """A venv has no hooks, so the lines are appended to its bin/activate."""
    script = script.replace(_DEACTIVATE, _DEACTIVATE + on_deactivation(changes, "    "), 1)
    return f"{script}\n{on_activation(changes, prefix)}"


def once_active(
    variables: Mapping[str, str], changes: Sequence[SetVariable], prefix: str, separator: str = ":"
) -> dict[str, str]:
    """What `on_activation` makes of these variables."""
    after = dict(variables)
    for change in changes:
        first = [f"{prefix}/{entry}" if change.inside else entry for entry in change.first]
        if change.option:
            after[change.name] = change.option + first[0]
        else:
            after[change.name] = separator.join(filter(None, [*first, after.get(change.name)]))
    return after
