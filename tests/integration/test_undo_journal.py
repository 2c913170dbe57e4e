"""The store of undo records. The version-1 records here must stay readable for ever."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cudafit.apply import journal
from cudafit.model.errors import InputError
from cudafit.schema.undo import CondaPackage, EditedFile, FolderRecord, MovedFile, PipPackage

FOLDER_1 = """{"kind": "folder", "format": 1, "id": "a", "time": "2026-12-01T10:00:00Z",
 "target": "/home/me/net", "summary": "compile for 8.6", "finished": true,
 "edited": [{"path": "lib/make.sh", "original": "c21fNTINCg==", "mode": 493, "after": "00ff"}],
 "moved": [{"path": "lib/op.o", "moved_to": "aside/lib/op.o"}]}"""
ENVIRONMENT_1 = """{"kind": "environment", "format": 1, "id": "b", "time": "2026-12-02T10:00:00Z",
 "target": "/home/me/env", "summary": "install torchvision 0.20.1", "finished": true,
 "edited": [{"path": "bin/cudafit.sh", "original": null, "mode": 420, "after": "00ff"}],
 "python": "/home/me/env/bin/python", "sites": ["/home/me/env/lib/python3.11/site-packages"],
 "uv": true,
 "packages": [{"name": "torchvision", "version": "0.21.0"},
  {"name": "op", "version": "1", "source": "file:///op", "editable": true, "built_here": true,
   "whole": false}],
 "conda": [{"name": "cudnn", "version": "8.1", "build": "h0", "url": "file:///cudnn-8.1-h0.conda"}],
 "changed": ["torchvision"]}"""


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDAFIT_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


def plant(state, name, text):
    (state / "undo" / name).mkdir(parents=True)
    (state / "undo" / name / "record.json").write_text(text)


def test_version_1_records_are_read_newest_first(state):
    plant(state, "a", FOLDER_1)
    plant(state, "b", ENVIRONMENT_1)
    environment, folder = journal.records()
    assert folder.edited == (
        EditedFile(path="lib/make.sh", original=b"sm_52\r\n", mode=0o755, after="00ff"),
    )
    assert folder.moved == (MovedFile(path="lib/op.o", moved_to="aside/lib/op.o"),)
    assert environment.packages == (
        PipPackage(name="torchvision", version="0.21.0"),
        PipPackage(
            name="op", version="1", source="file:///op", editable=True, built_here=True, whole=False
        ),
    )
    assert environment.conda == (
        CondaPackage(name="cudnn", version="8.1", build="h0", url="file:///cudnn-8.1-h0.conda"),
    )
    assert (environment.uv, environment.changed) == (True, ("torchvision",))
    assert journal.records("/home/me/net") == [folder]


def test_any_bytes_and_any_file_name_come_back(tmp_path):
    edit = EditedFile(path="caf\udce9.sh", original=bytes(range(256)), mode=0o600, after="")
    record = FolderRecord(target=str(tmp_path), summary="", edited=(edit,))
    journal.save(record)
    assert journal.records() == [record]
    journal.finish(record)
    assert journal.records()[0].finished
    journal.forget(record)
    assert journal.records() == []
    assert not os.path.exists(journal.folder_of(record))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (FOLDER_1[:90], "cannot be read"),
        ("[]", "cannot be read"),
        (FOLDER_1.replace('"format": 1', '"format": 2'), "newer cudafit"),
    ],
)
def test_an_unreadable_record_is_named_not_passed_over(state, text, said):
    plant(state, "a", text)
    with pytest.raises(InputError, match=said):
        journal.records()


def test_a_draft_left_by_a_kill_is_no_record(state):
    (state / "undo/a").mkdir(parents=True)
    (state / "undo/a/record.json.1234.tmp").write_text(FOLDER_1[:90])
    assert journal.records() == []


def test_a_state_folder_that_cannot_be_made_is_named(state):
    Path(state).write_text("")
    with pytest.raises(InputError, match="CUDAFIT_STATE"):
        journal.save(FolderRecord(target="/x", summary=""))


def test_the_lock_holds_against_another_process_until_that_is_killed(tmp_path):
    script = "import sys; from cudafit.apply.journal import locked\n"
    script += "with locked(sys.argv[1]): print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with pytest.raises(InputError, match="another cudafit"), journal.locked(f"{tmp_path}/."):
            pass
        with journal.locked(str(tmp_path / "elsewhere")):
            other.kill()
    with journal.locked(str(tmp_path)):
        pass
