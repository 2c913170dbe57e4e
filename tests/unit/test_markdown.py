"""--format markdown, read back by GitHub's own parser."""

import re
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given
from hypothesis import strategies as st
from makers.command import cudafit
from makers.machine import write
from makers.views import MARKUP, view_of

from cudafit.render.html import as_page
from cudafit.render.markdown import as_markdown
from cudafit.render.page import Terminal, harmless
from cudafit.render.text import as_text


class Parsed(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text, self.outside_code, self.blocks = [], "", "", []
        self._open = []
        extensions = ["table", "autolink", "strikethrough", "tasklist"]
        options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
        self.feed(cmarkgfm.markdown_to_html_with_extensions(markdown, options, extensions))

    def handle_starttag(self, tag, attrs):
        self._open.append(tag)
        self.tags += [tag] * (tag != "code")

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        self.text += data
        self.outside_code += "\n" if "code" in self._open else data
        self.blocks += [data] * ("pre" in self._open)


SCRAPS = [*MARKUP.split(), *"`|\\()\"'-+=#>!.:1 \n\t", "1. ", "1) ", "- ", "---", "[ ] ", "word"]


@given(st.lists(st.sampled_from(SCRAPS), min_size=1, max_size=8).map("".join).filter(str.strip))
@example(MARKUP)
@example("1. one")
@example("- one")
@example("a\\|b `c\\|d`")
def test_text_from_a_log_stays_text(text):
    parsed = Parsed(as_markdown(view_of(text), verbose=True))
    assert parsed.tags == Parsed(as_markdown(view_of("word"), verbose=True)).tags
    # What a forge acts on after parsing.
    assert not re.search(r"[@#$<]|\bGH-|:\w+:|\bdeadbeef0\b|example\.com", parsed.outside_code)
    assert parsed.blocks[1] == harmless(text.expandtabs()) + "\n"


def test_no_character_of_the_text_is_lost():
    assert Parsed(as_markdown(view_of(MARKUP))).text.count(MARKUP) >= 20


def test_a_report_reads_as_cause_then_evidence_then_fix():
    done = cudafit("--example", "--format", "markdown")
    order = ["**Broken:**", "### tensorflow-gpu is older", "- The NVIDIA", "**Fix:**", "| GPU |"]
    assert sorted(order, key=done.stdout.index) == order and done.returncode == 1
    assert "pip install tensorflow==" in Parsed(done.stdout).blocks[0]


def test_an_explanation_is_a_reply_that_quotes_the_log(tmp_path):
    error = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    log = write(tmp_path / "saved.txt", f"RTX 3090, torch 1.7.1+cu101\n{error} <b>@octocat</b>\n")
    reply = cudafit("explain", log, "--format", "markdown").stdout
    order = ["### torch has no code", f"- Line 2: `{error} <b>@octocat</b>`", "**Fix:** install"]
    assert sorted(order, key=reply.index) == order and "saved.txt" not in reply


@pytest.mark.parametrize(
    "lay_out", [as_markdown, as_page, lambda view: as_text(view, False, Terminal())]
)
def test_other_causes_and_what_would_decide_follow_the_fix(lay_out):
    assert re.search(r"(?is)fix:.*less likely:.*known-bug.*to decide:", lay_out(view_of("word")))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["plan", "torch==2.5.1", "--gpu", "T4", "--driver", "535"], "pip install torch==2.5.1"),
        (["plan", "torch==1.7.1", "--gpu", "RTX 5090", "--driver", "580"], "Alternatives"),
        (["why", "gpu-too-new"], "no kernel image"),
        (["why"], "known-bug"),
    ],
)
@pytest.mark.parametrize("format", ["markdown", "html", "github"])
def test_commands_without_a_report_have_the_formats_too(words, said, format):
    assert said in cudafit(*words, "--format", format).stdout


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_what_is_shared_is_redacted_unless_asked(env, tmp_path, format):
    env.tensorflow()
    person = {"USER": "marguerite", "CUDA_HOME": "/home/marguerite/cuda"}
    shared = env.run("--format", format, "-v", **person).stdout
    assert "marguerite" not in shared and "/home/user/cuda" in shared and "replaced" in shared
    own = env.run("--format", format, "-v", "--no-redact", **person).stdout
    assert "/home/marguerite/cuda" in own and "replaced" not in own
