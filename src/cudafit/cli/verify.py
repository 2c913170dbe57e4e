"""cudafit verify"""

import click

from cudafit.cli.formats import Output, emit, output_options
from cudafit.cli.help import WithHeadings
from cudafit.cli.output import progress_bar
from cudafit.model.probe_run import TIMEOUT, Device


@click.command(cls=WithHeadings)
@click.option("--python", metavar="PATH", help="The interpreter or environment to try.")
@click.option(
    "--device",
    type=click.Choice(["gpu", "cpu"], case_sensitive=False),
    default="gpu",
    help="With cpu, the same probes run without a GPU.",
)
@click.option(
    "--timeout",
    type=float,
    default=TIMEOUT,
    metavar="SECONDS",
    help=f"How long each probe, and the driver, may take; {TIMEOUT:g} unless given.",
)
@output_options
def verify(python: str | None, device: Device, timeout: float, output: Output) -> int:
    """Does it really compute the right numbers on the GPU?

    It runs a tiny kernel through the driver. Then it imports each of torch, TensorFlow, JAX, ONNX
    Runtime and CuPy that is installed, has it multiply, convolve, solve and train on each visible
    GPU, and compares the numbers with the CPU's. A crash or a hang is reported like any result.

    \b
    Examples:
      cudafit verify
      cudafit verify --python ~/envs/train --timeout 1800
      cudafit verify --device cpu
    """
    from cudafit.api import verify as api
    from cudafit.render.verify import verify_view

    with progress_bar(lead="") as progress:
        result = api.verify(python, device=device, timeout=timeout, progress=progress)
    emit(verify_view(result, output.verbose), output)
    return int(result.report.fails(output.strict))
