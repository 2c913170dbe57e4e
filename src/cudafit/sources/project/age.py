"""When a project's code was written, by its repository's history."""

import datetime

from cudafit.sources.project.tree import Tree

_COMMITS = 5
_LAST_SECOND = 1 << 33


def written_on(tree: Tree) -> datetime.date | None:
    """The middle one of the last commits to its Python, so that one late patch does not count."""
    host = tree.host
    gits = host.programs("git") if host.stat(tree.full(".git")) else []
    if not gits:
        return None
    # A partial clone would otherwise fetch what it lacks, with a program that its settings name.
    offline = host.with_variables({**host.variables, "GIT_ALLOW_PROTOCOL": "none"}).wary()
    words = ("-c", "core.fsmonitor=", "-C", host.local(tree.root), "rev-list", "--timestamp")
    outcome = offline.run(gits[0], *words, f"--max-count={_COMMITS}", "HEAD", "--", "*.py")
    stamps = (line.partition(" ")[0] for line in outcome.output.splitlines())
    seconds = sorted(int(each) for each in stamps if each.isdecimal() and int(each) < _LAST_SECOND)
    if outcome.status != 0 or not seconds:
        return None
    return datetime.datetime.fromtimestamp(seconds[len(seconds) // 2], datetime.timezone.utc).date()
