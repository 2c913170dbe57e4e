"""Does this Python environment, or a container image, fit this machine?"""

from collections.abc import Sequence
from pathlib import Path

from cudafit.host.host import Host
from cudafit.model.environment import Environment
from cudafit.model.errors import InputError
from cudafit.model.machine import NO_OVERRIDES, MachineOverrides
from cudafit.model.progress import Progress
from cudafit.model.report import Report
from cudafit.sources.target import read_start

_EXAMPLE = Path(__file__).parent.parent / "example.json"


def check(
    python: str | None = None,
    overrides: MachineOverrides = NO_OVERRIDES,
    *,
    example: bool = False,
    image: str | None = None,
    ignore: Sequence[str] = (),
    host: Host | None = None,
    progress: Progress | None = None,
) -> Report:
    from cudafit.sources.machine.overrides import apply_overrides, for_image
    from cudafit.sources.settings import with_ignored

    # A misspelt GPU is refused before anything slow begins.
    apply_overrides(Environment(), overrides)
    if example and overrides.snapshot is not None:
        raise InputError("--example judges a recording of its own, so it takes no --snapshot")
    host = host or Host.here()
    if example:
        from cudafit.schema.snapshot_file import decode

        env = decode(_EXAMPLE.read_bytes())
    elif image is not None:
        from cudafit.sources.image.container import read_container

        env = read_container(host, image, for_image(overrides), python, progress)
    else:
        env = read_start(host, overrides, python, progress, meanwhile=_prepare_report)
    env = with_ignored(env, ignore, host, host.cwd)
    from cudafit.api.fixes import add_fixes
    from cudafit.evaluate import evaluate

    return add_fixes(evaluate(apply_overrides(env, overrides)))


def _prepare_report() -> None:
    """Loading the rules and the wording takes about as long as the driver takes to answer."""
    import packaging.markers  # noqa: F401

    import cudafit.api.fixes
    import cudafit.evaluate
    import cudafit.render.check
    import cudafit.render.text  # noqa: F401
