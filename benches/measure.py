"""Runs one benchmark case and measures it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

TARGET = Path(sys.argv[1])
SCRATCH = tempfile.TemporaryDirectory(dir=TARGET)
RECORD = str(TARGET / "release/nvtx-record")
NSIGHT = (os.environ["NSYS"], *"profile -t nvtx -s none --cpuctxsw=none -f true -o run".split())

Rows = Iterator[list[str]]


@dataclass(frozen=True)
class Program:
    """A program with the command line of src/harness.rs, and what it runs under."""

    path: Path
    tool: str = ""
    wrapper: tuple[str, ...] = ()
    state: str = ""

    def under(self, *wrapper: str) -> "Program":
        return replace(self, wrapper=wrapper)

    def in_nsight(self) -> "Program":
        return self.under(*NSIGHT)

    def recorded(self) -> "Program":
        return replace(self, tool=run(RECORD, "library", "recorder").strip())

    def sampled(self, *options: str) -> "Program":
        """Under `nvtx-record run`, which samples the threads meanwhile."""
        return self.under(RECORD, "run", *options, "--")

    def in_ring(self) -> "Program":
        return self.recorded().under("env", f"NVTX_RECORD_SETTINGS=ring={64 << 20}")

    def in_state(self, state: str) -> "Program":
        return replace(self, state=state)

    def attached(self, case: str, options: tuple[str, ...] | None) -> str:
        """What the case prints if it is attached to ten times with these options, or with `None` not at all."""
        with subprocess.Popen([self.path, case, str(1_000_000)], text=True, stdout=subprocess.PIPE) as program:
            time.sleep(0.1)
            for _ in range(0 if options is None else 10):
                run(RECORD, "attach", str(program.pid), "--duration", "30ms", *(options or ()))
            return program.communicate()[0]

    def share_of_attach(self, case: str) -> float:
        """The share of a core that the command takes while it records a case that never ends."""
        with subprocess.Popen([self.path, case], text=True, stdout=subprocess.PIPE) as program:
            assert program.stdout and program.stdout.readline()
            with attaching(program.pid, Path(SCRATCH.name)) as command:
                time.sleep(2)
                before = cpu_seconds(command.pid)
                time.sleep(5)
                used = cpu_seconds(command.pid) - before
            program.kill()
        return used / 5

    def output(self, case: str, count: int, threads: int = 1) -> str:
        shutil.rmtree(scratch("log"), ignore_errors=True)
        tool = {"NVTX_INJECTION64_PATH": self.tool} if self.tool else {}
        return run(*self.wrapper, str(self.path), case, str(count), str(threads), CASES_STATE=self.state, **tool)

    def once(self, case: str, count: int, threads: int = 1) -> tuple[float, float]:
        """Nanoseconds a turn, and peak resident megabytes."""
        nanos, peak = find(r"result (\S+) (\d+)", self.output(case, count, threads))
        return float(nanos), int(peak) * 1024 / 1e6

    def nanos(self, case: str, count: int, threads: int = 1, runs: int = 5) -> float:
        return min(self.once(case, count, threads)[0] for _ in range(runs))

    def total_instructions(self, case: str, count: int) -> int:
        counted = self.under("valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null")
        return int(find(r"Collected : (\d+)", counted.output(case, count))[0])

    @cache
    def cost(self, case: str) -> tuple[float, float]:
        """Instructions and nanoseconds a turn, with the loop."""
        instructions = (self.total_instructions(case, 11_000) - self.total_instructions(case, 1_000)) / 10_000
        return instructions, self.nanos(case, int(3e8 / instructions))

    def net(self, case: str, loop: str = "empty") -> str:
        (instructions, nanos), (loop_instructions, loop_nanos) = self.cost(case), self.cost(loop)
        return f"{instructions - loop_instructions:,.0f} / {max(0.0, nanos - loop_nanos):.1f}"

    def site_bytes(self, site: str) -> int:
        sizes = re.findall(r"^\w+ (\w+) [tT] site_(\w+)", run("nm", "-S", str(self.path)), re.M)
        return sum(int(size, 16) * {site: 1, "empty": -1}.get(name, 0) for size, name in sizes)


@contextmanager
def attaching(pid: int, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Records a program until the block ends."""
    with subprocess.Popen([RECORD, "attach", str(pid), "--duration", "10m"], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as command:
        try:
            yield command
            assert command.poll() is None, "attach has ended early"
        finally:
            command.send_signal(signal.SIGINT)


def cpu_seconds(pid: int) -> float:
    return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def scratch(name: str) -> Path:
    return Path(SCRATCH.name, name)


def find(pattern: str, text: str) -> tuple[str, ...]:
    match = re.search(pattern, text)
    if not match:
        sys.exit(f"no {pattern!r} in:\n{text}")
    return match.groups()


def run(*command: str, **variables: str) -> str:
    """All that a command prints. The driver double is its CUDA driver."""
    if not scratch("libcuda.so").exists():
        shutil.copy(TARGET / "release/libcuda_double.so", scratch("libcuda.so"))
    environment = os.environ | {"LD_LIBRARY_PATH": SCRATCH.name, "NVTX_RECORD_LOG": "log"} | variables
    done = subprocess.run(command, cwd=SCRATCH.name, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}")
    return done.stdout
