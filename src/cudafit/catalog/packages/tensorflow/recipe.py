"""The steps that build TensorFlow from source. recipes.toml has the sources for each era."""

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
    windows, flags = machine.os == "windows", machine.cpu_flags
    # With the CPU unknown, the compiler's own default runs everywhere.
    cpu = "-Wno-sign-compare" if flags is None else "-march=native"
    if windows:
        best = (f"/arch:{name.upper()}" for name in ("avx2", "avx") if name in (flags or ()))
        cpu = next(best, "/O2")
    prefix = "HERMETIC" if release >= (2, 18) else "TF"
    variables = {"TF_NEED_CUDA": "1", "CC_OPT_FLAGS": cpu}
    variables[f"{prefix}_CUDA_COMPUTE_CAPABILITIES"] = ",".join(map(str, gpus))
    if prefix == "TF":
        variables["TF_CUDA_VERSION"] = str(cuda)
        variables |= {"TF_CUDNN_VERSION": str(cudnn.major)} if cudnn else {}
    else:
        # Its own download knows few toolkits, so the installed one is used.
        variables["HERMETIC_CUDA_VERSION"] = f"{cuda}.0"
        variables["LOCAL_CUDA_PATH"] = f"/usr/local/cuda-{cuda}"
        variables |= {"HERMETIC_CUDNN_VERSION": f"{cudnn.cut(2)}.0"} if cudnn else {}
    build = ("bazel", "build", "--config=opt", "--config=cuda")
    package = "tensorflow/tools/pip_package"
    configure = ("python", "configure.py") if release >= (1, 4) else ("./configure",)
    if release >= (2, 17):
        wheel = ["--config=cuda_wheel"] if release >= (2, 18) else []
        wheel += ["--repo_env=USE_PYWRAP_RULES=1"] if release >= (2, 20) else []
        target = f"//{package}:wheel", "--repo_env=WHEEL_NAME=tensorflow"
        return variables, (configure, (*build, *wheel, *target))
    script = f"bazel-bin/{package}/build_pip_package"
    script = script.replace("/", "\\") if windows else f"./{script}"
    defines = ["--define=no_tensorflow_py_deps=true"] if windows else []
    compile_step = (*build, *defines, f"//{package}:build_pip_package")
    return variables, (configure, compile_step, (script, "dist"))
