from types import SimpleNamespace

from editing import until
from tracelint.server import scheduler
from tracelint.server.documents import path_of
from tracelint.server.messages import Counting
from tracelint.server.projects import Projects


async def test_one_slow_look_at_the_disk_does_not_put_off_the_next(monkeypatch):
    looks = []

    class Slow(scheduler.Scheduler):
        async def _catch_up(self, named):
            looks.extend([True] if named else [])

    clock = SimpleNamespace(monotonic=lambda: 1000.0 if looks else 0.0)
    monkeypatch.setattr(scheduler, "time", clock)
    monkeypatch.setattr(scheduler, "_POLL_SECONDS", 0.01)
    watcher = Slow(False, Counting(), None, None)
    watcher.start()
    try:
        assert await until(lambda: len(looks) > 1)
    finally:
        watcher.stop()


def test_rules_in_a_linked_folder_are_watched_as_they_are_loaded(tmp_path):
    (tmp_path / "tracelint.toml").write_text('rule-paths = ["perf"]')
    for folder in ("perf", "common"):
        (tmp_path / folder).mkdir()
    (tmp_path / "common/a.toml").touch()
    for link, target in {"perf/link": "common", "common/back": "perf", "perf/up": "."}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    watched = Projects([tmp_path], {}).of_file(None).rule_files
    assert [file for file, state in watched if state] == [tmp_path / "perf/link/a.toml"]


def test_localhost_in_a_uri_is_this_machine(tmp_path):
    uri = (tmp_path / "run.json").as_uri()
    assert path_of(uri.replace("//", "//localhost", 1)) == path_of(uri)
