"""What a README says about installing: its commands, and the versions that its prose states."""

import re
from collections.abc import Collection, Iterator

from cudafit.catalog.specs import spec_of, specs
from cudafit.model.evidence import Location
from cudafit.model.manifest import MACHINE, Choice, Dependency, Manifest
from cudafit.model.requirement import Requirement, normalised
from cudafit.sources.project.commands import Command, commands_in
from cudafit.sources.project.manifests.listing import under

_SPECS = [spec for spec in specs() if spec.extensions or spec.backends]
_NAMES = {alias: spec.name for spec in _SPECS for alias in (spec.name, spec.title.lower())}
_NAMES |= {name: name for name in MACHINE}
_STATED = re.compile(
    rf"(?ai)(?<![\w/=.-])({'|'.join(_NAMES)})(?:-gpu)?"
    r"(?:[ :*`(\]-]|version|toolkit){0,12}?(>=|==?|≥|>)? ?v?(\d\d?(?:\.\d\d?){0,2})(?!\d)"
    r"(?:\.x)?(?:(?: or | ?/ ?)(\d\.\d\d?|[23]\b)| ?(?:~|-|\u2013|to) ?(?P<last>\d\d?\.\d\d?))?"
    r"(\+(?!c)|\)? (?:or|and) (?:higher|later|newer|above|greater))?"
)
_INSTALLS = re.compile(r"pip|conda|mamba|uv |poetry|pdm|pixi|docker|podman|setup\.py")
_NOT_FOR_USERS = re.compile(
    r"(?i)contribut|develop(?!.*(?:deploy|train|infer))|troubleshoot|faq|macos|\bamd\b|rocm|\btpu"
    r"|# cpu.only(?!.*(?:gpu|cuda))"
)
_CLONE = re.compile(r"git clone .*?((?:https?://|git@)\S+?/([\w.-]+?))(?:\.git|/)?(?![\w./-])")
_INSTALL_STEP = re.compile(r"(?:pip3?|conda) install|conda (?:env )?create")
_BUILDS_HERE = re.compile(r"setup\.py (?:install|develop|build)|pip3? install.* \./?(?:\[|\s|$)")
_SETS = re.compile(r"(?m)^[ \t]{0,20}(?:export )?(\w{1,50})=(\S{1,200})[ \t]*$")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_FOR_WINDOWS = re.compile(r"(?i)\W*(?:on|for|if you are (?:on|using)) windows\b")
# A command in such a sentence is for those who meet some trouble.
_WAY_AROUND = re.compile(
    r"(?i)work-?around|\bif you (?:\w+ )?"
    r"(?:encounter|run into|get an? error|meet|have (?:any )?(?:trouble|issue|problem))"
)
_FOR_SOME_GPUS = re.compile(
    r"(?i)\b(?:for|if you(?:'re| are)? (?:have|use|using|on)) (?:\w+ ){0,3}(?:blackwell|rtx.?50)"
)
_OPTIONAL = re.compile(r"(?i)\s*#+\W*optional\b(?!.*(?:env|conda|gpu|cuda))")
_FOR_OTHERS = re.compile(r"(?i)\s*#+\W*(?:for )?(?:rocm|amd|xpu|ascend)\b(?!.*(?:cuda|nvidia))")
_TESTED = re.compile(r"(?i)\b(?:tested|developed) (?:\w+ ){0,3}(?:on|with|under|using|in|for)\b")
_ITEM = re.compile(r"\s*(?:[-*+] |\d+\. |$)")
_NEAR = 100
"""In lines."""
_HEADING = re.compile(r"#+ ")
_ABOUT_NEEDS = re.compile(r"(?i)requir|prerequisite|depend|install|environment|tested|set ?up")


def read_readme(path: str, text: str) -> Manifest | None:
    """The versions in its prose."""
    found: dict[str, Dependency] = {}
    has_section, lead = False, ""
    for number, line, heading in _lines(text):
        # A list's items go with the sentence above them.
        lead = lead if _ITEM.match(line) else line
        is_in_section = bool(_ABOUT_NEEDS.search(heading))
        has_section |= is_in_section
        if not (is_in_section or _ABOUT_NEEDS.search(line)):
            continue
        for stated in _STATED.finditer(re.sub(r"\w+://\S+", "", line)):
            name, version = _NAMES[stated[1].casefold()], stated[4] or stated[3]
            if name == "python" and has_section and not is_in_section:
                # Below the section on installing, it is the Python of some later task.
                continue
            at_least = stated[6] or stated[2] in (">=", "≥", ">")
            versions = f">={version}" if at_least else f"=={version}.*"
            if stated["last"]:
                major, minor = map(int, stated["last"].split("."))
                versions = f">={version},<{major}.{minor + 1}"
            own = Requirement(name, versions, origin=Location(path, number, name + versions))
            is_tested = bool(_TESTED.search(line) or _TESTED.search(lead))
            found.setdefault(name, Dependency(own, origin="described", is_only_tested=is_tested))
    return Manifest(path, "readme", (Choice(tuple(found.values())),)) if found else None


