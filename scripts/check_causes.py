"""Attaches to examples/embeddings with each fault, and checks the cause that is named. Run it through scripts/embeddings."""

import ctypes
import json
import struct
import subprocess
import sys
from pathlib import Path

from service import serving

RECORD = sys.argv[1]
FOLDER = Path.cwd()
SHORTAGE = "short of CPUs"
# What the summary must say of each fault. The first is what no other run may say.
EVIDENCE = {
    "blocking": ["from refresh_api_key (src/faults.rs:", "in one poll of embed, in clock_nanosleep", "blocked an async worker"],
    "lock": ["from check_blocklist (src/faults.rs:", "on a lock", 'thread "blocklist" was in clock_nanosleep from reload_blocklist'],
    "cpu": ["in compress_history (src/faults.rs:", "running in"],
    "fsync": ["in fsync from write_audit_log (src/faults.rs:"],
    "neighbours": [SHORTAGE, "threads waiting for one", 'threads called "neighbour"'],
}


def deny_perf() -> None:
    """Installs a seccomp filter under which perf_event_open fails, as it does in Docker."""
    perf_event_open, no_new_privileges, set_seccomp, mode_filter = 298, 38, 22, 2
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, perf_event_open), (6, 0, 0, 0x00050001), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)
    assert libc.prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert libc.prctl(set_seccomp, mode_filter, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


def attach(fault: str, has_perf: bool) -> str:
    """What the command prints of the service under load."""
    with serving(FOLDER, options=["--fault", fault] if fault else []) as service:
        line = [RECORD, "attach", str(service.process.pid), "--json", "summary.json"]
        with subprocess.Popen(line, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=None if has_perf else deny_perf) as command:
            assert command.stderr and "recording" in command.stderr.readline()
            # An fsync is over in a fraction of a millisecond, so few samples fall into one.
            requests, seconds = ("400", "12") if fault == "fsync" else ("100", "4")
            service.load("--requests", requests, "--seconds", seconds, "--clients", "1")
            command.terminate()
            table, said = command.communicate()
            assert command.returncode == 0, said
            return table


def check(fault: str, has_perf: bool) -> None:
    table = attach(fault, has_perf)
    summary = json.loads(Path("summary.json").read_text())
    is_denied = "perf is denied" in table
    assert is_denied or has_perf, table
    request = next(row for row in summary["rows"] if (row["kind"], row["name"]) == ("span", "request"))
    print(f"{fault or 'no fault'}{', perf denied' if is_denied else ''}: {request['slowest'][0]['cause']}", flush=True)

    wanted = EVIDENCE.get(fault, [])[fault == "cpu" and is_denied :]
    assert all(words in table for words in wanted), f"{wanted}\n{table}"
    # A request that computes for long may make the machine short of CPUs too.
    others = [words[0] for other, words in EVIDENCE.items() if other != fault and (fault, other) != ("cpu", "neighbours")]
    if not fault:
        others += ["async worker", "on a lock"]
    assert not any(words in table for words in others), table


if __name__ == "__main__":
    for with_perf in (True, False):
        for name in ("", *EVIDENCE):
            check(name, with_perf)
