"""Hundreds of tests ask the same stand-in driver the same question, so they share its answer."""

import os
import sys

from cudafit.host.host import Host

# These differ in every test, and neither the probe nor a driver reads them.
_UNREAD = "PATH HOME USERPROFILE VIRTUAL_ENV CUDAFIT_ PYTEST_ UV_ PIP_ CONDA_ RATTLER_".split()
_ask_driver = Host.ask_driver
_answers = {}


def asking_once(folder):
    """A `Host.ask_driver` that runs the real probe once for each set of variables.

    Nothing is shared if the probe fails, or if the libraries may differ from one call to the next:
    a variable leads into the test's own `folder`, or depends on the working folder.
    """

    def ask_driver(host):
        read = {k: v for k, v in host.variables.items() if not k.startswith(tuple(_UNREAD))}
        key = frozenset(read.items()), host.deadline, sys.executable, *sys.path
        if key in _answers:
            return _answers[key]
        outcome = _ask_driver(host)
        is_own = any(str(folder) in value for value in read.values())
        search_path = read.get("LD_LIBRARY_PATH")
        is_relative = search_path and not all(map(os.path.isabs, search_path.split(os.pathsep)))
        if outcome.status == 0 and not (is_own or is_relative):
            _answers[key] = outcome
        return outcome

    return ask_driver
