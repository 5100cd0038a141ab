import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from processes import PATIENCE_SECONDS
from team_rules import matching, played, profile_of, toml_rule
from tracelint.cli.commands import run
from tracelint.engine.declarative.jsonpath import limits
from tracelint.engine.declarative.jsonpath.conditions import PathError
from tracelint.engine.declarative.jsonpath.parsing import parse_path
from tracelint.engine.declarative.jsonpath.patterns import Pattern
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.testing import annotation, kernel, op

NAME = "a" * 60 + "!"
ENDLESS = r"^(a|aa|a?)+$"
TRACE = played(annotation(NAME, op(NAME, kernel(NAME, ms=1), shapes=[[1, 2]])))


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr(limits, "_SECONDS_PER_VALUE", 0.2)


@pytest.mark.parametrize(
    "test",
    [
        f"@.name =~ '{ENDLESS}'",
        f"@.annotation =~ '{ENDLESS}'",
        f"@..name =~ '{ENDLESS}'",
        f"@.annotation[?(@ =~ '{ENDLESS}')]",
        f"@.name.`sub(/{ENDLESS}/, x)` == 'x'",
        "@.name" + ".`sub(/a/, aaaaaaaaaa)`" * 20 + " == 'x'",
        "@.name" + ".`split(a, *, -1)`.`str()`.`sub(/,/, aaaa)`" * 30 + " == 'x'",
        "@.name" + ".`split(b, *, -1)`[0,0,0,0]" * 30 + " == 'x'",
        "@.args['Input type'] * 99999999999 == 1",
    ],
    ids=lambda test: test[:30],
)
def test_endless_work_is_stopped(short_limit, test):
    with pytest.raises(limits.TooCostly):
        matching(test, profile_of(TRACE))


def test_a_nested_repeat_that_re_never_finishes_gets_its_answer():
    long = "vectorized_elementwise_kernel_with_a_name_of_many_lower_case_words"
    profile = profile_of(played(kernel(long, ms=1), kernel("fused_adamKernel", ms=1)))
    assert list(matching("@.name =~ '^([a-z0-9]+_?)+Kernel'", profile).by_name()) == [
        "fused_adamKernel"
    ]


def test_many_names_that_are_each_within_the_limit_add_up(monkeypatch):
    monkeypatch.setattr(limits, "thread_time", count(step=0.1).__next__)
    assert len(matching("@.name =~ 'k'", profile_of(played(op("k"))))) == 1
    with pytest.raises(limits.TooCostly):
        matching("@.name =~ 'k'", profile_of(played(*(op(f"k{n}") for n in range(50)))))


@pytest.mark.parametrize(
    ("test", "says"),
    [
        ("@.name =~ 'b|((a{999}){999}){999}'", "too large"),
        ("@.name =~ '" + "(" * 40 + "a" + ")+" * 40 + "'", "too large"),
        ("@.name.`sub(/((a{999}){999}){999}/, x)`", "too large"),
        ("@.name =~ '(?i)" + "[ -\uffff]" * 999 + "'", "too large"),
        ("@.name == '" + "a" * 20_000 + "'", "longer than 20,000"),
        ("@.name " + "=" * 19_000, "not valid JSONPath"),
    ],
    ids=lambda text: text[:30],
)
def test_what_would_take_too_long_to_load_is_refused(test, says):
    with pytest.raises(PathError, match=says):
        parse_path(f"$.traceEvents[?({test})]")


def test_the_rule_is_named_from_any_thread_and_the_others_report(short_limit, tmp_path):
    slow = toml_rule(f"@.dur > 0 &&\n@.name =~ '{ENDLESS}'", name="slow")
    (tmp_path / "slow.toml").write_text(slow)
    for name in ("before", "then"):
        (tmp_path / f"{name}.toml").write_text(toml_rule("@.name =~ '^a'", name=name))
    settings = Settings(isolated=True, rule_paths=(tmp_path,), select=("before", "slow", "then"))
    check = Linters(settings).for_file(None).check
    with ThreadPoolExecutor() as threads:
        result, [problem] = threads.submit(check, profile_of(TRACE), None).result(PATIENCE_SECONDS)
    assert sorted(finding.rule for finding in result.findings) == ["before", "then"]
    assert re.match(r"The rule slow was stopped on t.json, at .*slow.toml:3: ", problem.message)


def test_query_says_why_it_stopped(short_limit, tmp_path, capsys):
    (trace := tmp_path / "t.json").write_bytes(TRACE)
    assert run(["query", f"$.traceEvents[?(@.name =~ '{ENDLESS}')]", str(trace)]) == 2
    assert "t.json, the path takes too long" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (f"run = 'op(\"{NAME}\")'", "rule.toml:2: the path takes too long"),
        ("run = 'steps(9999, steps(9999, sync()))'", "with its steps written out"),
        ("run = 'steps(count=99999999999)'", "with its steps written out"),
        ("file = '.'", "not a regular file"),
    ],
)
def test_an_example_ends(short_limit, tmp_path, capsys, source, says):
    rule = tmp_path / "rule.toml"
    rule.write_text(toml_rule(f"@.name =~ '{ENDLESS}'", f"[[flags]]\n{source}"))
    assert run(["test", str(rule)]) == 2
    assert says in " ".join(capsys.readouterr().out.split())


PIECES = [
    *"abe1 .*+?|^$(){}[],:-",
    "{2}",
    "{,2}",
    "{e}",
    "{e<=1}",
    "[:alpha:]",
    "(?i)",
    "(?!",
    r"\w",
]


@given(
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join), st.text("abeA1 {}:[]", max_size=6)
)
@example("a{e}", "b")
@example("[1[:alpha:]]", "b")
@example(r"\N{DIGIT ONE}{,}", "1")
def test_a_pattern_means_what_it_does_to_re(source, text):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            expected = re.compile(source)
        except (re.error, FutureWarning):
            assume(False)
    assert Pattern(source).is_in(text) == bool(expected.search(text))
    assert Pattern(source).sub(r"<\g<0>>", text) == expected.sub(r"<\g<0>>", text)
