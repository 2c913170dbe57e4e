"""A log as it comes gives the answer of the clean one."""

import gzip
import io
import json
import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from makers.command import cudafit

from cudafit.api.explain import explain
from cudafit.catalog.messages import signatures
from cudafit.model.errors import InputError
from cudafit.sources.log.keywords import may_match
from cudafit.sources.log.sieve import Sieve
from cudafit.sources.log.source import read_lines

LOG = """Größe: RTX 3080, Windows 10, Python 3.8.5, tensorflow 2.4.1, CUDA toolkit 11.1
2020-11-25 07:00:17.074451: W tensorflow/stream_executor/platform/default/dso_loader.cc:59] \
Could not load dynamic library 'cusolver64_10.dll'; dlerror: cusolver64_10.dll not found
"""
LINES = LOG.splitlines()


def each_line(form):
    return "".join(form.format(line) + "\n" for line in LINES).encode()


def notebook():
    error = {"output_type": "stream", "text": [LINES[1]]}
    picture = {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "x"}}
    cells = [
        {"cell_type": "markdown", "source": LINES[0]},
        {"cell_type": "code", "source": ["import os\n"], "outputs": [picture, error]},
    ]
    return json.dumps({"cells": cells}, indent=1).encode()


FORMS = {
    "utf-8 with a mark": LOG.encode("utf-8-sig"),
    "utf-16": LOG.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": LOG.encode("utf-16-le"),
    "utf-16 big-endian": LOG.encode("utf-16-be"),
    "utf-16 appended to ascii": (LINES[0] + "\n" * 400).encode() + LINES[1].encode("utf-16-le"),
    "utf-32": LOG.encode("utf-32"),
    "two marked files joined": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    "cp1252": LOG.encode("cp1252"),
    "cp437": LOG.encode("cp437"),
    "gbk": ("错误 " + LOG).encode("gbk", "replace"),
    "old mac": LOG.replace("\n", "\r").encode(),
    "colours": LOG.replace("not load", "\x1b[1;31mnot\x1b[0m load").encode(),
    "progress bar": f"{LINES[0]}\n 1%|#  | 1/99\r 2%|## | 2/99\r{LINES[1]}".encode(),
    "quoted": each_line("> > {}"),
    "ranks": each_line("[rank3]: {}"),
    "ci": each_line("2026-01-05T10:00:00.123Z {}"),
    "one line": " ".join(LINES).encode(),
    "wrapped at words": "\n".join(textwrap.fill(line, 50) for line in LINES).encode(),
    "wrapped by a console": "\n".join(
        line[start : start + 120] for line in LINES for start in range(0, len(line), 120)
    ).encode(),
    "curly quotes": LOG.replace("'c", "\u2018c").replace("l'", "l\u2019").encode(),
    "capitals": LOG.upper().encode(),
    "gzip": gzip.compress(LOG.encode()),
    "gzip in two parts": gzip.compress(each_line("{}")[:30]) + gzip.compress(each_line("{}")[30:]),
    "gzip of utf-16": gzip.compress(LOG.encode("utf-16")),
    "notebook": notebook(),
    "truncated while in use": bytes(9000) + LOG.encode(),
}


def gist(data):
    report = explain(data).report
    machine, finding = report.environment.machine, report.findings[0]
    quoted = any(fact.text.startswith("Line ") for fact in finding.evidence)
    facts = machine.gpus[0].capability, machine.os, machine.cuda, report.environment.python.version
    return finding.code, finding.summary.lower(), quoted, facts


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_or_pasted_form_reads_like_the_clean_log(form):
    assert gist(FORMS[form]) == gist(LOG.encode())


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-32", "utf-8", "utf-16"])
def test_characters_that_were_not_read_are_reported(encoding):
    gaps = [gap for gap in explain(LOG.encode(encoding)).report.gaps if "not UTF-8" in gap.text]
    assert len(gaps) == (encoding not in ("utf-8", "utf-16"))
    assert not any(gap.decisive for gap in gaps)


