"""From a judged Stack to a report whose fixes can be pasted."""

from __future__ import annotations

from msgspec.structs import replace

from cudafit.model.report import Finding, Fix, Report


def add_fixes(report: Report) -> Report:
    """With the solver's fixes, and the commands for each."""
    if any(finding.severity != "note" for finding in report.findings):
        from cudafit.resolve.fixes import with_fixes

        report = with_fixes(report)
    return with_commands(report)


def with_commands(report: Report) -> Report:
    if not report.findings:
        return report
    from cudafit.export.commands import action_commands

    def pastable(fix: Fix) -> Fix:
        lines = (
            line for change in fix.changes for line in action_commands(change, report.environment)
        )
        return replace(fix, commands=(*fix.commands, *lines))

    def render_commands(finding: Finding) -> Finding:
        folded = tuple(map(render_commands, finding.consequences))
        return replace(finding, fixes=tuple(map(pastable, finding.fixes)), consequences=folded)

    return replace(report, findings=tuple(map(render_commands, report.findings)))
