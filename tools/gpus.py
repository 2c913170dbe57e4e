"""Writes src/cudafit/catalog/data/gpus.tsv.

    python tools/gpus.py [pci.ids NAME_LIST...]

pci.ids gives the chip behind each device id, and data/chips.toml the chip's capability. The names
come from NVIDIA's lists, newest first: a driver's supported-gpus.json, or g_nv_name_released.h
from its open kernel modules. Each list's file name is recorded as the source, so put the driver's
version in it. data/gpu_extras.toml adds what no list has. Without arguments, only those extras are
written afresh.
"""

from __future__ import annotations

import argparse
import datetime
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cudafit.catalog.tables import CATALOG, Row, load
from cudafit.model.version import Version


class Chips(Row, frozen=True, kw_only=True):
    capability: Version
    chips: tuple[str, ...]


class Extras(Row, frozen=True, kw_only=True):
    capability: Version
    names: tuple[str, ...]
    devices: tuple[int, ...] = ()


class Device(NamedTuple):
    capability: Version
    professional: bool
    label: str


class Line(NamedTuple):
    device: int | None
    name: str
    capability: Version
    source: str


PCI_DEVICE = re.compile(
    r"^\t(?P<id>[0-9a-f]{4})  (?P<chip>[A-Z]{2}\d{2}[0-9B])(?P<market>[A-Z]*)(?P<rest>.*)", re.M
)
HEADER_ENTRY = re.compile(r'\{ 0x(\w{4}), 0x(\w{4}), 0x\w{4}, "(.*)" \}')
PRODUCT = re.compile(
    r"(GeForce|Quadro|Tesla|GRID|NVS|TITAN|RTX|CMP|Jetson) |(G[HB]|AX|PG|[ABHLPT])\d+[A-Z]?\b"
)
NOT_A_PRODUCT = re.compile(
    r"Engineering|Sample|FAKE|SKU|USM|vGPU|NVSwitch|Audio|Provider|IceCube|Stella|GeForce GPU"
    r"|Processor|TITAN Ada|Titan LE|^PG\d+$|RTX A4 |DGX1|T10-|GH3|88K"
)
VGPU_PROFILE = re.compile(r"-(\d{1,2}|\d+[ABCQ](ME|4)?)$")
KINDS = (
    ("jetson", re.compile(r"Jetson|Tegra|DRIVE|IGX|GK20A")),
    ("geforce", re.compile(r"GeForce|TITAN|CMP|P10\d[-M]")),
    ("workstation", re.compile(r"(?!.*Server)(Quadro|NVS|RTX|T\d{3}|GB10\b|DGX Spark)")),
)


def read_pci_ids(path: Path) -> dict[int, Device]:
    capabilities = {chip: row.capability for row in load("chips", Chips) for chip in row.chips}
    vendor = re.search(r"^10de .*\n((?:[\t#].*\n)+)", path.read_text(encoding="utf-8"), re.M)
    if vendor is None:
        raise SystemExit(f"{path} does not list NVIDIA's devices")
    return {
        int(found["id"], 16): Device(
            capabilities[found["chip"]], "GL" in found["market"], found["rest"]
        )
        for found in PCI_DEVICE.finditer(vendor[1])
        if found["chip"] in capabilities
    }


