"""Write docs/schemas/ from the types. Run it after adding a field: python -m tools.schemas

It also adds the new fields to the lists of what version 1 has promised. It never takes a line off
those lists, so a field that was renamed, retyped or given another default still fails the tests.
"""

import json
from pathlib import Path

import msgspec

from cudafit.model.version import Version
from cudafit.schema.documents import DOCUMENTS, document_schema
from cudafit.schema.saved_setup import SavedSetup
from cudafit.schema.snapshot import Snapshot
from cudafit.schema.undo import EnvironmentRecord, FolderRecord

FOLDER = Path(__file__).parents[1] / "docs/schemas"
PROMISED = Path(__file__).parents[1] / "tests/data"
# Most documents hold these types, so their fields are listed at one place only.
SHARED = {"Finding": "check $.findings[]", "Stack": "check $.stack"}


def schema_of(kind):
    def of_version(kind):
        if kind is not Version:
            raise NotImplementedError(kind)
        return {"type": "string", "pattern": r"^[0-9]{1,9}(\.[0-9]{1,9})*$"}

    # The round trip turns a default that is a tuple into a list.
    return json.loads(json.dumps(msgspec.json.schema(kind, schema_hook=of_version)))


def schemas():
    """Each published schema, by its name. None of them forbids a field that it does not know."""
    found = {"snapshot": schema_of(Snapshot)}
    top = found["snapshot"]["$defs"]["Snapshot"]
    top["required"] = list(top["properties"])
    found |= {name: document_schema(name) for name in DOCUMENTS}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: dialect | schema for name, schema in found.items()}


def places(schema, path="$", node=None):
    """Each part of a schema, with the path of the values that it describes."""
    node = schema if node is None else node
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        if SHARED.get(name, path) != path:
            yield path, {"like": SHARED[name]}
            return
        node = schema["$defs"][name] | node
    yield path, node
    inner = [(path, each) for each in node.get("anyOf", ())]
    inner += [(f"{path}.{name}", each) for name, each in node.get("properties", {}).items()]
    inner += [(f"{path}[{place}]", each) for place, each in enumerate(node.get("prefixItems", ()))]
    inner += [(f"{path}[]", node["items"])] if node.get("items") else []
    inner += [(f"{path}.*", node["additionalProperties"])] if "additionalProperties" in node else []
    for own, each in inner:
        yield from places(schema, own, each)


def stored_promises(schema, root="$"):
    """A line for each thing that a stored file may rely on. The names of classes are not such."""
    for path, node in places(schema, root):
        if "default" in node:
            yield f"{path} defaults to {json.dumps(node['default'])}"
        if "properties" in node:
            yield f"{path} requires [{' '.join(sorted(node['required']))}]"
        elif "type" in node:
            yield f"{path} may be {node['type']} {node.get('pattern', '')}".strip()
        yield from (f"{path} may be {json.dumps(value)}" for value in node.get("enum", ()))


def printed_promises(schema, root):
    """A line for each thing that a script may rely on. Fields and named values may be added."""
    types, required = {}, set()
    for path, node in places(schema, root):
        own = types.setdefault(path, set())
        own |= {node[key] for key in ("type", "like") if key in node}
        required |= {f"{path}.{name}" for name in node.get("required", ())}
        for value in node.get("enum", ()):
            own.add({str: "string", int: "integer"}[type(value)])
            yield f"{path} may be {json.dumps(value)}"
    for path, own in types.items():
        yield f"{path} is {'always ' if path in required else ''}{' or '.join(sorted(own))}"


def promises():
    """By the name of the file in which they are kept."""
    published = schemas()
    records = {"folder $": FolderRecord, "environment $": EnvironmentRecord}
    return {
        "snapshot-1.fields": set(stored_promises(published["snapshot"])),
        "undo-1.fields": {
            line
            for root, kind in records.items()
            for line in stored_promises(schema_of(kind), root)
        },
        "saved-setup-1.fields": set(stored_promises(schema_of(SavedSetup))),
        "documents-1.fields": {
            line for name in DOCUMENTS for line in printed_promises(published[name], f"{name} $")
        },
    }


if __name__ == "__main__":
    for name, schema in schemas().items():
        text = json.dumps(schema, indent=1) + "\n"
        (FOLDER / f"{name}.schema.json").write_text(text, newline="\n")
    for name, lines in promises().items():
        lines |= set((PROMISED / name).read_text().splitlines())
        (PROMISED / name).write_text("".join(f"{line}\n" for line in sorted(lines)), newline="\n")
