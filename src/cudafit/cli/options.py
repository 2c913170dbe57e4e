"""The options that describe a machine."""

import functools
import os
from collections.abc import Callable
from typing import Any

import click

from cudafit.api.options import SYSTEMS, Machine, parse_overrides
from cudafit.cli.help import MachineOption

Command = Callable[..., int]


def _set_timeout(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value is not None:
        from cudafit.host.host import TIMEOUT_VARIABLE, parse_timeout

        os.environ[TIMEOUT_VARIABLE] = str(parse_timeout(value, "--timeout"))


timeout_option = click.option(
    "--timeout",
    metavar="SECONDS",
    expose_value=False,
    callback=_set_timeout,
    help="How long to wait for the driver; 10 by default.",
)
_describing = functools.partial(click.option, cls=MachineOption)
_MACHINE = (
    _describing(
        "--gpu",
        multiple=True,
        metavar="GPU",
        help='Such as "RTX 4090", 8.9 or sm_89. May be repeated.',
    ),
    _describing("--driver", metavar="VERSION", help="The NVIDIA driver, such as 535.183.01."),
    _describing("--os", metavar="SYSTEM", help=f"One of {', '.join(SYSTEMS)}."),
    _describing("--arch", metavar="ARCH", help="The processor: x86_64, aarch64 or ppc64le."),
    _describing("--python-version", metavar="VERSION", help="Such as 3.11."),
    _describing("--cuda", metavar="VERSION", help="The CUDA toolkit that is installed there."),
    _describing("--cudnn", metavar="VERSION", help="The cuDNN that is installed there."),
    _describing("--snapshot", metavar="FILE", help="A file that `cudafit snapshot` wrote there."),
    timeout_option,
)


def machine_options(command: Command) -> Command:
    """The command gets them as one argument, `described`."""

    @functools.wraps(command)
    def with_machine(**values: Any) -> int:
        given = {name: values.pop(name) for name in Machine.__annotations__}
        return command(overrides=parse_overrides(**given), **values)

    return with_options(_MACHINE, with_machine)


def with_options(options: tuple[Callable[[Command], Command], ...], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


ignore_option = click.option(
    "--ignore",
    metavar="PACKAGE|CODE",
    multiple=True,
    help="Report its findings only as notes. May be repeated.",
)
