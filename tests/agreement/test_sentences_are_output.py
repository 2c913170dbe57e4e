"""No code reads a sentence that cudafit wrote, so rewording all of them changes no decision."""

import ast
import random
import re
import string

from agreement.source_copy import copy_source, run_on
from makers.systems import linux_only

SCRIPT = """
import json, sys
from agreement.decisions import decisions
print(json.dumps(decisions(sys.argv[1])))
"""
# Their strings are mostly patterns for what other programs print.
READS_OTHERS_TEXT = ("sources/log/", "sources/project/", "host/probes/", "catalog/nvidia/gpus.py")
PROSE_KEYS = "summary|fix|means|ask|effect|text|advice"


def scrambled(text, rng):
    """Each place has its own cipher, so a phrase no longer equals its copy somewhere else."""
    table = str.maketrans(string.ascii_letters, "".join(rng.choices(string.ascii_lowercase, k=52)))
    return re.sub(r"\{\w+\}|\\.|(\w+)", lambda m: m[1].translate(table) if m[1] else m[0], text)


def scramble_python(path, rng):
    tree = ast.parse(path.read_bytes())
    data = set()
    for node in ast.walk(tree):
        is_list_of_words = isinstance(node, ast.Attribute) and node.attr == "split"
        is_pattern = isinstance(node, ast.Call) and ast.unparse(node.func).startswith("re.")
        if is_list_of_words or is_pattern:
            data |= set(ast.walk(node))
    for node in ast.walk(tree):
        is_text = (
            isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in data
        )
        if (
            is_text
            and re.search(r"[A-Za-z][,.:;]? | [A-Za-z]", node.value)
            and ":\\" not in node.value
        ):
            node.value = scrambled(node.value, rng)
    path.write_text(ast.unparse(tree), encoding="utf-8")


def scramble_toml(path, rng):
    prose = rf"""(?m)^((?:{PROSE_KEYS}) = )("[^"].*"|'[^'].*')$"""
    text = re.sub(prose, lambda m: m[1] + scrambled(m[2], rng), path.read_text("utf-8"))
    path.write_text(text, encoding="utf-8")


@linux_only("the wording of the source")
def test_scrambling_every_sentence_changes_no_verdict_problem_action_or_plan(tmp_path):
    plain, changed = copy_source(tmp_path / "plain"), copy_source(tmp_path / "changed")
    rng = random.Random(12)
    for path in sorted(changed.rglob("*.py")):
        if not path.relative_to(changed).as_posix().startswith(READS_OTHERS_TEXT):
            scramble_python(path, rng)
    for path in sorted(changed.rglob("*.toml")):
        scramble_toml(path, rng)
    (before, said), (after, said_after) = (
        run_on(each, SCRIPT, each.parent) for each in (plain, changed)
    )
    assert len(said) > 300 and set(said) & set(said_after) == set()
    assert {name: after[name] for name in before if after[name] != before[name]} == {}
