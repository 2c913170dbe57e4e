"""A view that has one given text in every place where a log or a file could put its own."""

from msgspec.structs import replace

from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.machine import Gpu, Machine
from cudafit.model.problem import Problem
from cudafit.model.report import Finding, Report
from cudafit.model.version import Version
from cudafit.render.matrix import Matrix
from cudafit.render.view import Section, View

MARKUP = (
    "</pre></details></title></style><script>document.title='ran'</script>"
    " <img src=x.png onerror=\"document.title='ran'\"> <b>bold</b> {{ 6 * 7 }} &lt;"
    " @octocat #12 GH-12 deadbeef0 [a](b.html) ![a](b.png) www.example.com a@example.com"
    " https://example.com/x :smile: $x$ *a* _b_ ~~c~~ ``` a|b \\"
)


class AnyProblem(Problem, frozen=True):
    code: str
    layer = "gpu"


def finding_of(code, summary, evidence, effect, fixes=()):
    return Finding(AnyProblem(code), "error", "certain", summary, evidence, effect, fixes)


def view_of(text):
    fact = Evidence(text, f"{text}.log", 3)
    also = finding_of("known-bug", text, (fact,), text)
    quoted = Evidence(f"Line 4: {text}", line=4, quotation=text)
    facts = (fact, quoted, Evidence(text, detail=True))
    finding = finding_of("gpu-too-new", text, facts, text, (Fix(text, (text, text)),))
    finding = replace(finding, consequences=(also,), other_causes=(also,), question=Fix(text))
    machine = Machine("linux", text, (Gpu(text, Version("8.6"), fact),), variables=((text, text),))
    report = Report("broken", Environment(machine), (finding,), (Gap(text, "gpu"),), (text,))
    section = Section(text, (text,), ((text, text), (text, text)), (text,))
    return View(
        "cudafit explain",
        dict,
        report,
        (section, section._replace(folded=True)),
        closing=text,
        opening=text,
        matrix=Matrix((Version("8.6"),), frozenset(), ((text, ("native",)),)),
    )
