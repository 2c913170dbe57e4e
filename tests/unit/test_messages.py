"""Every row of the catalog of messages, through the real engine."""

import re
from collections import Counter

import pytest

from cudafit.catalog.messages import messages, signatures
from cudafit.catalog.specs import is_watched, spec_of
from cudafit.evaluate import evaluate
from cudafit.model.machine import NO_OVERRIDES
from cudafit.rules.codes import pages
from cudafit.sources.log import read_setups
from cudafit.sources.log.keywords import may_match
from cudafit.sources.log.text import Line, Text, cleaned, compiled

ROWS = messages()
NAMES = {row.name for row in ROWS}
FACTS = (
    "linux windows wsl macos aarch64 jetson container slurm conda gpu driver toolkit cudnn python"
)


def lines_of(example):
    return [Line(number, cleaned(text)) for number, text in enumerate(example.split("\n"), 1)]


def patterns_of(row):
    return [signature.pattern for signature in signatures() if signature.message is row]


def test_every_row_has_a_name_of_its_own():
    assert not [name for name, count in Counter(row.name for row in ROWS).items() if count > 1]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_a_row_is_sound_and_its_examples_lead_to_it(row):
    texts = [Text(lines_of(example)) for example in row.examples]
    groups = {"gpu", "capability", "sm", "installed"}
    for pattern in patterns_of(row):
        assert any(text.first(pattern) for text in texts), f"no example for {pattern}"
        for text in texts:
            assert may_match((pattern,), text.data) or not text.first(pattern)
        groups |= {name.decode() for name in compiled(pattern).groupindex}
    assert (row.kind == "context") == (not row.cause) == (not row.means)
    assert set(row.hides) <= NAMES
    assert {*row.also, *(cause.code for cause in row.cause)} <= set(pages())
    for cause in row.cause:
        words = " ".join([cause.summary, cause.fix, *cause.commands, row.means, row.ask])
        assert set(re.findall(r"\{(\w+)\}", words)) <= groups
        for condition in "|".join(cause.when + cause.unless).split("|") * bool(
            cause.when + cause.unless
        ):
            name = re.match(r"[\w.-]+", condition.strip())[0]
            known = name in {*NAMES, *groups, *FACTS.split()}
            assert known or spec_of(name).name or is_watched(name), name

    usual = next((cause.code for cause in row.cause if not cause.when), None)
    for example in row.examples:
        (setup,) = read_setups(lines_of(example), None, NO_OVERRIDES, thread=False)
        assert row.name in [log_match.name for log_match in setup.environment.log_matches], example
        if usual:
            codes = {*row.also, *(cause.code for cause in row.cause)}
            if any(log_match.value("missing") for log_match in setup.environment.log_matches):
                codes |= {"cuda-library-missing", "cudnn-mismatch"}
            assert evaluate(setup.environment).findings[0].code in codes, example
