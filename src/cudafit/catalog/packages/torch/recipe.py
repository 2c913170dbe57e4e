"""The steps that build PyTorch from source. recipes.toml has the toolkits of each release."""

from cudafit.model.machine import Machine
from cudafit.model.plan import BuildSteps
from cudafit.model.version import Version


def build_steps(
    release: tuple[int, ...],
    cuda: Version,
    cudnn: Version | None,
    gpus: list[Version],
    machine: Machine,
) -> BuildSteps:
    pip = ("python", "-m", "pip", "install")
    variables = {"USE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": ";".join(map(str, gpus))}
    needs = (*pip, "-r", "requirements.txt", "cmake", "ninja")
    return variables, (needs, (*pip, "--no-build-isolation", "-v", "."))
