"""The packages that a text names: in listings, commands, file names and prose."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from cudafit.catalog.images import ngc_images
from cudafit.catalog.lookup import releases
from cudafit.catalog.specs import PackageSpec, arch_variables, frameworks, spec_of, specs
from cudafit.model.ranges import version_key
from cudafit.model.requirement import normalised
from cudafit.sources.log.facts import Fact, Trust, trust_in, trust_in_prose
from cudafit.sources.log.text import Hit, Text
from cudafit.sources.log.versions import IS


def _pattern(spec: PackageSpec) -> str:
    names = (spec.name, *spec.aliases, *spec.distributions)
    longest_first = sorted(names, key=len)[::-1]
    return spec.mention or "|".join(name.replace("-", "[-_]") for name in longest_first)


def _any_of(own: Iterable[PackageSpec]) -> str:
    return "|".join(map(_pattern, own))


_NAMES = _any_of(specs())
# These say something about a program even without a version.
_TELLING = _any_of(spec for spec in specs() if not spec.usually_installed)
_FRAMEWORKS = _any_of(frameworks())
_PER_CUDA = _any_of(spec for spec in frameworks() if spec.built_per_cuda)
_SPELLINGS = {alias: name for spec in specs() for alias, name in spec.aliases.items()}
_IMPORT_ALIASES = {alias: spec.name for spec in specs() for alias in spec.import_aliases}
_VERSION = (
    r"(\d{1,4}(?:\.\d{1,4}){0,3}(?:[-.]?(?:dev|rc|alpha|beta|post|a|b)\.?\d+)*(?:\+[a-z][\w.]*\w)?)"
)
_EXTRAS = r"(?:\[([\w, -]+)\])?"
# In these forms, the name is the exact one of a package.
_LISTED = (
    rf"\b({_NAMES}){_EXTRAS} ?={{1,3}} ?{_VERSION}",
    rf"^(?:\[conda\]| *[-+|])? *({_NAMES})() {{2,}}{_VERSION}",
    rf"\b({_NAMES})()-{_VERSION}(?:-cp\d|-py\d|\.dist-info| |$)",
    rf"already satisfied: ({_NAMES}){_EXTRAS}[ <>=!~;][^\n(]*(?:\(from [^\n]*\) )?\({_VERSION}\)",
    rf"^Name: ({_NAMES})()\nVersion: {_VERSION}",
)
_PRINTED = (
    rf"\b({_PER_CUDA})()[ -]?(\d\.\d+\.\d+\+c[pu][\w.]*\w)",
    rf"\b({_NAMES}|{'|'.join(_IMPORT_ALIASES)})()\.__version__\)?[\s:=']+{_VERSION}",
    rf"\b({_NAMES})() +\S+(?: with CUDA \w+)? \(you have {_VERSION}",
    rf"\b({_NAMES})() \S+, yours is {_VERSION}",
    rf"\b(?:you have|installed) ({_NAMES})() (?:version )?{_VERSION}",
)
_AS_INSTALLED = re.compile(r"^\[pip3?\] |^\S+ {2,}\d|^Name: |Successfully installed|y satisfied:")
_BY_PIP = re.compile(r"Successfully installed|y satisfied:|Using cached|Downloading|Collecting")
_NGC_IMAGE = rf"\bnvidia/({_FRAMEWORKS}):(\d\d\.\d\d)\b"
_NOT_INSTALLED = re.compile(
    r"(?i)(?:requires|depends on|from|uninstall\w*|existing installation:|required:|needs) $|[\w-]$"
)


def _name(text: str) -> str:
    name = normalised(text.replace(" ", "-"))
    return _SPELLINGS.get(name) or _IMPORT_ALIASES.get(name, name)


def package_facts(text: Text, prose: Text) -> Iterator[Fact]:
    """Of kind `package`; and `listed` or `extra`, whose value is the package's name."""
    yield from _in_exact_forms(text)
    yield from _in_prose(prose)
    yield from _in_banners(text)
    yield from _in_ngc_image(text)
    yield from _without_version(text)