@pytest.mark.parametrize("filler_lines", [0, 50_000])
def test_a_line_with_a_zero_byte_after_each_letter_is_found_anywhere(filler_lines):
    """ONNX Runtime writes its own lines like this on Windows, in the middle of UTF-8."""
    filler = b"step 17 went well\n" * filler_lines
    wide = f"\x1b[1;31m{LINES[1]}\x1b[m\r\n".encode("utf-16-le")
    assert gist(f"{LINES[0]}\n".encode() + filler + wide + filler) == gist(LOG.encode())


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "is empty"),
        (b" \r\n\x1b[0m\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n", "is a picture"),
        (b"\x7fELF\x02\x01", "cudafit inspect"),
        (bytes(range(256)) * 9, "is binary data"),
        (b"\x1f\x8bnot really", "damaged"),
    ],
)
def test_what_is_no_log_gets_one_line(tmp_path, data, why):
    (tmp_path / "log").write_bytes(data)
    done = cudafit("explain", tmp_path / "log")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert why in done.stderr


def test_a_folder_or_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        explain(str(tmp_path))
    with pytest.raises(InputError, match="pipe it"):
        explain("CUDA out of memory")


def test_a_gzip_file_that_is_cut_short_gives_what_it_has():
    report = explain(gzip.compress((LOG + "".join(map(str, range(9999)))).encode())[:-900]).report
    assert report.findings[0].code == "cuda-library-missing"
    assert "cut short" in report.gaps[0].text


@pytest.mark.parametrize("end", [b"\n", b"\r", b" "])
def test_an_error_deep_in_a_long_log_is_found_with_its_line(end):
    filler = (b"step 17 went well" + end) * 150_000
    data = LINES[0].encode() + b"\n" + filler + LINES[1].encode() + end + filler
    lines, _ = read_lines(io.BytesIO(data), "log")
    assert sum(len(line.text) for line in lines) < len(data) / 6
    quote = explain(data).report.findings[0].evidence[0]
    assert quote.line == (150_002 if end == b"\n" else 2)


QUICK = settings(derandomize=True, max_examples=150, deadline=None, database=None)
PIECES = [example for each in signatures()[::9] for example in each.message.examples] + LINES
PIECES += ["torch", "==", "9" * 30, "1.2.3.4.5.6", "+cu", "sm_", "cuda", "driver", "-arch=sm_0"]


@QUICK
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=8), st.sampled_from(" \n"))
def test_any_jumble_is_answered_and_quotes_only_real_lines(pieces, joint):
    text = joint.join(pieces)
    try:
        report = explain(text.encode()).report
    except InputError:
        return
    lines = {fact.line for finding in report.findings for fact in finding.evidence} - {None}
    assert all(1 <= line <= text.count("\n") + 1 for line in lines)


@QUICK
@given(st.binary(max_size=200), st.integers(1, 9))
def test_the_size_of_the_reads_makes_no_difference(data, size):
    whole, pieces = Sieve(), Sieve()
    whole.feed(data)
    for start in range(0, len(data), size):
        pieces.feed(data[start : start + size])
    assert whole.lines() == pieces.lines()


ATOMS = ["ab", "Cd", "e", "_", " ", r"\d", r"\b", r"\(", r"\x61", "[ab|(]", r"[^\]c]", "."]
PATTERNS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.tuples(inner, st.sampled_from(["", "|"]), inner).map("".join)
        | st.tuples(inner, st.sampled_from(["", "?", "*", "+"])).map("(?:{0[0]}){0[1]}".format)
        | st.tuples(inner, st.sampled_from(["ab?", "cd*", "ee{0,1}", "ab+"])).map("".join)
    ),
    max_leaves=6,
)


@QUICK
@given(PATTERNS, st.data())
def test_the_quick_look_at_words_never_rules_out_a_match(pattern, data):
    text = data.draw(st.from_regex(re.compile(pattern, re.ASCII | re.IGNORECASE)))
    assert may_match((pattern,), text.encode("utf-8", "replace")) == [0]
    assert may_match((f"(?:{pattern})never",), text.encode("ascii", "ignore")[:4]) == []
