"""Whether a cuDNN release goes with a package, a CUDA version or a GPU."""

from cudafit.catalog.nvidia.cudnn import CudnnSupport, cudnn_ranges
from cudafit.model.version import Version


def cudnn_matches(cudnn: Version, built_with: Version) -> bool:
    """The major version must be equal, and the minor one the same or later."""
    return cudnn.major == built_with.major and not cudnn.below(built_with.cut(2))


def cudnn_supports_gpu(row: CudnnSupport, capability: Version) -> bool:
    too_new = row.highest and row.highest.major < capability.major and not row.forward_compatible
    return not too_new and row.lowest <= capability


def first_cudnn_for(cuda: Version) -> Version | None:
    """The oldest release that NVIDIA built for this CUDA major."""
    return min((row.first for row in cudnn_ranges() if row.cuda_major == cuda.major), default=None)


def matching_ranges(built_with: Version, cuda: Version | None) -> list[CudnnSupport]:
    """The ranges of releases that a package accepts, and that are built for its CUDA."""
    rows = (row for row in cudnn_ranges() if not cuda or row.cuda_major in (None, cuda.major))
    near = (row for row in rows if row.first.major <= built_with.major <= row.last.major)
    return [row for row in near if not row.last.below(built_with)]
