"""The lines of a README that start one of the project's build files.

Only known options and plain words are taken from it, so that no other command comes along.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import islice

from msgspec.structs import replace

from cudafit.catalog.modules import distributions_of, is_standard, with_requirements
from cudafit.catalog.specs import frameworks
from cudafit.model.evidence import Location
from cudafit.model.project import BuildLine
from cudafit.model.requirement import parse_requirements
from cudafit.sources.project.manifests.listing import build_system_requires
from cudafit.sources.project.statements import blanked
from cudafit.sources.project.switches import ON_WORDS
from cudafit.sources.project.tree import Tree

_START = re.compile(r"\b(?:cd|pip3?|python[\d.]*|c?make|(?:ba)?sh|nvcc)\b|\./")
_PROMPT = re.compile(r"^(?:[\w@:~/.-]+\$ |[$>! ]+)")
_PIP = re.compile(r"(?:python[\d.]* -m |uv )?pip3? install (.*)")
_SETUP = re.compile(r"python[\d.]* ((?:\S*/)?)setup\.py (.*)")
_SETTING = re.compile(r"(?:-D)?([A-Za-z_]\w*)(?::BOOL)?=(\w+)")
_NO_BUILD = re.compile(r"clean|test|check|install|doc|lint|format|image|help|run|prof|debug|bench")
_FOR_ANOTHER_SYSTEM = re.compile(
    r"(?i)(?<![a-z])(?:win(?:dows)?|mingw|msvc|mac(?:os)?|osx|darwin|android|ios"
    r"|rocm|hip|amd(?!64)|sycl|opencl|metal)(?![a-z])"
)
_IN_EVERY_BUILD = {"setuptools", "wheel", "packaging"}
_SWITCH_WORDS = {*ON_WORDS, "0", "off", "no", "false", "release"}
_LONGEST_LINE, _MOST_COMMANDS = 500, 500


def read_build_lines(tree: Tree, builders: Mapping[str, str]) -> list[BuildLine]:
    """`builders` has the text of each build file."""
    found: list[BuildLine] = []
    mentioned: list[BuildLine] = []
    for at, folder, words, is_block in placed_commands(tree) if builders else ():
        # A later block of a README often starts from the top again.
        tries = ([*_lines(tree, builders, at, own, words)] for own in (folder, ""))
        (found if is_block else mentioned).extend(next(filter(None, tries), []))
    return [_with_needs(tree, each, builders[each.builder]) for each in found + mentioned]


def placed_commands(tree: Tree) -> Iterator[tuple[Location, str, list[str], bool]]:
    """The README's commands, each with the folder that its `cd` lines have led to."""
    for path in (path for path in tree.of("readme") if "/" not in path):
        folder = ""
        for number, words, is_block in islice(_commands(tree.tidy_text(path)), _MOST_COMMANDS):
            if words[0] == "cd":
                folder = _entered(tree, folder, words[-1])
            else:
                yield Location(path, number, " ".join(words)), folder, words, is_block


def _commands(text: str) -> Iterator[tuple[int, list[str], bool]]:
    """Each with its line, and whether it stands in a block of code and not in a sentence."""
    fenced, pending = False, ""
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith(("```", "~~~")) and line.count("```") < 2:
            fenced = not fenced
            continue
        line, pending = pending + line.rstrip()[:_LONGEST_LINE], ""
        if line.endswith("\\") and len(line) < _LONGEST_LINE:
            pending = f"{line[:-1]} "
            continue
        is_code = fenced or (line.startswith(("  ", "\t", "$ ", "pip ")) and "`" not in line)
        for code in [line] if is_code else re.findall(r"`+([^`]+)`+", line):
            for command in re.split(r"&&|;", code) if _START.search(code) else ():
                try:
                    words = shlex.split(_PROMPT.sub("", command.strip()), comments=True)
                except ValueError:
                    continue
                yield from [(number, words, is_code)] if words else []


def _entered(tree: Tree, folder: str, name: str) -> str:
    """A folder that the project lacks is the clone itself, unless it is one to build in."""
    for start in (folder, ""):
        for own in (name, name.partition("/")[2]):
            path = _joined(start, own)
            if own and not path.startswith(("..", "/")) and tree.host.is_folder(tree.full(path)):
                return path
    return _joined(folder, name) if name.removeprefix("./").startswith("build") else ""


def _joined(*parts: str) -> str:
    path = posixpath.normpath(posixpath.join(*parts))
    return "" if path == "." else path


