"""Whether a project tells its reader how to get a framework that its usual install leaves out."""

import re

from cudafit.catalog.specs import family_name, spec_of
from cudafit.model.project import Project
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.tree import Tree

_MOST_READ = 60
_LONGEST_LINE = 500
_SENDS = re.compile(
    r"install|instruction|follow|get-started|official (?:web|site|page|guid|doc)|cuda"
)


def guides_to_framework(tree: Tree, project: Project) -> bool:
    """By another manifest, an exact version in prose, or a line of a document or a script."""
    if any(each.decisive for each in tree.gaps):
        # A file that could not be read may do so.
        return True
    name = project.frameworks[0]
    listed = (d for m in project.manifests for c in m.choices for d in c.dependencies)
    own = [each for each in listed if family_name(each.name) == name]
    if project.stages or any(d.origin != "described" or "==" in str(d.requirement) for d in own):
        return True
    texts = [path for path in tree.of("readme", "guide", "shell", "batch") if path.count("/") < 2]
    words = (name, spec_of(name).title.lower())
    names = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, words))})(?![\w-])")
    for path in texts[:_MOST_READ]:
        lines = (line[:_LONGEST_LINE] for line in text_again(tree, path).lower().splitlines())
        if any(_SENDS.search(line) for line in lines if names.search(line) and not _is_code(line)):
            return True
    return len(texts) > _MOST_READ


def _is_code(line: str) -> bool:
    """An example's `torch.cuda` says nothing about installing."""
    return bool(re.search(r"\w\.cuda\b|device|\.to\(", line))
