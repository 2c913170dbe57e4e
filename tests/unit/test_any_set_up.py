"""Whatever set-up a person states beside a message, the fixes are whole and change something."""

import random
import re

import pytest

from cudafit.api.explain import explain
from cudafit.catalog.messages import messages
from cudafit.catalog.specs import frameworks, specs

ROWS = [row for row in messages() if any(cause.remedy for cause in row.cause)]
NAMES = [spec.name for spec in (*specs(), *frameworks() * 4)] + ["jaxlib", "tensorflow-gpu"] * 3
VERSIONS = """0.1.67+cuda111 0.4.1 1.15 2 2.1.0+cu118 9.9.9 2.5.1 1.0.0rc1 2.7.0.dev20250312+cu128
0.3 1.12.0 2.1.0+cpu""".split()
MACHINES = """RTX 5090, GTX 580, Tesla K80, RTX 3090, GTX 1080, Jetson Orin, Windows, WSL, macOS,
aarch64, Docker, conda, Python 2.7, Python 3.8, Python 3.15, driver 390.48, driver 580.65, CUDA 8.0,
CUDA 10, CUDA 11.2, CUDA 13.0, nvcc 11.8, cuDNN 7.6, gcc 13, a Slurm cluster, CentOS 7""".split(",")
GAP = r"""\bNone\b(?!`|\))| ''(?: |$)|(?<![$\w])\{[a-z_]+\}|==(?:$|[ '"])"""


def drawn(seed):
    chance = random.Random(seed)
    packages = [f"{chance.choice(NAMES)} {chance.choice(VERSIONS)}" for _ in range(seed % 4)]
    machine = [each.strip() for each in chance.sample(MACHINES, chance.randint(0, 4))]
    message = chance.choice(chance.choice(ROWS).examples)
    return f"I have {', '.join([*packages, *machine])}.\n{message}"


def assert_whole(text):
    report = explain(text.encode()).report
    own = report.environment.machine.driver.version
    for finding in (each for each in report.findings if each.severity == "error"):
        assert finding.fixes, text
        commands = [command for fix in finding.fixes for command in fix.commands]
        assert not [each for each in commands if re.search(GAP, each)], text
        offered = re.search(r"nvidia-driver-(\d+)", " ".join(finding.fixes[0].commands))
        if finding.code == "driver-too-old" and own and offered:
            assert int(offered[1]) > own.major, text


@pytest.mark.parametrize("seed", range(60))
def test_a_drawn_set_up_gets_whole_fixes(seed):
    assert_whole(drawn(seed))


def test_a_release_that_the_catalog_lacks_is_not_offered_as_the_cuda_build():
    text = "I have jaxlib==0.1.67+cuda111.\nNo GPU/TPU found, falling back to CPU"
    assert_whole(text)
    assert "0.1.67" not in " ".join(explain(text.encode()).report.findings[0].fixes[0].commands)


def test_a_gpu_that_has_its_last_driver_is_not_sent_to_install_that():
    text = "GTX 1080, driver 580.65\nthe provided PTX was compiled with an unsupported toolchain."
    assert_whole(text)
    assert "CUDA 12 or earlier" in explain(text.encode()).report.findings[0].fixes[0].summary
