"""Snapshot files of environments written out by hand."""

from cudafit.schema.snapshot_file import encode


def store(path, stack):
    path.write_text(encode(stack, redacted=True))
    return str(path)
