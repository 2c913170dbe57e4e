"""What cudafit decides for many inputs, with every sentence left out."""

from pathlib import Path

from agreement.commands import draw, named, results
from corpus import cases
from makers.machine import write
from makers.snapshot import store

from cudafit.api.check import check
from cudafit.api.diff import diff
from cudafit.api.explain import explain
from cudafit.api.fleet import fleet
from cudafit.api.options import parse_overrides
from cudafit.api.project import project
from cudafit.model.action import Fix, Install
from cudafit.model.environment import Environment
from cudafit.render.actions import fix_actions

OLD_CODE = {
    "requirements.txt": "tensorflow>=1.3.0\nkeras>=2.0.8\n",
    "model.py": "import tensorflow as tf\nimport keras.engine\ntf.log(1)\n",
    "op.cu": "",
    "Makefile": "op.o:\n\tnvcc -arch=sm_52 -c op.cu\n",
}


def of_fix(fix, env):
    actions = fix_actions(fix, env)
    return fix.predicted, [{k: v for k, v in each.items() if k != "text"} for each in actions]


def of_finding(finding, env):
    kind, code, subject = named(finding.problem)
    return {
        "problem": (kind, code, None if finding.problem.root.is_in_own_code else subject),
        "weight": (finding.severity, finding.confidence),
        "fixes": [of_fix(fix, env) for fix in finding.fixes],
        "more": [of_finding(each, env) for each in (*finding.consequences, *finding.other_causes)],
    }


def of_report(report):
    findings = [of_finding(finding, report.environment) for finding in report.findings]
    return report.verdict, findings, [(gap.layer, gap.decisive) for gap in report.gaps]


def of_plan(plan):
    actions = plan.setup and of_fix(Fix("", actions=(Install(plan.setup),)), plan.environment)
    others = [(each.changes, each.release, len(each.command)) for each in plan.alternatives]
    return plan.possible, plan.components, actions, [*map(named, plan.problems)], others


def of_project(found):
    return of_report(found.report), found.plan and of_plan(found.plan)


def decisions(folder):
    """Also gives the sentences of the findings, to show that a rewording has reached them."""
    folder, found, sentences = Path(folder), {}, set()
    empty = store(folder / "nothing.json", Environment())
    for seed in range(60):
        planned, checked, explained, examined = results(draw(seed), folder).values()
        found[f"draw {seed}"] = (
            of_plan(planned),
            of_report(checked),
            of_report(explained.report),
            of_project(examined),
        )
        sentences |= {finding.summary for finding in examined.report.findings}
        if seed % 10 == 0:
            nodes = [store(folder / f"n{seed}.json", checked.environment), str(folder / "n0.json")]
            differences = diff(*nodes).differences
            found[f"diff {seed}"] = [(each.kind, len(each.explains)) for each in differences]
            found[f"fleet {seed}"] = [of_plan(each.plan) for each in fleet(nodes).plans]
    for name in cases.load("reports"):
        report = explain(cases.report_file(name).read_bytes()).report
        found[name] = of_report(report)
        sentences |= {finding.summary for finding in report.findings}
    for name, text in OLD_CODE.items():
        write(folder / "old" / name, text)
    for gpu, driver in (
        ("RTX 2060", "410.78"),
        ("RTX 2060", "550"),
        ("RTX 3080", "550"),
        ("P100", "384.81"),
    ):
        machine = parse_overrides(gpu=[gpu], driver=driver, os="linux", cuda="10.0", snapshot=empty)
        found[f"old code on {gpu}, {driver}"] = of_project(project(str(folder / "old"), machine))
    found["example"] = of_report(check(example=True))
    return found, sorted(sentences)