def _in_exact_forms(text: Text) -> Iterator[Fact]:
    last_installed = _last_installed(text)
    for pattern in _LISTED + _PRINTED:
        for hit in text.find(pattern):
            if hit[0][0].isalpha() and _NOT_INSTALLED.search(hit.before()) and pattern in _LISTED:
                continue
            # A setting, as in "flash_attn = 1".
            if re.search(r"[^=]= ?\d$", hit[0]) or re.search(r"[^=]= ?[\d.]+ [*/]", hit.line):
                continue
            # pip looks at many releases, and ends by naming the one that it took.
            if hit.number < last_installed.get(_name(hit[1]), 0) and _BY_PIP.search(hit.line):
                continue
            asked = re.search(r"(?i)\binstall |Collecting |Downloading |tried", hit.before(200))
            trust = Trust.PRINTED if "yours is" in hit[0] else trust_in(hit)
            if trust == Trust.STATED and not asked and "(you have" not in hit.after():
                trust = Trust.PRINTED
            elif trust == Trust.STATED and asked:
                trust = Trust.ASKED
            if trust:
                yield from _package(hit, trust)
            if trust and pattern in _LISTED:
                # A build string that is not pip's marks a conda package, which is another build.
                by_conda = re.match(r" +(?!pypi)\w*[a-z][\w.]*_\d+\b", hit.after()) or re.search(
                    r"(?:conda|mamba) (?:install|create)", hit.before(200)
                )
                kind = "from_conda" if by_conda else "listed"
                yield Fact(kind, _name(hit[1]), hit.number, trust)
                if _AS_INSTALLED.search(hit.line):
                    yield Fact("installed", _name(hit[1]), hit.number, trust)


def _last_installed(text: Text) -> dict[str, int]:
    """The last line on which pip says that it has installed each package."""
    lines = text.find(r"Successfully installed (.*)")
    return {_name(own): hit.number for hit in lines for own in re.findall(r"(\S+)-\d", hit[1])}


def _in_prose(prose: Text) -> Iterator[Fact]:
    for hit in prose.find(rf"\b({_NAMES}){_EXTRAS}(?: \(?(?:gpu|nightly)\)?)?{IS}{_VERSION}"):
        # "tf32" is a number format, and a lone number after a name is as often a count.
        bare = spec_of(_name(hit[1])).bare_versions
        is_word = hit.after(1).isalpha() and hit.after(1).isascii()
        whole = "." in hit[3] or (bare and re.fullmatch(bare, hit[3]) and not is_word)
        is_own = whole and not hit.before().endswith(("-", "_"))
        if is_own and _may_exist(_name(hit[1]), hit[3]) and (trust := trust_in_prose(hit)):
            yield from _package(hit, trust)


def _may_exist(name: str, version: str) -> bool:
    """In "torch 12.8" the number is that of its CUDA, and in "torch 3.6" that of its Python.

    The catalog may be older than the text, so the next major version is allowed to have begun.
    """
    rows = releases(name) if spec_of(name).kind == "framework" else ()
    newest = max((version_key(row.version).major for row in rows), default=None)
    return newest is None or version_key(version).release[:2] <= (newest + 1, 1)


def _in_ngc_image(text: Text) -> Iterator[Fact]:
    """Its tag is a month, and not a version."""
    for hit in text.find(_NGC_IMAGE, 1):
        name = _name(hit[1])
        for row in (row for row in ngc_images() if row.tag == hit[2]):
            # Some months also came with the first major version, which their tags name.
            version = "1" if re.match(r"-[a-z]+1-", hit.after()) else row.packages.get(name, "")
            yield Fact("package", version, hit.number, Trust.HINTED, name)
            yield Fact("toolkit", str(row.cuda), hit.number, Trust.HINTED)
        yield Fact("own_build", "", hit.number, Trust.HINTED)


def _in_banners(text: Text) -> Iterator[Fact]:
    for spec in specs():
        images = [rf"\b{spec.image.name}:(\d[\d.]*\d)"] if spec.image else []
        for hit in chain.from_iterable(map(text.find, (*spec.version_banners, *images))):
            numbers = (number for part in hit.groups() for number in part.split(".") if number)
            version = ".".join(number.lstrip("0") or "0" for number in numbers)
            yield Fact("package", version, hit.number, Trust.PRINTED, spec.name)
            yield Fact("installed", spec.name, hit.number, Trust.PRINTED)
        for hit in text.find("|".join(spec.shown_by), 1) if spec.shown_by else ():
            yield Fact("package", "", hit.number, Trust.FORMER, spec.name)


