"""Snapshots of a cluster's nodes, each from a short job of its own."""

import re
import secrets
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from queue import SimpleQueue
from typing import NamedTuple

from cudafit.host import child
from cudafit.host.host import Host
from cudafit.model.errors import InputError
from cudafit.model.fleet import Unanswered

_AT_ONCE = 32
_WAIT_SECONDS, _JOB_MINUTES = 30, 2
# From sinfo(1): a job is never started on these. A last * means that the node does not respond.
_CLOSED = re.compile(r"(down|drain|fail|future|inval|maint|reboot|unknown).*|.*\*")


class Node(NamedTuple):
    name: str
    partition: str
    has_gpu: bool
    closed: str | None
    """Why it takes no job."""


def list_nodes(host: Host, partition: str) -> list[Node]:
    """A node of several partitions is asked in the default one, or else in the first that is up."""
    only = [f"--partition={partition}"] if partition else []
    # The reason is free text, so it comes last.
    fields = "--format=%N|%P|%a|%T|%G|%E"
    outcome = host.run(_program(host, "sinfo"), "--noheader", "--Node", fields, *only)
    if outcome.status != 0:
        raise InputError(f"--slurm: sinfo {outcome.complaint}")
    rows = [row for line in outcome.output.splitlines() if len(row := line.split("|", 5)) == 6]
    nodes: dict[str, Node] = {}
    for name, own, up, state, gres, reason in sorted(
        rows, key=lambda row: (row[2] != "up", not row[1].endswith("*"))
    ):
        own, closed = own.rstrip("*"), None
        if state.endswith("*") or state == "unknown":
            closed = "it does not respond to Slurm"
        elif _CLOSED.fullmatch(state):
            closed = f"its state in Slurm is {state}"
        elif up != "up":
            closed = f"its partition, {own}, is {up}"
        if closed and reason != "none":
            closed += f" ({reason})"
        has_gpu = bool(re.search(r"(?:^|,)gpu\b", gres))
        nodes.setdefault(name, Node(name, own, has_gpu, closed))
    if not nodes:
        where = f" in a partition called {partition}" if partition else ""
        raise InputError(f"--slurm: Slurm lists no node{where}; `sinfo` shows the partitions")
    return list(nodes.values())


def ask_nodes(
    host: Host, nodes: Sequence[Node], python: str | None
) -> Iterator[tuple[str, bytes] | Unanswered]:
    """Yields answers as they come. A single job would wait for the busiest node."""
    srun, waiting = _program(host, "srun"), deque(nodes)
    job = f"cudafit-{secrets.token_hex(4)}"
    answers: SimpleQueue[tuple[str, bytes] | Unanswered] = SimpleQueue()

    def work() -> None:
        while True:
            try:
                node = waiting.popleft()
            except IndexError:
                return
            try:
                answers.put(_ask(host, srun, job, node, python))
            except ValueError as error:
                answers.put(Unanswered(node.name, f"srun could not be started ({error})"))

    for _ in range(min(_AT_ONCE, len(nodes))):
        child.run_in_thread(work)
    try:
        for _ in nodes:
            yield answers.get()
    finally:
        waiting.clear()
        # An srun that is killed, at Ctrl-C or its deadline, leaves its job in the queue.
        for scancel in host.programs("scancel")[:1]:
            host.run(scancel, f"--name={job}")


def _ask(
    host: Host, srun: str, job: str, node: Node, python: str | None
) -> tuple[str, bytes] | Unanswered:
    if node.closed:
        return Unanswered(node.name, node.closed)
    command = [
        host.local(srun),
        f"--job-name={job}",
        f"--partition={node.partition}",
        f"--nodelist={node.name}",
        "--nodes=1",
        "--ntasks=1",
        f"--immediate={_WAIT_SECONDS}",
        f"--time={_JOB_MINUTES}",
        *(["--gres=gpu:1"] if node.has_gpu else []),
        # The snapshot is not shared, and the fixes need its real paths.
        *(sys.executable, "-m", "cudafit", "snapshot", "--no-redact"),
        *([f"--python={python}"] if python else []),
    ]
    outcome = child.run(command, host.variables, _WAIT_SECONDS + 60 * _JOB_MINUTES)
    if outcome.status == 0:
        return node.name, outcome.output.encode("utf-8", "replace")
    return Unanswered(node.name, _why(outcome, node.name))


def _why(outcome: child.Outcome, name: str) -> str:
    """Removes the node's name and the job's number, so that equal failures can be grouped."""
    lines = [line for line in outcome.errors.splitlines() if line.strip()]
    telling = [line for line in lines if not re.search(r"Exited with exit code|srun: job \d", line)]
    if outcome.failure or not lines:
        return f"srun {outcome.complaint}"
    said = re.sub(r"^(?:srun|slurmstepd\S*): (?:error: )?|^cudafit: ", "", (telling or lines)[-1])
    if "nodes are busy" in said:
        return f"it was busy for all of {_WAIT_SECONDS} s"
    if said.startswith(f"execve(): {sys.executable}"):
        return f"cudafit is not there: {sys.executable} must be on a shared file system"
    return said.removeprefix(f"{name}: ")[:200]


def _program(host: Host, name: str) -> str:
    if found := host.programs(name):
        return found[0]
    raise InputError(f"--slurm: {name} is not on PATH; run this on the cluster's login node")
