import pytest

from team_rules import SERVING, played, profile_of, toml_rule
from tracelint.config.toml_files import ConfigError
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.testing import download, kernel, op, steps

KERNELS = "@.kind == 'kernel'"


@pytest.fixture
def check(tmp_path):
    def checked(rule, content=None):
        (tmp_path / "mine.toml").write_text(rule)
        settings = Settings(isolated=True, rule_paths=(tmp_path,), select=("mine",))
        linter = Linters(settings).for_file(None)
        result, problems = linter.check(profile_of(content or played(*SERVING)), None)
        assert not problems
        return result

    return checked


def test_one_finding_sums_the_matches(check):
    message = "{count} {name} {time} {count-per-step} {subject} {{x}} {"
    [finding] = check(
        toml_rule(KERNELS, "severity = 'error'\nfix = '{name}'", message=message)
    ).findings
    assert finding.message == "6 gemm 9 ms 2 mine {x} {"
    assert (finding.severity, finding.count, finding.observed_us) == ("error", 6, 9000)
    assert (finding.fix, finding.recoverable_us, finding.excerpt.marked) == ("gemm", None, "gemm")


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("op", {"aten::mm": 3, "no op": 3}),
        ("@.name", {"gemm": 3, "gemv_1": 3}),
        ("annotation", {"prefill": 3, "decode": 3}),
        ("step", {"0": 2, "1": 2, "2": 2}),
        ("args.stream", {"7": 6}),
        ("args.registers per thread", {"32": 6}),
        ("args['grid']", {"[4320, 1, 1]": 3, "[8, 1, 1]": 3}),
    ],
)
def test_group_by(check, field, expected):
    result = check(toml_rule(KERNELS, f'group-by = "{field}"'))
    assert {f.subject: f.count for f in result.findings} == expected
    assert not result.warnings


def test_values_that_differ_in_an_id_are_one_group(check):
    [finding] = check(toml_rule("@.name =~ 'Step'", "group-by = 'name'")).findings
    assert (finding.subject, finding.count) == ("ProfilerStep", 3)


def test_too_many_groups_are_folded_and_not_dropped(check):
    findings = check(
        toml_rule(KERNELS, "group-by = 'ts'"), played(steps(510, kernel(ms=1)))
    ).findings
    assert (len(findings), sum(f.count for f in findings)) == (501, 510)


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize(
    ("limit", "enough", "too_little", "allowed"),
    [
        ("count", 6, 5, "5"),
        ("count-per-step", 2, 1.5, "1.5"),
        ("time-us", 9000, 8000, "8 ms"),
        ("share", 0.8, 0.7, "70%"),
    ],
)
def test_budgets(check, as_table, limit, enough, too_little, allowed):
    def messages(amount):
        array = "rows" if as_table else "traceEvents"
        rule = toml_rule(KERNELS, f"allow.{limit} = {amount}", array=array, message="{allowed}")
        result = check(rule, played(*SERVING, as_table=as_table))
        assert not result.skipped
        return [finding.message for finding in result.findings]

    assert (messages(enough), messages(too_little)) == ([], [allowed])


def test_a_step_budget_holds_for_each_step_and_points_at_the_worst(check):
    trace = played(steps(9, kernel("long", ms=5)), steps(1, *[kernel("short", ms=1)] * 3))
    rule = toml_rule(KERNELS, "allow.count-per-step = 2", message="{count-per-step} {name}")
    assert [finding.message for finding in check(rule, trace).findings] == ["3 short"]


def test_a_budget_holds_for_each_group(check):
    result = check(toml_rule(KERNELS, "group-by = 'name'\nallow.time-us = 4000"))
    assert [finding.subject for finding in result.findings] == ["gemm"]


def test_nested_matches_are_timed_once(check):
    trace = played(op("aten::to", op("aten::to", ms=3), ms=1))
    assert check(toml_rule("@.kind == 'op'"), trace).findings[0].observed_us == 4000


def test_a_blocking_copy_is_one_wait_that_lasts_until_its_sync_ends(check):
    trace = played(steps(2, kernel(ms=2), op("aten::to", download(pinned=True))))
    [finding] = check(toml_rule("@.blocking == true"), trace).findings
    assert (finding.count, finding.observed_us) == (2, pytest.approx(4000, abs=20))


