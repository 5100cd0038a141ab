"""CPU ranks, whose collectives run on a thread of Gloo's. Times are in milliseconds."""

import json

import pytest

import tracelint
from jobs import profiles_of, stragglers

STEPS = 7


def lint(folder, events_of, size=3):
    """`events_of(rank, step)` yields a name, a start, an end and any input shapes of each event."""
    for rank in range(size):
        events = [
            {
                "ph": "X",
                "cat": "user_annotation" if name.startswith(("gloo", "Profiler")) else "cpu_op",
                "name": name,
                "pid": 1,
                "tid": 2 if name.startswith("gloo") else 1,
                "ts": 1000 * (100 * step + start),
                "dur": 1000 * (end - start),
                "args": {"Input Dims": shapes} if shapes else {},
            }
            for step in range(STEPS)
            for name, start, end, *shapes in [
                (f"ProfilerStep#{step}", 0, 100),
                *events_of(rank, step),
            ]
        ]
        job = {"backend": "gloo", "rank": rank, "world_size": size}
        trace = {"distributedInfo": job, "traceEvents": events}
        (folder / f"rank{rank}.json").write_text(json.dumps(trace))
    return tracelint.lint(folder)


def all_reduce(start, end, starts_after=0.1):
    return [
        ("c10d::allreduce_", start, start + 0.05),
        ("gloo:all_reduce", start + starts_after, end),
    ]


def test_a_custom_op_beside_a_collective_is_not_waiting(tmp_path):
    def events_of(rank, step):
        ready = 98 if rank == 1 else 68
        yield "aten::mm", 0, 10
        yield from all_reduce(10, 30)
        yield "MyBackward", 11, ready
        yield from all_reduce(ready, 99)
        yield "aten::add_", 99, 100

    result = lint(tmp_path, events_of)
    (found,) = stragglers(result)
    assert "87 ms a step in `MyBackward`; the others spend 57 ms" in found.message
    assert [time.transfer_us for time in profiles_of(result)[0].job.times] == pytest.approx(
        [900] * 3, abs=10
    )


def test_a_collective_belongs_to_the_step_that_asked_for_it(tmp_path):
    def events_of(rank, step):
        yield "aten::mm", 3, 99
        yield from all_reduce(99.5, 102, starts_after=1 if (rank + step) % 3 == 0 else 0.1)

    assert profiles_of(lint(tmp_path, events_of))[0].job.steps == STEPS - 1


@pytest.mark.parametrize("crowded", [False, True])
@pytest.mark.parametrize("takes_turns", [False, True])
def test_ranks_that_lack_cores_get_no_warning(tmp_path, crowded, takes_turns):
    def events_of(rank, step):
        ready = 70 if rank == (step % 3 if takes_turns else 1) else 50
        # Without a core of its own, a rank sees the collective end late, and not with the others.
        end = 72 + crowded * 9 * ((rank + step) % 3)
        yield "aten::mm", 0, ready, [ready, 64]
        yield from all_reduce(ready, end)
        yield "aten::add_", end, 100

    result = lint(tmp_path, events_of)
    assert len(profiles_of(result)[0].job.times) == 3
    assert ("warning" in [found.severity for found in stragglers(result)]) is not crowded


def with_times_and_rows(ms_of, rows_of):
    def events_of(rank, step):
        yield "aten::mm", 0, ms_of(rank, step), [rows_of(rank, step), 64]
        yield from all_reduce(ms_of(rank, step), 99)

    return events_of


def test_the_same_ops_at_a_varying_speed_are_only_an_info(tmp_path):
    events_of = with_times_and_rows(lambda r, s: 98 if r == s % 3 else 60, lambda r, s: 32)
    (found,) = stragglers(lint(tmp_path, events_of))
    assert (found.subject, found.severity) == ("uneven work", "info")
    assert "lack cores" in found.message


@pytest.mark.parametrize("rows", [32, 64])
def test_larger_inputs_are_told_from_a_slower_host(tmp_path, rows):
    events_of = with_times_and_rows(lambda r, s: (49, 98, 49)[r], lambda r, s: (32, rows, 32)[r])
    (found,) = stragglers(lint(tmp_path, events_of))
    assert ("2.0 times as much data" in found.message) is (rows == 64)
    assert ("cores" in found.fix) is (rows == 32)


def exposed(report):
    return [found for found in report.findings if found.rule == "exposed-collective"]


@pytest.mark.parametrize(("wait_ms", "is_named"), [(70, True), (20, True), (5, False)])
def test_one_rank_alone_names_a_long_wait(tmp_path, wait_ms, is_named):
    def events_of(rank, step):
        yield "aten::mm", 0, 10
        yield from all_reduce(10, 10 + wait_ms)
        yield "aten::add_", 10 + wait_ms, 100

    lint(tmp_path, events_of)
    found = exposed(tracelint.lint(tmp_path / "rank0.json"))
    assert len(found) == is_named
    for wait in found:
        assert wait.severity == "info"
        assert "`gloo:all_reduce`" in wait.message
        assert wait.observed_us == pytest.approx(STEPS * wait_ms * 1000, rel=0.01)
        assert wait.gain_range == pytest.approx((0, wait_ms / 100), abs=0.01)


def test_a_collective_behind_compute_is_no_wait(tmp_path):
    def events_of(rank, step):
        yield from all_reduce(0, 70)
        yield "aten::mm", 1, 100

    lint(tmp_path, events_of)
    assert not exposed(tracelint.lint(tmp_path / "rank0.json"))


def test_waiting_for_a_straggler_is_left_to_that_rule(tmp_path):
    def events_of(rank, step):
        ready = 97 if rank == 1 else 50
        yield "aten::mm", 0, ready
        yield from all_reduce(ready, 98)
        yield "aten::add_", 98, 100

    assert {found.rule for found in lint(tmp_path, events_of).findings} == {"straggler"}
