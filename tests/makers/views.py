"""A view that has one given text in every place where a log or a file could put its own."""

from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.machine import Gpu, Machine
from cudafit.model.report import Finding, Fix, Report
from cudafit.model.version import Version
from cudafit.render.matrix import Matrix
from cudafit.render.view import Section, View

MARKUP = (
    "</pre></details></title></style><script>document.title='ran'</script>"
    " <img src=x.png onerror=\"document.title='ran'\"> <b>bold</b> {{ 6 * 7 }} &lt;"
    " @octocat #12 GH-12 deadbeef0 [a](b.html) ![a](b.png) www.example.com a@example.com"
    " https://example.com/x :smile: $x$ *a* _b_ ~~c~~ ``` a|b \\"
)


def view_of(text):
    fact = Evidence(text, f"{text}.log", 3)
    also = Finding(
        code="known-bug", summary=text, evidence=(fact,), effect=text, fixes=(), layer="gpu"
    )
    finding = Finding(
        code="gpu-too-new",
        summary=text,
        evidence=(fact, Evidence(f"Line 4: {text}", line=4), Evidence(text, detail=True)),
        effect=text,
        fixes=(Fix(text, (text, text)),),
        layer="gpu",
        consequences=(also,),
        rivals=(also,),
        question=Fix(text),
    )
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
