"""Writes docs/development/coverage.md from the catalog of releases.

python -m tools.coverage
"""

# ruff: noqa: E501
from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version as PackageVersion

from cudafit.catalog.lookup import Release, has_builds, releases
from cudafit.catalog.metadata import all_metadata
from cudafit.catalog.specs import spec_of, specs
from cudafit.catalog.tables import catalog_date
from cudafit.model.requirement import parse_requirements

PAGE = Path(__file__).parent.parent / "docs/development/coverage.md"

_BASES = ("measured", "inferred", "documented")
_TEXT = """\
# What the catalog of releases covers

`cudafit plan` chooses among these builds. There is a row for each name, version, system and
processor, in each package's folder under `src/cudafit/catalog/packages/`. Every package has been checked since {checked}.

| Basis | Rows | Meaning |
|---|--:|---|
| measured | {measured} | One of the release's wheels was read with the readers that `cudafit inspect` uses. The row has its SHA-256. |
| inferred | {inferred} | The Pythons and the date are the release's own. The rest comes from a measured sibling: as a rule the last patch of the same minor release. |
| documented | {documented} | The wheel was not read. The row follows upstream's build scripts or pages, and names them. |

## By project

The counts include builds without GPU support, such as `torch` for Windows on PyPI. The CUDA column
gives the range of the others.

| Project | Platform | Versions | CUDA | Measured | Inferred | Documented |
|---|---|---|---|--:|--:|--:|
{table}

## Other packages

| What the catalog has | Packages |
|---|---|
| conda-forge's own builds for Linux on x86-64, from its index, with the GPUs from its recipes | {conda} |
| How to compile it, or upstream's page of wheels; none of these builds has been run | {from_source} |
| What it requires of GPU packages, from its metadata | {above} packages above a framework, and {beside} that are often listed beside them |

## Limits

- For a package above a framework, the catalog has the newest release and up to 3 earlier minor
  ones, or up to 20 earlier ones if it caps its framework. A model chose the list.
- Of conda-forge's builds, it has those that a partial mirror listed, and none of RAPIDS.
- TensorRT's wheels are on NVIDIA's own index, and were not read. Nor were DGL's CUDA wheels.
  Triton, FlashInfer and numba-cuda compile their kernels at run time, so they have no rows.
- One wheel stands for all the Pythons of a release: as a rule that for the newest Python.
- An inferred row takes its sibling's requirements, and its own may differ. So every patch is
  measured where pins change often: torchvision, torchaudio and xformers, and on Linux x86-64 torch
  from 1.13, TensorFlow from 2.14 and ONNX Runtime from 1.22. vLLM's patches have their own
  requirements, and are measured if they pin another torch. So is a patch whose size differs from its sibling's by over 20%.
- torch before 1.13 links cuDNN statically, and its rows give no cuDNN version.
- `tensorflow-gpu` from 2.2 is inferred from `tensorflow`, `tensorflow` before 1.15 from a later
  CPU build, and cuDNN for Windows from cuDNN for Linux.
- Pre-releases, yanked wheels and free-threaded Pythons are left out.
- `nvidia/conda.toml` lists a part of what conda-forge offers. Its Linux x86-64 rows are what a partial
  mirror listed; the others are those of the same versions that the feedstocks build for that platform.

## How to add a release

Run these in a clone, with the project installed. They need pip 25.3 and uv, and `conda` needs
micromamba.

```sh
python -m tools.harvest torch torchvision   # no name: every project, conda and metadata
python -m tools.coverage                    # this page
pytest tests/unit/test_catalog_releases.py
```

The harvester lists each name with pip, and skips the rows that it has. It downloads each wheel that it
needs, reads it, writes the row and deletes the wheel, so it holds three wheels at most and can be
stopped at any time. It exits with 1 if a release got no row.

| Option | Effect |
|---|---|
| `--os`, `--arch` | Only this system or processor. |
| `--index-url URL` | Read upstream's own index, and record it in the rows. A measured row replaces a documented one. |
| `--find-links FOLDER` | Read the wheels that lie here in place of downloading them. |
| `--notes FOLDER` | Keep what was read of each wheel. |
| `--again` | Rewrite the rows that exist, after a change to a reader. With `--notes`, nothing is downloaded twice. |
| `--data FOLDER` | Write there instead of into the catalog. |

A new package name goes into `tools/harvest/projects.py`, or `metadata.txt` if it has no GPU code, and a new Python into `PYTHONS` in
`tools/harvest/index.py`. A build that cannot be downloaded gets a row in `tools/documented/PROJECT.toml`;
`Release` in `src/cudafit/catalog/lookup.py` describes the fields.
"""


def _span(ordered: Iterable[object]) -> str:
    texts = [str(item) for item in ordered]
    return " to ".join(dict.fromkeys(texts[:1] + texts[-1:])) or "none"


def _line(project: str, platform: str, rows: list[Release]) -> str:
    versions = sorted(PackageVersion(row.version) for row in rows)
    builds = [row.build for row in rows if row.build and row.build.uses_gpu]
    cudas = sorted(cuda for build in builds for cuda in (build.cuda, *build.variants) if cuda)
    counts: Counter[str] = Counter(row.basis for row in rows)
    cells = (project, platform, _span(v.public for v in versions), _span(cudas))
    return "| " + " | ".join([*cells, *(str(counts[basis]) for basis in _BASES)]) + " |"


def catalogued() -> list[str]:
    """Every package that has builds, and NVIDIA's cuDNN wheels."""
    return sorted(["cudnn", *(spec.name for spec in specs() if has_builds(spec.name))])


def page() -> str:
    groups: dict[tuple[str, str], list[Release]] = defaultdict(list)
    for project in catalogued():
        for row in sorted(releases(project), key=lambda r: (r.arch != "x86_64", r.os)):
            groups[project, f"{row.os.title()} {row.arch}"].append(row)
    rows = [row for group in groups.values() for row in group]
    counts: Counter[str] = Counter(row.basis for row in rows)
    stated = (parse_requirements(own[0].requires) for own in all_metadata().values())
    above = sum(any(spec_of(each.name).has_gpu_code for each in own) for own in stated)
    return _TEXT.format(
        checked=catalog_date(),
        conda=", ".join(spec.name for spec in specs() if spec.conda),
        from_source=", ".join(spec.name for spec in specs() if spec.from_source),
        above=above,
        beside=len(all_metadata()) - above,
        table="\n".join(_line(*key, group) for key, group in groups.items()),
        **{basis: f"{counts[basis]:,}" for basis in _BASES},
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
