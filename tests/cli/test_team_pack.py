"""The sample pack, installed as a package."""

import json
import shutil
import subprocess
import sys

import pytest

from team_rules import SERVING, played
from tracelint.testing import annotation, kernel, op, steps, upload

NAMES = {
    "copy-share",
    "launch-budget",
    "needs-flash-attention",
    "no-sync-in-decode",
    "uneven-decode",
}


@pytest.fixture(scope="module")
def installed(fixtures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    source = shutil.copytree(fixtures / "team-pack", folder / "source")
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *offline]
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    return {"PYTHONPATH": str(folder / "site")}


def test_its_rules_are_listed_beside_ours(run, installed):
    ours, theirs = run("rules", env=installed).stdout.split("Rules from serving-rules")
    assert "sync-bound-memcpy" in ours and set(theirs.split()) > NAMES
    assert "from the package serving-rules" in run("explain", "copy-share", env=installed).stdout


def test_its_examples_pass_installed_and_from_its_source(run, installed, fixtures):
    for path in ([], [fixtures / "team-pack"]):
        done = run("test", *path, env=installed)
        assert (done.returncode, done.stderr) == (0, "")
        assert "5 rules passed" in done.stdout


def test_every_rule_reports_in_worker_processes(run, installed, tmp_path):
    slow = steps(1, annotation("decode", *[kernel(ms=1)] * 5, ms=50))
    (tmp_path / "t.json").write_bytes(played(SERVING[0], slow))
    (tmp_path / "t.txt").write_bytes(played(op("aten::to", upload(ms=5)), as_table=True))
    done = run("t.json", "t.txt", "--format", "json", "--jobs", "2", env=installed)
    profiles = [file["profiles"][0] for file in json.loads(done.stdout)["files"]]
    assert (done.returncode, done.stderr) == (1, "")
    assert {finding["rule"] for profile in profiles for finding in profile["findings"]} > NAMES
    assert [
        {skipped["rule"] for skipped in profile["skipped"]} & NAMES for profile in profiles
    ] == [
        {"copy-share"},
        NAMES - {"copy-share"},
    ]
