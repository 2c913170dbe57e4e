"""What nvcc's architecture flags, or a list of architectures, would embed.

The nvcc rules were read from `nvcc -dryrun` (13.0); the list's from `_get_cuda_arch_flags` in
torch/utils/cpp_extension.py.
"""

import re
from collections.abc import Iterable

from cudafit.model.code import Fatbins, in_order

_NAME = r"(?:sm|compute)_[1-9]\d{1,2}[af]?(?![A-Za-z0-9])"
# Scripts and logs quote flags, split them over list items, and escape the quotes.
_BETWEEN = r"""[\s=,;'"\\]{1,200}"""
_NAMES = rf"""[\['"\\]{{0,6}}{_NAME}(?:, ?{_NAME})*(?:\]|\\?["'](?=,arch=))?"""
_GENCODE = (
    rf"(?:arch=compute_\d+[af]?,code=(?P<after>{_NAMES})"
    rf"|code=(?P<before>{_NAMES}),arch=compute_\d+[af]?)"
)
FLAG = re.compile(
    rf"(?<![\w-])(?:(?P<gencode>(?:--?gencode|--generate-code){_BETWEEN})?{_GENCODE}"
    rf"|(?:--?arch|--gpu-architecture){_BETWEEN}(?P<arch>{_NAME})"
    rf"|(?:--?code|--gpu-code){_BETWEEN}(?P<code>{_NAMES}))",
    re.ASCII,
)
"""One flag of nvcc with its value."""

_GENERATIONS = {
    "Kepler+Tesla": "3.7",
    "Kepler": "3.5+PTX",
    "Maxwell+Tegra": "5.3",
    "Maxwell": "5.0;5.2+PTX",
    "Pascal": "6.0;6.1+PTX",
    "Volta+Tegra": "7.2",
    "Volta": "7.0+PTX",
    "Turing": "7.5+PTX",
    "Ampere+Tegra": "8.7",
    "Ampere": "8.0;8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell+Tegra": "11.0",
    "Blackwell": "10.0;10.3;12.0;12.1+PTX",
    "Rubin": "10.7+PTX",
}


def from_nvcc(text: str) -> Fatbins | None:
    """For one command line. None if it names no target, as with -arch=native or -arch=all."""
    names: list[str] = []
    codes: list[str] = []
    arch = None
    for flag in FLAG.finditer(text):
        # Of several -arch, the last counts.
        arch = flag["arch"] or arch
        codes += re.findall(_NAME, flag["code"] or "")
        names += re.findall(_NAME, flag["after"] or flag["before"] or "")
    if arch and not codes:
        virtual = arch.replace("sm", "compute")
        codes = [arch, virtual, virtual.rstrip("af")]
    return fatbins_of(names + codes)


def from_arch_list(text: str) -> Fatbins | None:
    """For a value of TORCH_CUDA_ARCH_LIST. None if it is empty, or torch would refuse it."""
    names = []
    for word in filter(None, re.split(r"[\s;]+", text.strip().strip("'\""))):
        for entry in _GENERATIONS.get(word, word).split(";"):
            found = re.fullmatch(r"([1-9]\d?)\.(\d[af]?)(\+PTX)?", entry, re.ASCII)
            if found is None:
                return None
            names.append(f"sm_{found[1]}{found[2]}")
            names += [f"compute_{found[1]}{found[2]}"] if found[3] else []
    return fatbins_of(names)


def fatbins_of(names: Iterable[str]) -> Fatbins | None:
    ordered = in_order(names)
    sass = tuple(name for name in ordered if name.startswith("sm_"))
    return Fatbins(sass, tuple(n for n in ordered if n not in sass)) if ordered else None
