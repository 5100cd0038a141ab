import json
import os
import subprocess
import sys
from functools import partial

import pytest

from recordings import ONLY_SYNCS, call, clean, files_in, findings_in, record, syncing
from tracelint.cli import fan_out
from tracelint.config.toml_files import ConfigError
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.source.walking import find_inputs

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.fixture
def check(tmp_path):
    return partial(call, cwd=tmp_path)


@pytest.fixture
def bad(tmp_path):
    return record(tmp_path / "traces/bad.json", syncing())


@pytest.mark.parametrize(
    ("kernel_ms", "host_ms", "flags", "status"),
    [
        (2, 1, [], 1),
        (2, 1, ["--fail-on", "error"], 0),
        (2, 1, ["--fail-on", "never"], 0),
        (50, 1, [], 0),
        (50, 1, ["--fail-on", "info"], 1),
    ],
)
def test_the_exit_status_follows_fail_on(check, tmp_path, kernel_ms, host_ms, flags, status):
    trace = record(tmp_path / "t.json", syncing(kernel_ms=kernel_ms, host_ms=host_ms))
    assert check(trace, *ONLY_SYNCS, *flags).returncode == status


def test_a_named_file_that_is_no_profile_is_an_error_and_the_rest_are_reported(run, tmp_path, bad):
    (tmp_path / "package.json").write_text("{}")
    done = run("package.json", "absent.json", bad, "--format", "json", "--fail-on", "never")
    assert done.returncode == 2
    assert [file["status"] for file in files_in(done)] == ["not-a-profile", "unreadable", "checked"]
    assert findings_in(done)
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["package.json", "absent.json"]


def test_other_files_are_passed_over_in_a_folder_or_on_request(check, tmp_path):
    record(tmp_path / "clean.json", clean())
    (tmp_path / "package.json").write_text("{}")
    done = check(".", "--format", "json")
    assert (done.returncode, done.stderr) == (0, "")
    assert [(f["status"], f["errors"]) for f in files_in(done)] == [
        ("checked", []),
        ("not-a-profile", []),
    ]
    done = check("package.json", "--skip-unknown", "--format", "concise")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert check(".", "package.json").returncode == 2


def test_finding_no_profile_is_an_error_without_skip_unknown(check):
    done = check(".")
    assert (done.returncode, done.stderr) == (2, "error: No profile was found in `.`.\n")
    assert check(".", "--skip-unknown").returncode == 0


def test_a_profile_that_cannot_be_read_is_always_an_error(check, tmp_path):
    (tmp_path / "trace.json.gz").write_text(LFS_POINTER)
    done = check(".", "--skip-unknown")
    assert done.returncode == 2
    assert "git lfs pull" in done.stderr


def test_standard_input(run, bad):
    done = run("-", "--format", "concise", stdin=bad.read_bytes())
    assert done.returncode == 1
    assert done.stdout.startswith("-:")


def test_a_walk_leaves_out_documents_code_and_environments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = ["no_suffix", "rank2.json", "rank10.json", "sub/run.log"]
    left_out = ["a.md", "a.rst", "a.HTML", "a.ipynb", "a.py", ".git/a", "node_modules/a.json"]
    for name in [*kept, *left_out, "env/pyvenv.cfg", "env/lib/a.json", "c/conda-meta/a.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling.json").symlink_to("nothing")
    os.mkfifo(tmp_path / "pipe.json")
    assert [entry.name for entry in find_inputs(["."])] == kept
    assert [entry.name for entry in find_inputs(["a.md", ".git"])] == ["a.md", ".git/a"]
    again = find_inputs(["./rank10.json", ".", "sub"])
    assert [(entry.name, entry.named) for entry in again[:2]] == [
        ("./rank10.json", True),
        ("no_suffix", False),
    ]
    assert len(again) == len(kept)


@pytest.mark.parametrize("given", ["traces/bad.json", "traces", "link.json"])
def test_output_never_overwrites_an_input(check, tmp_path, bad, given):
    (tmp_path / "link.json").hardlink_to(bad)
    content = bad.read_bytes()
    done = check(given, "--output", bad)
    assert done.returncode == 2
    assert "is an input" in done.stderr
    assert bad.read_bytes() == content


def test_output_overwrites_neither_redirected_input_nor_the_config(check, tmp_path, bad):
    with bad.open("rb") as file:
        command = [sys.executable, "-m", "tracelint", "-", "--output", bad]
        assert subprocess.run(command, stdin=file, capture_output=True).returncode == 2
    (tmp_path / "tracelint.toml").write_text("ignore = []\n")
    assert check(bad, "--output", "tracelint.toml").returncode == 2
    assert (tmp_path / "tracelint.toml").read_text() == "ignore = []\n"


@pytest.mark.parametrize("form", ["pretty", "concise", "json", "sarif", "github", "markdown"])
def test_a_report_in_the_checked_folder_is_the_same_the_next_time(run, tmp_path, bad, form):
    reports = []
    for seed in "12":
        done = run(".", "--format", form, "--output", "report.txt", env={"PYTHONHASHSEED": seed})
        assert (done.returncode, done.stdout) == (1, "")
        reports.append((tmp_path / "report.txt").read_text())
    assert "sync-bound-memcpy" in reports[0]
    assert reports[0] == reports[1]


@pytest.mark.parametrize("arguments", [["check"], ["check", "--format", "sarif"], ["diff"]])
def test_a_closed_pipe_ends_the_run_quietly(bad, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "tracelint", *arguments, bad, bad]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (int(arguments[0] == "check"), b"")


