"""The catalog's ports. `tools/ports.py` tries those that need a real framework."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers import linux
from makers.systems import linux_only

from cudafit.api.setup.port.names import renamed
from cudafit.api.setup.port.patterns import rewritten
from cudafit.catalog.facts import api_of
from cudafit.catalog.ports import can_be_ported, ports, renames
from tools.ports import passes, ported

LATE = {"numpy": "2.1", "torch": "2.8.0", "torchvision": "0.23", "keras": "2.15", "python": "3.11"}


def named(rows):
    return [pytest.param(row, id=f"{row.package}: {row.summary}") for row in rows]


def row_for(name):
    return next(row for row in ports() if re.fullmatch(row.ports, name))


def test_every_port_changes_its_example_once():
    for row in ports():
        after = ported(row, LATE)
        assert after != row.example, row.summary
        assert (
            renamed(after, LATE)[0] if row.renames else rewritten(after, row, row.languages[0])
        ) == after


def test_every_renamed_name_is_known_to_be_removed():
    assert [name for name in renames() if api_of(name) is None] == []


@linux_only("nvcc, make and bash")
@pytest.mark.parametrize(
    "row", named(r for r in ports() if r.package in ("cuda", "numpy", "python"))
)
def test_the_example_fails_before_the_port_and_passes_after_it(row, nvcc, monkeypatch):
    home = linux.SITE / "nvidia/cu13"
    monkeypatch.setenv("CUDA_HOME", str(home))
    for program in {"make", "cmake"} & set(row.languages):
        linux.need(program)
    if row.package == "numpy" and pytest.importorskip("numpy").__version__ < "2":
        pytest.skip("NumPy 1 still has these names")
    programs = sys.executable, f"{home}/bin/nvcc -allow-unsupported-compiler"
    assert not passes(row, row.example, *programs) and passes(row, ported(row, LATE), *programs)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "import numpy as np\nx = np.float  # np.int\n'np.int'",
            "import numpy as np\nx = float  # np.int\n'np.int'",
        ),
        ("import numpy as np\nnp.float32, np.int8, my.np.int", None),
        ("import numpy as np\nnp.float = float", None),
        ("import numpy as np\ntry:\n    x = np.int\nexcept AttributeError:\n    x = int", None),
        ("from mine import np\nnp.int", None),
        (
            "def f():\r\n    from torch._six import (inf,\r\n int_classes as whole)  # why\r\n",
            "def f():\r\n    from math import inf\r\n    whole = int  # why\r\n",
        ),
        (
            "import keras.engine as KE\nclass A(KE.Layer): pass",
            "import keras.layers\nclass A(keras.layers.Layer): pass",
        ),
        ("from keras.layers.core import *", "from keras.layers import *"),
        (
            "from keras.utils import np_utils, plot_model",
            "from keras import utils as np_utils\nfrom keras.utils import plot_model",
        ),
    ],
)
def test_python_names_are_replaced_only_where_they_mean_the_removed_one(before, after):
    assert renamed(before, LATE)[0] == (after or before)


def test_a_release_that_still_has_the_name_needs_no_edit():
    text = "import numpy as np\nnp.float"
    assert renamed(text, {"numpy": "1.23.5"})[0] == text


def test_a_new_include_goes_outside_conditions_and_comments_and_strings_stay():
    head = "#include <a.h>\n#ifdef X\n#include <b.h>\n#endif\n"
    head += '// THCudaFree(s, p)\nf("THCudaFree(s, p)");\n'
    found = rewritten(f'{head}THCudaFree(state, g("x", 1));', row_for("THCudaFree"), "native")
    included = head.replace("#ifdef", "#include <c10/cuda/CUDACachingAllocator.h>\n#ifdef")
    assert found == f'{included}c10::cuda::CUDACachingAllocator::raw_delete(g("x", 1));'


@pytest.mark.parametrize(
    "name", ["tensorflow.contrib", "torch.rfft", "cudaBindTexture", "THCudaBlas_Sgemm"]
)
def test_what_is_not_mechanical_is_not_ported(name):
    assert not can_be_ported(name)


PIECES = ["import numpy as np", "from numpy import float, int as i", "import torch._six"]
PIECES += "np.float|np.math|from collections import |Mapping|if x:".split("|")
PIECES += [*"(),\\#';.\n", "\r\n", "    ", '"""']


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_python_that_compiles_still_compiles_after_the_ports(text):
    after = renamed(text, LATE)[0]
    try:
        compile(text, "", "exec")
    except SyntaxError:
        return
    compile(after, "", "exec")