def test_require(check):
    assert not check(toml_rule("@.name == 'gemm'", "require = true")).findings
    [finding] = check(toml_rule("@.name == 'flash'", "require = true")).findings
    assert (finding.count, finding.observed_us, finding.location.line) == (0, None, 2)


@pytest.mark.parametrize(
    ("rule", "content", "reason"),
    [
        (toml_rule(KERNELS), played(*SERVING, as_table=True), "a table has no timeline"),
        (toml_rule(KERNELS, array="rows"), played(*SERVING), "a trace has no rows"),
        (toml_rule(KERNELS, "allow.count-per-step = 0"), played(kernel(ms=1)), "no steps"),
        (toml_rule("@.step > 1"), played(kernel(ms=1)), "no steps"),
        (toml_rule(KERNELS, "require = true"), played(op("aten::mm")), "no GPU events"),
        (toml_rule("@.blocking == true"), played(op("aten::item")), "no GPU events"),
        (toml_rule("@.kind == 'python'"), played(op("aten::item")), "no stacks"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_cannot_be_judged_is_skipped(check, rule, content, reason):
    result = check(rule, content)
    assert not result.findings
    assert [skipped.reason.partition(":")[0] for skipped in result.skipped] == [reason]


def test_warnings_give_the_line_of_the_term(check):
    match = "match = '''\n$.traceEvents[?(\n  @.kind == 'copy'\n  || @.args.byts > 1\n)]'''"
    result = check(f"name = 'mine'\n{match}\nmessage = 'm'\ngroup-by = 'args.strem'")
    assert ["mine.toml:5: " in result.warnings[0], "mine.toml:8: " in result.warnings[1]] == [
        True
    ] * 2
    assert "`@.args.stream`" in result.warnings[1]


def test_a_name_in_the_profile_is_not_a_template(check):
    trace = played(kernel("{count.__class__} \\1", ms=1))
    [finding] = check(toml_rule(KERNELS, message="{name}"), trace).findings
    assert finding.message == "{count.__class__} \\1"


@pytest.mark.parametrize(
    ("rule", "line", "says"),
    [
        (toml_rule(KERNELS, "oops"), 4, "not valid TOML"),
        (toml_rule(KERNELS, "group_by = 'op'"), 4, "Did you mean `group-by`?"),
        (toml_rule(KERNELS, "severity = 'fatal'"), 4, "fatal"),
        (toml_rule(KERNELS, "[allow]\ntime = 1"), 5, "Did you mean `time-us`?"),
        (toml_rule(KERNELS, "allow = { share = 10 }"), 4, "`share`"),
        (toml_rule(KERNELS, "allow = { time-us = nan }"), 4, "`time-us`"),
        (toml_rule(KERNELS, "allow = {}"), 4, "`allow` needs"),
        (toml_rule(KERNELS, "require = true\nallow.count = 1"), 5, "two rules"),
        (toml_rule(KERNELS, "group-by = 'args.grid[0]'"), 4, "one field"),
        (toml_rule(KERNELS, message="{cuont}"), 3, "Did you mean `{count}`?"),
        (toml_rule(KERNELS, message="{allowed}"), 3, "needs an `allow`"),
        (toml_rule(KERNELS, message="{count.__class__}"), 3, "unknown placeholder"),
        (toml_rule(KERNELS, "fix = '{count:>999999999}'"), 4, "unknown placeholder"),
        (toml_rule(KERNELS, name="My Rule"), 1, "lower-case"),
        (toml_rule("5 < @.dur"), 2, "`@.dur > 5`"),
        (toml_rule("@.dur > 1\n&& @.ts > 1\n&& @.kind == 'kernal'"), 4, "`kernel`"),
        (toml_rule("@.dur > 1\n&& @.ts >> 1"), 3, "at `> 1)]`"),
        ("name = 'mine'\nmessage = 'm'", 1, "`match` is missing"),
    ],
    ids=lambda value: value if len(str(value)) < 30 else "",
)
def test_a_broken_rule_names_its_file_and_line(check, rule, line, says):
    with pytest.raises(ConfigError) as caught:
        check(rule)
    assert (caught.value.path.name, caught.value.line) == ("mine.toml", line)
    assert says in caught.value.problem