def _lines(
    tree: Tree, builders: Mapping[str, str], at: Location, folder: str, words: list[str]
) -> Iterator[BuildLine]:
    count = next((i for i, word in enumerate(words) if "=" not in word and word != "sudo"), 0)
    variables = tuple((own[1], own[2]) for own in _settings(words[:count]))
    program, *rest = words[count:]
    base, command = BuildLine(location=at, builder="", tool="pip"), " ".join(words[count:])
    found: list[BuildLine] = []
    if _PIP.fullmatch(command):
        options = ("-e" if word == "--editable" else word for word in rest)
        kept = tuple(word for word in options if word in ("-e", "--no-build-isolation"))
        for word in rest:
            if own := re.fullmatch(r"(\.|[\w.-]*/[\w./-]*)(\[[\w,-]+\])?", word):
                builder = _joined(folder, own[1], "setup.py")
                found.append(replace(base, builder=builder, words=kept, extras=own[2] or ""))
    elif setup := _SETUP.fullmatch(command):
        base = replace(base, builder=_joined(folder, setup[1], "setup.py"))
        if _joined(folder, setup[1]) != folder:
            base = replace(base, started_in=folder)
        if {"develop", "install"}.intersection(rest):
            editable = ["-e"] if "develop" in rest else []
            found.append(replace(base, words=(*editable, "--no-build-isolation")))
        elif {"--inplace", "-i"}.intersection(rest):
            found.append(replace(base, tool="in-place"))
    elif program == "make":
        home = rest.pop(rest.index("-C") + 1) if "-C" in rest[:-1] else ""
        targets = [word for word in rest if re.fullmatch(r"\d*[A-Za-z_][\w.-]*", word)]
        # A target with a file's ending is a product, whatever it is called.
        tasks = (each for each in targets if "." not in each)
        is_unwanted = any(_NO_BUILD.search(e) or _FOR_ANOTHER_SYSTEM.search(e) for e in tasks)
        if len(targets) < 3 and not is_unwanted:
            given = (*targets, *(own[0] for own in _settings(rest)))
            paths = (
                _joined(folder, home, name) for name in ("GNUmakefile", "makefile", "Makefile")
            )
            found += (replace(base, builder=path, tool="make", words=given) for path in paths)
    elif program == "cmake" and not {"--build", "--install", "--version", "-E"}.intersection(rest):
        rest = re.sub(r"(?<!\S)(-[DB]) ", r"\1", " ".join(rest)).split()
        home = next((word for word in reversed(rest) if re.fullmatch(r"[\w./][\w./-]*", word)), ".")
        given = tuple(own[0] for own in _settings(rest) if own[0].startswith("-D"))
        builder = _joined(folder, home, "CMakeLists.txt")
        found.append(replace(base, builder=builder, tool="cmake", words=given))
    elif script := re.match(r"(?:(?:ba)?sh )?(\S+\.sh)(?: |$)", command):
        path = _joined(folder, script[1])
        started = _started_by(path, tree.text(path), builders) if path in tree.of("shell") else ()
        found += (replace(base, builder=own, tool="script", words=(path,)) for own in started)
    return (replace(each, variables=variables) for each in found if each.builder in builders)


def _settings(words: list[str]) -> Iterator[re.Match[str]]:
    """Only switches: a path or a version in a README is an example."""
    found = filter(None, map(_SETTING.fullmatch, words))
    return (own for own in found if own[2].lower() in _SWITCH_WORDS)


def _started_by(script: str, text: str, builders: Mapping[str, str]) -> Iterator[str]:
    words = set(re.findall(r"[\w.-]+", blanked(text, "shell")))
    for path in builders:
        folder, name = posixpath.split(path)
        is_entered = posixpath.basename(folder) in words or folder == posixpath.dirname(script)
        tool = (
            "make" if "makefile" in name.lower() else "cmake" if name == "CMakeLists.txt" else name
        )
        if path == script or (is_entered and tool in words):
            yield path


def _with_needs(tree: Tree, line: BuildLine, text: str) -> BuildLine:
    if line.tool != "pip":
        return line
    path = posixpath.join(posixpath.dirname(line.builder), "pyproject.toml")
    settings = tree.text(path) if path in tree.of("listing") else ""
    requires = re.search(r"(?m)^requires\s*=\s*\[[^]]*", settings)
    code = blanked(text, "python-code")
    for spec in frameworks():
        name = spec.import_name or spec.name
        is_given = requires and re.search(rf"""["']{spec.name}\b""", requires[0])
        if re.search(rf"(?m)^[ \t]*(?:import|from)\s+{name}\b", code) and not is_given:
            is_at_top = bool(re.search(rf"(?m)^(?:import|from)\s+{name}\b", code))
            return replace(line, needs_framework=spec.name, always_needs_it=is_at_top)
    # Any other package is hidden too. An import under a condition may well have a fallback.
    given = {each.name for each in parse_requirements(tuple(build_system_requires(settings)))}
    there = with_requirements(given).keys() | _IN_EVERY_BUILD
    for module in re.findall(r"(?m)^(?:import|from)\s+(\w+)", code):
        own = tree.full(_joined(posixpath.dirname(line.builder), module))
        is_own = tree.host.is_folder(own) or tree.host.is_file(f"{own}.py")
        names = () if is_standard(module) or is_own else distributions_of(module)
        if names and there.isdisjoint(names):
            return replace(line, needs_framework=names[0], always_needs_it=True)
    return line
