"""What ten TOML rules add to a run: `python tests/bench/team_rules.py TRACE [PAIRS]`.

Runs with and without them alternate, and CPU time is compared, so other load matters little.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

# Four read `args`, and one of those has no other test to narrow it, so it reads every event.
RULES = (
    ("@.kind == 'copy' && @.name =~ 'Pageable' && @.args.bytes > 1024", 'group-by = "op"'),
    ("@.blocking == true && @.annotation =~ 'wait'", 'group-by = "op"'),
    ("@.kind == 'kernel'", "allow = { count-per-step = 100 }"),
    ("@.args['est. achieved occupancy %'] < 25 && @.dur > 500", 'group-by = "name"'),
    ("@.cat == 'kernel' && @.args.grid[0] * @.args.grid[1] < 108", "allow = { share = 0.01 }"),
    ("@.name == 'aten::copy_' && @.self_us > 100", 'group-by = "annotation"'),
    ("@.dur > 50000", "allow = { time-us = 1000 }"),
    ("@.args['registers per thread'] > 128", 'group-by = "args.stream"'),
    ("@.kind == 'runtime' && @.op == 'aten::to' && @.step > 1", ""),
    ("@.name =~ '(?i)flash' || @.name =~ 'fmha'", "require = true"),
)


def cpu_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "tracelint", "--isolated", "--fail-on", "never", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(trace, pairs="5"):
    with tempfile.TemporaryDirectory() as folder:
        for number, (test, more) in enumerate(RULES):
            Path(folder, f"{number}.toml").write_text(
                f'name = "rule-{number}"\nmatch = "$.traceEvents[?({test})]"\n'
                f'message = "{{count}} in {{subject}}"\n{more}\n'
            )
        times = [
            (cpu_seconds(trace), cpu_seconds(trace, "--rules", folder)) for _ in range(int(pairs))
        ]
    alone, with_rules = (median(column) for column in zip(*times, strict=True))
    added = [f"{second / first - 1:.0%}" for first, second in times]
    print(f"built-in rules {alone:.2f} s; with ten more {with_rules:.2f} s")
    print(f"added {with_rules / alone - 1:.0%}; by pair {', '.join(added)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
