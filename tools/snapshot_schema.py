#!/usr/bin/env python3
"""Write the published schema of a snapshot. Run it after adding a field to the model.

It also adds the new fields to the list of what version 1 has promised. It never takes a line off
that list, so a field that was renamed, retyped or given another default goes on failing the tests.
"""

import json
from pathlib import Path

from cudafit.schema.snapshot_file import json_schema

SCHEMA = Path(__file__).parents[1] / "docs/snapshot.schema.json"
PROMISED = Path(__file__).parents[1] / "tests/data/snapshot-1.fields"


def promises(schema, node=None, path="$"):
    """A line for each thing that a stored file may rely on. The names of classes are not such."""
    node = schema if node is None else node
    if "default" in node:
        yield f"{path} defaults to {json.dumps(node['default'])}"
    if "$ref" in node:
        node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    if "properties" in node:
        yield f"{path} requires [{' '.join(sorted(node['required']))}]"
    elif "type" in node:
        yield f"{path} may be {node['type']} {node.get('pattern', '')}".strip()
    yield from (f"{path} may be {json.dumps(value)}" for value in node.get("enum", ()))
    inner = [(each, path) for each in node.get("anyOf", ())]
    inner += [(each, f"{path}.{name}") for name, each in node.get("properties", {}).items()]
    inner += [(each, f"{path}[{place}]") for place, each in enumerate(node.get("prefixItems", ()))]
    inner += [(node["items"], f"{path}[]")] if node.get("items") else []
    for each, own in inner:
        yield from promises(schema, each, own)


if __name__ == "__main__":
    current = json_schema()
    SCHEMA.write_text(json.dumps(current, indent=1) + "\n")
    lines = {*PROMISED.read_text().splitlines(), *promises(current)}
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(lines)))