def _without_version(text: Text) -> Iterator[Fact]:
    seen = set()
    for hit in text.find(rf"\b({_TELLING})(?:_core)?\b{_EXTRAS}", 400):
        # A template's empty field is no sign of the package.
        asked_for = re.match(r"(?i) (?:version|installed)[^:]*:\W*(?:n/?a|none)?\W*$", hit.after())
        if (key := (_name(hit[1]), hit[2])) not in seen and not asked_for:
            seen.add(key)
            yield Fact("package", "", hit.number, Trust.FORMER, key[0])
            if hit[2]:
                yield Fact("extra", key[0], hit.number, Trust.STATED, hit[2].lower())


def _package(hit: Hit, trust: Trust) -> Iterator[Fact]:
    name, version = _name(hit[1]), hit[3].lower()
    version = re.sub(r"\+cuda(\d+)\.(\d).*", r"+cu\1\2", version)
    # People write the build after the version in many ways: 2.1 cu118, 2.1 (cpu).
    tag = re.match(r"(?i)[ (+_-]{1,3}(cu\d{2,3}|cpu)\b(?! is)", hit.after())
    if tag and "+" not in version and spec_of(name).built_per_cuda:
        version += f"+{tag[1].lower()}"
    yield Fact("package", version, hit.number, trust, name)
    if hit[2]:
        yield Fact("extra", name, hit.number, trust, hit[2].lower())


def origin_facts(text: Text, prose: Text) -> Iterator[Fact]:
    """Where packages came from, and what the user compiled with."""
    for hit in text.find(r"/whl/(?:nightly/)?(?:cu(\d\d?)(\d)|(cpu))\b", 1):
        yield Fact("index", hit[3] or f"{hit[1]}.{hit[2]}", hit.number, Trust.STATED)
    for hit in prose.find(rf"\bpip3? install(?: -U| --upgrade)? [\"']?(?:{_PER_CUDA})\b[^\n]*", 1):
        if not re.search(r" -f |-url|--find-links| -i |\+cu", hit[0]):
            yield Fact("index", "pypi", hit.number, Trust.STATED)
    usual = (
        rf"(?:{_PER_CUDA})\S* [\d.]+ \(?(?:from|via|with) (?:pip|pypi)\b"
        r"|\b(?:default|pypi) (?:pip |pypi )?(?:wheel|build|index)"
    )
    for hit in prose.find(usual, 1):
        yield Fact("index", "pypi", hit.number, Trust.HINTED)
    for hit in text.find(r"\bnvidia[-_](?:cublas|cuda[-_]runtime)(?:[-_]cu\d\d)?[ =-]+\d", 1):
        yield Fact("wheels", "", hit.number, Trust.PRINTED)
    for hit in text.find(r"Successfully opened (?:dynamic|CUDA) library (\S+)", 40):
        yield Fact("opened", hit[1], hit.number, Trust.PRINTED)
    # conda has builds of its own, unless upstream has a channel with one for each CUDA.
    by_conda = _any_of(s for s in frameworks() if s.extensions and not s.built_per_cuda)
    own = (
        r"installed from[ :]*source\b|(?:own|custom|community|unofficial|source) (?:build|wheel)"
        rf"|(?:buil[td]|building|compiled?|compiling) (?:{_FRAMEWORKS})"
        rf"[ \d.]* (?:myself|from source|with|against)|(?:{_FRAMEWORKS})[ \d.]* (?:wheel from"
        r"|(?:is |was )?(?:built|compiled) from source)|\bngc\b|\+nv\d"
        rf"|nvidia-(?:{_FRAMEWORKS})\b|(?:conda|mamba) install[^\n]* (?:{by_conda})\b"
    )
    if hit_own := prose.first(own):
        yield Fact("own_build", "", hit_own.number, Trust.STATED)
    variables = "|".join(arch_variables())
    for hit in text.find(rf"(?:{variables})[ =:]+[\"']?(\d[\d.;, a]*(?:\+PTX[\d.;, a]*)*)", 5):
        yield Fact("arch_list", hit[1].strip(", ."), hit.number, Trust.STATED)
    flag = r"-(?:arch[ =]+(?:to )?(?:sm|compute)_\d+[af]?|gencode[ =]+arch=compute_\w+,code=\S+)"
    for hit in text.find(flag, 40):
        written = hit[0].replace(" to ", " ").rstrip(",.)`")
        yield Fact("arch_flag", written, hit.number, Trust.STATED)