def read_names(path: Path) -> list[tuple[int, bool, str]]:
    """Device id, whether the name is that of one subsystem only, and the name."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".json":
        chips = json.loads(text)["chips"]
        return [(int(chip["devid"], 16), "subdevid" in chip, chip["name"]) for chip in chips]
    return [(int(id, 16), int(sub, 16) != 0, name) for id, sub, name in HEADER_ENTRY.findall(text)]


def products(label: str) -> Iterator[str]:
    """The product names in a label, spelt one way."""
    if NOT_A_PRODUCT.search(label):
        return
    label = re.sub(r"^(NVIDIA|HGX) | Rev\. \d| Refresh| \(.*core.*\)", "", label.strip())
    label = re.sub(r"(?<=\d)Ti\b", " Ti", label).replace(" Super", " SUPER")
    yield from filter(PRODUCT.match, label.split(" / "))


def listed(devices: dict[int, Device], path: Path) -> Iterator[Line]:
    # The plain entry of a device goes first, since a look-up by id takes the first.
    for id, _, label in sorted(read_names(path), key=lambda entry: entry[1]):
        device = devices.get(id)
        if device is None or VGPU_PROFILE.search(label):
            continue
        # Cloud gaming presents slices of server boards under names such as "GeForce RTX 3050".
        if device.professional and "GeForce" in label:
            continue
        for name in products(label):
            yield Line(id, name, device.capability, path.stem)


def unlisted(devices: dict[int, Device], known: list[Line]) -> Iterator[Line]:
    """The devices that only pci.ids names."""
    ids = {line.device for line in known}
    genuine: defaultdict[str, set[Version]] = defaultdict(set)
    for line in known:
        genuine[line.name].add(line.capability)
    for id, device in devices.items():
        label = re.fullmatch(r"(?: / \S+)? \[(.*)\]", device.label)
        if id in ids or label is None:
            continue
        for name in products(label[1]):
            # pci.ids also records old chips relabelled as newer cards, which would make the
            # real card's name ambiguous.
            if len(genuine[name]) != 1 or device.capability in genuine[name]:
                yield Line(id, name, device.capability, "pci.ids")


def extras() -> Iterator[Line]:
    for row in load("gpu_extras", Extras):
        for id in row.devices:
            yield Line(id, row.names[0], row.capability, "gpu_extras")
        for name in row.names[bool(row.devices) :]:
            yield Line(None, name, row.capability, "gpu_extras")


def kind(name: str) -> str:
    return next((kind for kind, pattern in KINDS if pattern.match(name)), "datacenter")


def table(pci_ids: Path, name_lists: list[Path], checked: datetime.date) -> str:
    devices = read_pci_ids(pci_ids)
    lines = [line for path in name_lists for line in listed(devices, path)]
    lines += [*unlisted(devices, lines), *extras()]
    version = re.search(r"Version: (\S+)", pci_ids.read_text(encoding="utf-8"))
    header = [
        "# Written by tools/gpus.py; do not edit.",
        f"# Checked {checked}. Chips are from pci.ids {version[1] if version else '(undated)'}.",
        "# device\tname\tcapability\tkind\tsource of the name",
    ]
    return _with_lines(header, lines)


def with_fresh_extras(old: str) -> str:
    """The other lines stay, so that one new product needs no lists from elsewhere."""
    rows = [line.split("\t") for line in old.splitlines() if not line.startswith("#")]
    kept = [
        Line(int(device, 16), name, Version(capability), source)
        for device, name, capability, _, source in rows
        if source != "gpu_extras"
    ]
    return _with_lines([line for line in old.splitlines() if line[0] == "#"], [*kept, *extras()])


def _with_lines(header: list[str], lines: Iterable[Line]) -> str:
    unique: dict[tuple[int | None, str], Line] = {}
    for line in lines:
        unique.setdefault((line.device, line.name), line)
    text = list(header)
    for line in sorted(unique.values(), key=lambda line: line.device or 0):
        device = "-" if line.device is None else f"{line.device:04x}"
        text.append(f"{device}\t{line.name}\t{line.capability}\t{kind(line.name)}\t{line.source}")
    return "\n".join(text) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pci_ids", type=Path, nargs="?")
    parser.add_argument("name_lists", type=Path, nargs="*")
    parser.add_argument("-o", "--output", type=Path, default=CATALOG / "nvidia/gpus.tsv")
    arguments = parser.parse_args()
    if arguments.pci_ids is None:
        text = with_fresh_extras((CATALOG / "nvidia/gpus.tsv").read_text(encoding="ascii"))
    elif not arguments.name_lists:
        parser.error("pci.ids needs at least one list of names")
    else:
        text = table(arguments.pci_ids, arguments.name_lists, datetime.date.today())
    arguments.output.write_text(text, encoding="ascii", newline="\n")


if __name__ == "__main__":
    main()
