"""The rules for a repository. Their codes are at home in other modules, with their pages."""

from __future__ import annotations

from cudafit.model.environment import Environment
from cudafit.rules.base import Results, Rule


def check(env: Environment) -> Results:
    if env.project is None:
        return
    # The other commands need none of these, and would pay for importing them.
    from cudafit.rules.project import artifacts as artifacts
    from cudafit.rules.project import flags, images, needs, tools

    for module in (needs, flags, artifacts, tools, images):
        yield from module.check(env, env.project)


RULE = Rule(check, {})