def readme_commands(path: str, text: str) -> list[Command]:
    """Those under a heading about installing, if it has any there."""
    found: list[tuple[bool, Command]] = []
    lead, is_fenced, is_optional, is_for_some = "", False, False, False
    for number, line, heading in _lines(_with_addresses(text)):
        if line.lstrip().startswith("```") and line.count("```") == 1:
            is_fenced = not is_fenced
        elif line.strip() and not is_fenced:
            lead = line if _FOR_WINDOWS.match(line) else ""
            is_for_some = bool(_FOR_SOME_GPUS.search(line))
        if not is_fenced or not line.strip() or line.lstrip().startswith("#"):
            # A comment in a block of commands heads those below it.
            is_optional = is_fenced and bool(_OPTIONAL.match(line) or _FOR_OTHERS.match(line))
        if is_optional:
            continue
        is_wanted = bool(_ABOUT_NEEDS.search(heading) or re.search(r"(?i)start|\bgpu\b", heading))
        pieces = re.findall(r"`([^`]+)`", line) or [line]
        if not is_fenced and _WAY_AROUND.search(line.partition("`pip")[0]) and "`" in line:
            continue
        for piece in (
            pieces if _INSTALLS.search(line) and not _NOT_FOR_USERS.search(heading) else ()
        ):
            own = commands_in(Location(path, number, piece))
            commands = (c._replace(line=number, is_for_some_gpus=is_for_some) for c in own)
            found += ((is_wanted, _for_its_system(each, heading + lead)) for each in commands)
    return [each for is_wanted, each in found if is_wanted] or [each for _, each in found]


def _with_addresses(text: str) -> str:
    """A variable that is set to one address only stands for it. Others are the reader's to set."""
    values: dict[str, set[str]] = {}
    for name, value in _SETS.findall(text):
        values.setdefault(name, set()).add(value.strip("\"'"))
    known = {n: value for n, (value, *more) in values.items() if "://" in value and not more}
    return _VARIABLE.sub(lambda found: known.get(found[1] or found[2], found[0]), text)


def _for_its_system(command: Command, heading: str) -> Command:
    words = heading.lower()
    if "windows" not in words or re.search("linux|ubuntu|wsl", words):
        return command
    own = (under(each, 'sys_platform == "win32"') for each in command.dependencies)
    return command._replace(dependencies=tuple(own))


def cloned_builds(path: str, text: str, own_names: Collection[str | None]) -> Iterator[Location]:
    """The other repositories that it tells the reader to clone and build. Each text is a name."""
    cloned: dict[str, Location] = {}
    here = first = None
    for number, line, heading in _lines(text):
        if _NOT_FOR_USERS.search(heading) or "optional" in heading.lower():
            continue
        first = first or (number if _INSTALL_STEP.search(line) else None)
        # Far below the install steps, and under another heading, it is a tool for a later task.
        if first and number > first + _NEAR and heading and not _ABOUT_NEEDS.search(heading):
            continue
        if found := _CLONE.search(line):
            cloned.setdefault(found[2], Location(path, number, found[2]))
        for folder in re.findall(r"(?<![\w-])cd +([^\s;&`]+)", line):
            here = cloned.get(folder.rstrip("/").rpartition("/")[2])
        if here and _BUILDS_HERE.search(line):
            # The first clone is the project's own, unless it is of a package that it builds on.
            name = normalised(here.text)
            is_first = here is next(iter(cloned.values()))
            if name not in own_names and (spec_of(name).has_gpu_code or not is_first):
                yield here
            here = None


def _lines(text: str) -> Iterator[tuple[int, str, str]]:
    """Each with its number, and the headings above it. A command's lines are joined."""
    headings: dict[int, str] = {}
    number, fenced = 1, False
    for line in re.split(r"(?<!\\)\n", text):
        fenced ^= line.lstrip().startswith("```") and line.count("```") == 1
        if (marks := _HEADING.match(line.removeprefix("> "))) and not fenced:
            level = len(marks[0])
            headings = {own: each for own, each in headings.items() if 2 < own < level}
            headings[level] = line[:200]
        yield number, line[:2000].replace("\\\n", " "), " ".join(headings.values())
        number += line.count("\n") + 1
