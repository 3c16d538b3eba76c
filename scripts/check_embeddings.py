"""Records examples/embeddings, and checks the answers. Run it through scripts/embeddings."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from service import serving

RECORD = str(Path(sys.argv[1]).resolve())
OUTPUTS = ["--json", "summary.json", "--folded", "folded"]
REQUESTS = 30


def summary(folder: Path) -> Any:
    return json.loads((folder / "summary.json").read_text())


def stacks(folder: Path) -> set[str]:
    """The call tree, without its times."""
    return {line.rsplit(" ", 1)[0] for line in (folder / "folded").read_text().splitlines()}


def logs(folder: Path) -> list[str]:
    """The service's own lines, without their colours and times."""
    plain = re.sub(r"\x1b\[\d+m", "", (folder / "service.log").read_text())
    return re.findall(r"(?m)^\d{4}-\S+ +(.*)", plain)


def attach(folder: Path, *options: str, fault: str = "") -> None:
    with serving(folder, options=["--fault", fault] if fault else []) as service:
        line = [RECORD, "attach", str(service.process.pid), *OUTPUTS, *options]
        with subprocess.Popen(line, cwd=folder, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as command:
            assert command.stderr and "recording" in command.stderr.readline()
            service.load("--requests", str(REQUESTS), "--clients", "1")
            command.terminate()
            said = command.stderr.read()
            assert command.wait() == 0, said


def main(folder: Path) -> None:
    with serving(folder) as service:
        service.load("--requests", str(REQUESTS), "--clients", "1")
    idle_logs = logs(folder)
    assert len(idle_logs) == REQUESTS, idle_logs

    with serving(folder, [RECORD, "run", *OUTPUTS, "--"]) as service:
        service.load("--requests", str(REQUESTS), "--clients", "1")
    run, run_stacks = summary(folder), stacks(folder)
    counts = {(row["kind"], row["name"]): row["count"] for row in run["rows"]}
    assert logs(folder) == idle_logs, logs(folder)
    assert counts["scope", "layer"] == 6 * REQUESTS and counts["span", "embed"] == REQUESTS, counts
    assert {name for kind, name in counts if kind == "span"} == {"request", "embed", "tokenize", "wait_batch", "batch"}, counts
    assert {name for kind, name in counts if kind == "mark"} <= {"embedded", "embed"}, counts
    assert not run["open"] and not run["notes"], run

    attach(folder)
    assert logs(folder) == idle_logs, logs(folder)
    assert stacks(folder) == run_stacks, stacks(folder) ^ run_stacks
    assert not summary(folder)["notes"], summary(folder)["notes"]

    attach(folder, "--filter", "info,candle_transformers=trace")
    names = {row["name"] for row in summary(folder)["rows"]}
    assert {"embed", "layer"} <= names and "tokenize" not in names, names


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
