"""A solution as a fix: installed in a new environment, or in place of what is there."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudafit.catalog.lookup import Release
from cudafit.catalog.nvidia.wheels import is_nvidia_wheel, shared_files
from cudafit.catalog.specs import family_name, spec_of
from cudafit.compat.libraries import may_be
from cudafit.model.action import Fix, Install, Rebuild, Setup
from cudafit.model.environment import Environment
from cudafit.model.package import Package
from cudafit.model.ranges import exact_version, matches, public, version_key
from cudafit.model.report import Finding
from cudafit.model.requirement import Requirement
from cudafit.resolve.candidates import Candidate
from cudafit.resolve.plan import choose_python
from cudafit.resolve.request import Target
from cudafit.resolve.search import Solution
from cudafit.resolve.setup import display_name, setup_for
from cudafit.rules.phrases import listed, rebuild


def new_environment_fix(solution: Solution, target: Target) -> Fix:
    python, choices = choose_python(solution, target), solution.choices
    setup = replace(setup_for(choices, (), target, python), python=python)
    summary = f"make a new environment with Python {python} and {described(choices, setup)}"
    return Fix(summary, actions=(Install(setup, tuple(choice.package for choice in choices)),))


def is_same_build(release: Release | None, package: Package | None) -> bool:
    if not (release and package and release.name == package.name):
        return False
    new, old = release.build, package.build
    if release.from_conda and package.installer != "conda":
        return False
    if new is None or old is None or new.cuda is None or old.cuda is None:
        return release.version == package.version
    same_release = public(release.version) == public(package.version)
    return same_release and new.uses_gpu == old.uses_gpu and may_be(new.cuda, old.cuda)


def moved_by(solution: Solution, installed: dict[str, Package]) -> list[Candidate]:
    return [c for c in solution.choices if not is_same_build(c.release, installed.get(c.name))]


def in_place_fix(
    env: Environment,
    finding: Finding,
    solution: Solution,
    installed: dict[str, Package],
    target: Target,
) -> Fix:
    moved = moved_by(solution, installed)
    links = (link for each in installed.values() if each.build for link in each.build.links)
    # A variable takes precedence over the RUNPATH by which a release finds NVIDIA's wheels.
    has_variable = any(link.found and link.found.entry for link in links)
    kept = {each: installed[each.name] for each in solution.choices if each not in moved}
    choices = [_adjusted(each, kept.get(each), has_variable) for each in solution.choices]
    setup = setup_for(choices, (), target, choose_python(solution, target))
    pins = tuple(_distinct(env, pin) for pin in setup.pins if not _is_idle_limit(env, pin))
    if env.is_from_text and not moved and finding.layer == "libraries":
        # The text shows these to be installed, or says nothing against them.
        pins = tuple(pin for pin in pins if pin.extras or is_nvidia_wheel(pin.name)) or (
            () if setup.conda or setup.system else pins
        )
    setup = replace(setup, remove=tuple(_in_the_way(env, moved, setup)), pins=pins)
    summary = f"install {described(moved, setup) if moved else _libraries(choices)}"
    if finding.code == "cpu-only-build" and moved:
        summary = f"install the CUDA build of {described(moved, setup)}"
    elif not moved and finding.layer == "package":
        summary = f"install the packages that go with {' '.join(display_name(choices[0]))}"
    predicted, rebuilds = [choice.package for choice in choices], list[Rebuild]()
    for choice in moved:
        spec, old = spec_of(choice.name), installed.get(choice.name)
        new_major = version_key(choice.package.version).major
        if old and version_key(old.version).major == spec.porting_from != new_major:
            summary += f", which means porting {spec.title} {spec.porting_from} code"
        for package, build in env.builds():
            is_settled = family_name(package.name) in installed or package.role == "optional"
            if build.extends != choice.name or is_settled:
                continue
            if build.local:
                rebuilds += rebuild(env, package)
                summary += f", and compile {package.name} again"
            elif build.uses_gpu or (spec.extensions and spec.extensions.builder):
                predicted.append(Package(package.name, package.version))
                summary += f"; then find the {package.name} that goes with it"
    return Fix(summary, actions=(Install(setup, tuple(predicted)), *rebuilds))


def _adjusted(choice: Candidate, kept: Package | None, has_variable: bool) -> Candidate:
    """One build may have two versions, such as 2.5.1 and 2.5.1+cu124; pip is to leave it alone."""
    release = choice.release
    if release and kept:
        release = replace(release, index_url=None, find_links=None, wheel_url=None)
        release = replace(release, version=kept.version)
    release = replace(release, finds_wheels=False) if release and has_variable else release
    return replace(choice, release=release)


def _is_idle_limit(env: Environment, pin: Requirement) -> bool:
    """A limit on a package that is not installed would only install it."""
    spec = spec_of(pin.name)
    return spec.kind == "companion" and not (spec.usually_installed or env.package(pin.name))


def _distinct(env: Environment, pin: Requirement) -> Requirement:
    """==2.5.1 would also take 2.5.1+cpu, from wherever the installed one came."""
    present, version = env.package(pin.name), exact_version(pin.specifier)
    is_ambiguous = present and version and "+" in present.version and "+" not in version
    return replace(pin, specifier=f"==={version}") if is_ambiguous else pin


def _in_the_way(env: Environment, moved: list[Candidate], setup: Setup) -> Iterator[str]:
    """What pip would leave beside the new build, or would mistake for it."""
    asked = {pin.name for pin in setup.pins}
    for package in env.packages:
        for new in (choice.package for choice in moved):
            shared = shared_files(package.name)
            cuda = new.build and new.build.framework and new.build.cuda
            if family_name(package.name) == family_name(new.name):
                is_twin = (package.name, public(package.version)) == (new.name, public(new.version))
                if is_twin or package.overwritten_by or package.name not in {*asked, new.name}:
                    yield package.name
            elif shared and cuda and shared[1] != cuda.major:
                yield package.name


def described(choices: Sequence[Candidate], setup: Setup) -> str:
    text = listed(" ".join(display_name(choice)) for choice in choices)
    if choices[0].package.installer == "conda":
        return f"{text} from conda-forge"
    return f"{text}, with {_libraries(choices)}" if setup.conda or setup.system else text


def _libraries(choices: Sequence[Candidate]) -> str:
    provider, name = choices[0].provider, display_name(choices[0])[0]
    if provider.kind == "own":
        return f"the packages that {name} requires"
    if provider.kind == "wheels" and len(provider.pins) == 1:
        return str(provider.pins[0])
    cudnn = f" and cuDNN {provider.cudnn}" if provider.cudnn else ""
    nvidias = "NVIDIA's installers" if provider.kind == "system" else "NVIDIA's wheels"
    return f"CUDA {provider.cuda}{cudnn} from {'conda-forge' if provider.conda else nvidias}"


def with_own_installers(env: Environment, setup: Setup) -> Setup:
    """What conda installed is changed with conda. pip would write over it behind conda's back."""
    has_conda = env.python.kind == "conda" and not setup.python
    owned = {p.name: p for p in env.packages if p.installer == "conda" and has_conda}
    moved = (p for p in setup.pins if p.name in owned)
    moved = (p for p in moved if not matches(owned[p.name].version, p.specifier))
    names = ((spec_of(pin.name).conda, pin) for pin in moved)
    specs = ((own.listed_as if own else pin.name) + public(pin.specifier) for own, pin in names)
    # A pin with extras stays, since it brings wheels. With its version met, it replaces nothing.
    pins = tuple(pin for pin in setup.pins if pin.name not in owned or pin.extras)
    remove = tuple(name for name in setup.remove if name not in owned)
    return replace(setup, conda=(*setup.conda, *specs), pins=pins, remove=remove)


def joined(first: Fix, second: Fix) -> Fix:
    """One fix that does both. Where they pin one package, the second decides."""
    actions = (*first.actions, *second.actions)
    installs = [each for each in actions if isinstance(each, Install)]
    others = tuple(each for each in actions if not isinstance(each, Install))
    if len(installs) == 2:
        one, two = (each.setup for each in installs)
        lists = ("system", "remove", "conda", "compiled", "restore", "variables", "calls")
        both = {name: (*dict.fromkeys(getattr(one, name) + getattr(two, name)),) for name in lists}
        pins = {pin.name: pin for pin in one.pins if pin.name not in two.remove}
        pins |= {pin.name: pin for pin in two.pins}
        packages = {family_name(p.name): p for each in installs for p in each.packages}
        installs = [Install(replace(one, pins=(*pins.values(),), **both), (*packages.values(),))]
    summary = f"{first.summary}; and {second.summary}"
    return Fix(summary, (), (*installs, *others), first.predicted and second.predicted)


def is_in_place(fix: Fix) -> bool:
    return not any(isinstance(each, Install) and each.setup.python for each in fix.actions)
