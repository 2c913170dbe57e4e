"""Which GPUs each cuDNN release runs on."""

from functools import cache

from msgspec.structs import replace

from cudafit.catalog.tables import Row, load
from cudafit.model.version import Version


class CudnnSupport(Row, frozen=True, kw_only=True):
    first: Version
    last: Version
    """Covers every release that starts with it: 9.10 includes 9.10.2."""
    cuda_major: int | None = None
    lowest: Version
    highest: Version | None = None
    """The newest capability with code of its own. A later minor of that major runs it too."""
    forward_compatible: bool = False


def cudnn_ranges() -> tuple[CudnnSupport, ...]:
    return load("cudnn", CudnnSupport)


def cudnn_support(cudnn: Version, cuda_major: int | None) -> CudnnSupport | None:
    """The GPUs that this cuDNN supports. If several builds match, the union of them."""
    # "8" equals "8.0" but means any 8.x, so the two must not share a cached answer.
    return _support(str(cudnn), cuda_major)


@cache
def _support(version: str, cuda_major: int | None) -> CudnnSupport | None:
    cudnn = Version(version)
    covering = (r for r in cudnn_ranges() if not (cudnn.below(r.first) or r.last.below(cudnn)))
    rows = [row for row in covering if cuda_major is None or row.cuda_major in (None, cuda_major)]
    if len(rows) < 2:
        return rows[0] if rows else None
    ceilings = [row.highest for row in rows if row.highest]
    majors = {row.cuda_major for row in rows}
    return replace(
        rows[0],
        first=min(row.first for row in rows),
        last=max(row.last for row in rows),
        cuda_major=majors.pop() if len(majors) == 1 else None,
        lowest=min(row.lowest for row in rows),
        highest=max(ceilings) if len(ceilings) == len(rows) else None,
        forward_compatible=any(row.forward_compatible for row in rows),
        source="; ".join(dict.fromkeys(row.source for row in rows)),
        checked=min(row.checked for row in rows),
    )
