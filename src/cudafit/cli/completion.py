"""What Tab offers for a value. It is imported only while a shell asks."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem


def _codes() -> Iterable[str]:
    from cudafit.rules.codes import pages

    return pages()


def _packages() -> Iterable[str]:
    from cudafit.catalog.lookup import has_builds
    from cudafit.catalog.specs import specs

    return filter(has_builds, (spec.name for spec in specs()))


def _systems() -> Iterable[str]:
    from cudafit.api.options import SYSTEMS

    return SYSTEMS


# By the parameter's name. Every other text is a path.
_WORDS: dict[str, Callable[[], Iterable[str]]] = {
    "code": _codes,
    "requirements": _packages,
    "os": _systems,
    "arch": lambda: ("x86_64", "aarch64", "ppc64le"),
    **dict.fromkeys(("gpu", "driver", "python_version", "cuda", "cudnn", "slurm"), tuple),
}


class _Completing(click.types.StringParamType):
    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        if words := _WORDS.get(param.name or ""):
            return [CompletionItem(word) for word in words() if word.startswith(incomplete)]
        return [CompletionItem(incomplete, type="dir" if param.name == "folder" else "file")]


def complete_values(command: click.Command) -> None:
    """Click itself completes commands, options and choices."""
    for parameter in command.params:
        if parameter.type in (click.STRING, click.UNPROCESSED):
            parameter.type = _Completing()
