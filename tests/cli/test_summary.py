import json

import pytest

from tracelint.api import check_source
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.report.summary_json import summary_json
from tracelint.report.terminal.styled import cell_width, plain
from tracelint.report.terminal.summary import summary_lines
from tracelint.source.opening import open_bytes
from tracelint.testing import annotation, download, flags, host, kernel, op, steps


def checked(content):
    linters = Linters(Settings(isolated=True))
    return check_source("p", lambda: open_bytes(content, "p"), None, linters)


def shown(content, width=80):
    return plain(summary_lines(*checked(content), width))


def strip(text, label):
    return next(line[11:] for line in text.splitlines() if line[:11].strip() == label).ljust(69)


def test_the_strips_show_who_works_when_and_where_the_finding_is():
    parts = kernel(ms=23), op("aten::item", download()), op("aten::sort", ms=23), kernel(ms=23)
    text = shown(flags(*parts).content())
    assert strip(text, "host") == " " * 23 + "█" * 23 + " " * 23
    assert strip(text, "waiting") == "█" * 23 + " " * 46
    assert strip(text, "idle") == " " * 23 + "w" * 23 + " " * 23
    assert strip(text, "GPU 0") == "█" * 46 + "w" * 23, "the bar"
    assert "  GPU 0    " + "█" * 23 + " " * 23 + "█" * 23 in text
    assert strip(text, "findings").startswith("1" + "-" * 22)
    assert "1 warning[sync-bound-memcpy] aten::item" in text


@pytest.mark.parametrize("width", [60, 80, 120])
def test_every_fixture_fits_the_width_and_has_its_sections(fixtures, width):
    for path in [*fixtures.glob("traces/*"), *fixtures.glob("tables/*.txt")]:
        text = shown(path.read_bytes(), width)
        assert max(map(cell_width, text.splitlines())) <= width, path
        assert "Where the time goes" in text, path
        assert ("Over time" in text) == (".json" in path.suffixes), path


def test_names_stay_text_and_in_their_column():
    name = "\x1b[2J[red]" + "計算" * 60
    text = shown(flags(steps(2, annotation(name, kernel(name, ms=1), host(1)))).content())
    assert "\x1b" not in text
    assert {cell_width(line) for line in text.splitlines() if "計" in line} == {80}


@pytest.mark.parametrize(
    "events",
    [[], [{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 1, "ts": 5, "dur": 0}]],
)
def test_a_trace_with_no_time_in_it(events):
    content = json.dumps({"schemaVersion": 1, "traceEvents": events}).encode()
    assert "Nothing was recorded" in shown(content)
    assert not summary_json(*checked(content))["profiles"][0]["idle"]


def test_a_pipe_gets_no_colour_and_a_legacy_encoding_gets_ascii(run, fixtures):
    done = run("summary", fixtures / "traces/train_step.json", env={"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0
    assert done.stdout.isascii()
    assert "\x1b" not in done.stdout
    assert "\\u" not in done.stdout
    assert "# compute" in done.stdout
    assert "train.py:" in done.stdout


def test_json_has_ops_and_idle_in_place_of_findings(run, fixtures):
    trace = (fixtures / "traces/train_step.json").read_bytes()
    report = json.loads(run("summary", "-", "--format", "json", stdin=trace).stdout)
    profile = report["files"][0]["profiles"][0]
    assert "findings" not in profile
    assert profile["gpu_busy_us"] + sum(profile["idle"].values()) == pytest.approx(
        profile["span_us"]
    )
    assert max(profile["idle"], key=profile["idle"].get) == "data-loader"
    item = next(row for row in profile["ops"] if row["name"] == "aten::item")
    assert list(item) == ["name", "calls", "self_cpu_us", "cpu_total_us", "gpu_us"]
    assert (item["calls"], item["gpu_us"]) == (4, 8)


def test_a_file_that_cannot_be_read_is_exit_2(run):
    done = run("summary", "absent.json", "--format", "json")
    assert done.returncode == 2
    assert "absent.json" in done.stderr
    assert json.loads(done.stdout)["files"][0]["status"] == "unreadable"