def test_closed_streams_leave_the_exit_status_as_it_is(bad, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "tracelint", bad]
    noting = [*command, "--write-baseline", tmp_path / "known.json"]
    assert subprocess.run(noting, stdout=writing, stderr=writing).returncode == 0
    os.close(writing)
    assert subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *noting]).returncode == 0


def test_ranks_share_a_finding_and_one_line_of_totals(check, tmp_path):
    for rank in range(3):
        record(tmp_path / f"job/rank{rank}.json.gz", syncing(host_ms=1 + rank / 10))
    for form in ("pretty", "markdown"):
        report = check("job", *ONLY_SYNCS, "--format", form).stdout
        assert report.count("block the host") == 1
        assert report.count("3 warnings in 3 files.") == 1


def test_a_team_rules_warning_is_printed_once(run, tmp_path):
    for name in "ab":
        record(tmp_path / f"traces/{name}.json", clean())
    (tmp_path / "doubtful.py").write_text(
        "from tracelint import Rule\n"
        "class Doubtful(Rule):\n"
        '    """Finds nothing."""\n'
        '    name = "doubtful"\n'
        "    def check(self, profile): return iter(())\n"
        '    def doubts(self, profile): yield "No event has this key."\n'
    )
    done = run("traces", "--rules", "doubtful.py")
    assert (done.returncode, done.stderr.count("warning: No event has this key.\n")) == (0, 1)


class TestWorkers:
    @pytest.fixture
    def inputs(self, tmp_path):
        for number in range(1, 6):
            record(tmp_path / f"run{number}.json", syncing(number))
        return find_inputs([str(tmp_path)])

    @pytest.fixture
    def large(self, monkeypatch):
        monkeypatch.setattr(fan_out, "_LARGE_BYTES", 1)

    @staticmethod
    def check(inputs, jobs, **settings):
        linters = Linters(Settings(isolated=True, **settings))
        return fan_out.check_inputs(inputs, linters, jobs, lambda doing, share: None)

    def test_give_the_same_results_in_the_same_order(self, inputs, large):
        assert self.check(inputs, 2) == self.check(inputs, 1)

    def test_are_not_started_for_small_files(self, tmp_path, monkeypatch):
        monkeypatch.delattr(fan_out, "worker_pool")
        monkeypatch.setattr(fan_out.time, "monotonic", lambda: 0.0)
        for number in range(200):
            (tmp_path / f"{number}.json").write_text(json.dumps({"number": number}))
        results = self.check(find_inputs([str(tmp_path)]), 4)
        assert [file.status for file in results] == ["not-a-profile"] * 200

    def test_pass_a_config_error_on(self, inputs, large):
        with pytest.raises(ConfigError, match="unknown rule `nope`"):
            self.check(inputs, 2, select=("nope",))

    def test_are_done_without_where_they_cannot_start(self, inputs, large, monkeypatch):
        def refuse(*arguments):
            raise OSError("no processes")

        monkeypatch.setattr("multiprocessing.process.BaseProcess.start", refuse)
        assert self.check(inputs, 2) == self.check(inputs, 1)

    @pytest.mark.skipif(sys.platform != "linux", reason="workers inherit the patch by forking")
    def test_one_that_dies_is_an_error_for_its_file_alone(self, inputs, large, monkeypatch):
        real = fan_out.check_source

        def dying(name, *arguments, **options):
            return os._exit(9) if name.endswith("run3.json") else real(name, *arguments, **options)

        monkeypatch.setattr(fan_out, "check_source", dying)
        results = self.check(inputs, 2)
        assert [bool(file.profiles) for file in results] == [True, True, False, True, True]
        assert "run3.json was not checked" in results[2].errors[0].message

    def test_only_a_file_with_most_of_the_work_gets_every_core(self, tmp_path, large, monkeypatch):
        cores = []
        monkeypatch.setattr(fan_out, "check_source", lambda *a, **_: (cores.append(a[5]), []))
        record(tmp_path / "a.json", syncing(1))
        record(tmp_path / "b.json", syncing(30))
        self.check(find_inputs([str(tmp_path)]), 4)
        assert cores == [4, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_exit_2(tmp_path):
    record(tmp_path / "a.json", syncing(1))
    command = [sys.executable, "-m", "tracelint", "--isolated", tmp_path / "a.json"]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 2
    assert ended.stderr == "error: the output cannot be written: No space left on device.\n"


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_mistake_in_the_config_is_reported_alike_for_a_large_trace(run, tmp_path, bad, jobs):
    (tmp_path / "tracelint.toml").write_text('ignore = ["no-such-rule"]\n')
    one = json.dumps({"ph": "X", "name": "aten::mm" * 100, "cat": "cpu_op", "ts": 1, "dur": 1})
    (tmp_path / "large.json").write_text(f'{{"traceEvents": [{", ".join([one] * 40_000)}]}}')
    small, large = run(bad), run("large.json", "--jobs", jobs)
    assert "unknown rule `no-such-rule`" in small.stderr
    assert (large.returncode, large.stdout, large.stderr) == (2, "", small.stderr)


def test_files_that_are_no_profiles_are_passed_over_without_importing_a_rule(run, tmp_path):
    (tmp_path / "package.json").write_text("{}")
    done = run("package.json", "--skip-unknown", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert "tracelint.api" in done.stderr
    assert "tracelint.analysis" not in done.stderr
