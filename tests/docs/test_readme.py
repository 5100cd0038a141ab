import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()


def test_the_sample_output_is_what_the_first_command_prints(run):
    (shown,) = re.findall(r"```text\n(.*?)```", README, re.DOTALL)
    assert run("fixtures/traces/train_step.json", cwd=ROOT).stdout.startswith(shown)


def test_ci_calls_the_test_command():
    (command,) = re.findall(r"^.*pytest.*$", README, re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()


def test_every_link_leads_to_a_file():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
