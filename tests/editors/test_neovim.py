import gzip
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from editing import CONFIG, RULE, SCRIPTS, TRAIN, trace

HERE = Path(__file__).parent


@pytest.fixture
def nvim():
    found = os.environ.get("TRACELINT_NVIM") or shutil.which("nvim")
    if not found:
        reason = "no Neovim: set TRACELINT_NVIM to what tests/editors/install-neovim.sh prints"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return found


def test_neovim_marks_the_findings(nvim, tmp_path):
    one_line = json.dumps({"note": "\U0001f525é", **json.loads(trace())}, ensure_ascii=False)
    files = {
        "run.json": one_line.encode(),
        "train.py": TRAIN.encode(),
        "run.json.gz": gzip.compress(trace().encode()),
        "run.log": f"10%\r100%\n{trace(as_table=True)}".encode(),
    }
    for name, content in {**files, "tracelint.toml": CONFIG.encode()}.items():
        (tmp_path / name).write_bytes(content)
    script, config = HERE / "show_diagnostics.lua", HERE / "../../editors/neovim/tracelint.lua"
    done = subprocess.run(
        [nvim, "--headless", "--clean", "-n", "-l", script, config, *files],
        cwd=tmp_path,
        env={
            **os.environ,
            "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
            "XDG_STATE_HOME": str(tmp_path / ".state"),
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    shown = json.loads(done.stdout)
    assert shown.pop("train.py")[0] == [RULE, "loss.item()"]
    assert shown == {name: [[RULE, "cudaMemcpyAsync"]] for name in files if name != "train.py"}
