"""The releases in a lock file that their index has deleted, or deletes in time."""

import re
from collections.abc import Iterator

from cudafit.catalog.libraries import withdrawn
from cudafit.model.credentials import without_credentials
from cudafit.model.ranges import matches

_ENTRY = re.compile(
    r'\nname = "([\w.-]+)"\nversion = "([^"\n]+)"(?:\nsource = \{ registry = "([^"\n]+)")?'
    r"(\nsource = |\ndescription = .*\noptional = true)?"
)
_MOST_DOUBTS = 3
_WITH_NEW_SETUPTOOLS = ">=3.9"


def withdrawn_from(path: str, text: str) -> list[str]:
    """A lock names each file's address, which may outlive the listing, so these are only doubts."""
    return [*dict.fromkeys(_doubts(path, text))][:_MOST_DOUBTS]


def _doubts(path: str, text: str) -> Iterator[str]:
    for name, version, index, is_aside in _ENTRY.findall(text):
        start = f"{path} locks {name} {version}"
        row = withdrawn().get(name)
        # A lock may be for a Python on which such a release has a wheel.
        is_refused = row and row.is_certain and row.pythons in ("", _WITH_NEW_SETUPTOOLS)
        if row and is_refused and matches(version, row.versions):
            yield f"{start}, and {name} {row.what}. Whether the lock still installs is not known."
        elif ".dev" in version and index and not re.search(r"/simple/?$", index):
            site = without_credentials(index)
            yield f"{start}, a development build. Whether {site} still has it is not known."
        elif re.search(r"\.dev20\d{6}$", version) and not is_aside:
            yield f"{start}, a dated build. Whether its index still has it is not known."
