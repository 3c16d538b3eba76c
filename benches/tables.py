"""Makes the tables of docs/performance.md. Run it through benches/run."""

import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

from measure import RECORD, TARGET, Program, Rows, find, run, scratch
from real_service import service

ROOT = Path(__file__).resolve().parent.parent
OURS = Program(TARGET / "release/cases")
C, OLD, NEW = (Program(TARGET / "peers/release" / name) for name in ("c", "nvtx1", "nvtx2"))
ALL = {"C": C, "`nvtx` 1.3.0": OLD, "`nvtx` 2.0.0": NEW, "Ours": OURS}
MILLION = 1_000_000

PROFILERS = Program(TARGET / "peers/release/profilers")

Key = TypeVar("Key")


def ranges() -> Rows:
    yield ["", *ALL]
    for case, name in (("literal", "literal"), ("format", '`"batch {i}"`')):
        for kind in ("range", "scope"):
            yield [f"`{kind}!`, {name}", *(program.net(f"{kind}-{case}") for program in ALL.values())]
    for site, name in (("literal", "literal"), ("format", '`"batch {i}"`')):
        yield [f"code bytes a site, {name}", *(str(program.site_bytes(site)) for program in ALL.values())]


def spans() -> Rows:
    yield ["NVIDIA's layer", "An empty layer", "Our layer", "Our subscriber"]
    yield [NEW.net("span"), *(OURS.net(f"{prefix}span") for prefix in ("empty-layer-", "", "own-"))]


def idle() -> Rows:
    yield ["", "No tool", "Switched off, under a tool", "After a recording"]
    programs = (OURS, OURS.recorded().in_state("off"), OURS.in_state("recorded"))
    for name, case, loop in (
        ("`range!` with four numeric fields", "range-fields", "empty"),
        ("`range_push!` and `range_pop!`", "unguarded", "empty"),
        ("`#[annotate]`", "annotate", "empty"),
        ("a poll under `nvtx_polls`", "poll", "empty-poll"),
        ("a counter's sample", "counter", "empty"),
        ("a span with three fields", "span-fields", "empty"),
    ):
        yield [name, *(program.net(case, loop) for program in programs)]


def attach() -> Rows:
    yield ["µs that an event took, in the middle one of five runs", "The slowest", "The hundredth slowest"]
    for name, options in (("no command: the machine's own pauses", None), ("ten attachments", ()), ("ten attachments with a ring", ("--ring", "64M"))):
        runs = sorted(tuple(map(int, find(r"slowest of 1000000: (\d+) (\d+)", OURS.attached("slowest-paced", options)))) for _ in range(5))
        yield [name, *map(str, runs[2])]


def nsight() -> Rows:
    yield ["ns", *ALL]
    for case in ("scope", "range"):
        yield [f"`{case}!`, literal", *(f"{program.in_nsight().nanos(f'{case}-literal', 200_000, runs=3):.0f}" for program in ALL.values())]


def build() -> Rows:
    yield ["", "Crates", "Clean release build, s", "KB that one range adds"]
    ours = f'path = "{ROOT}/nvtx"'
    for number, (name, dependency) in enumerate((
        ("ours", ours),
        ("ours without `macros`", f'{ours}, default-features = false, features = ["attach"]'),
        ("ours without `attach` either", f"{ours}, default-features = false"),
        ("`nvtx` 1.3.0", 'version = "=1.3.0"'),
        ("`nvtx` 2.0.0 with `std` alone", 'version = "=2.0.0", default-features = false, features = ["std"]'),
    )):
        folder = scratch(f"project{number}")
        (folder / "src").mkdir(parents=True)
        (folder / "src/main.rs").write_text('fn main() { println!("hello"); }')
        (folder / "Cargo.toml").write_text(f'[workspace]\n[package]\nname = "user"\nedition = "2024"\n[profile.release]\nstrip = true\n[dependencies]\nnvtx = {{ {dependency} }}\n')
        manifest = f"--manifest-path={folder}/Cargo.toml"
        run("cargo", "fetch", manifest)
        start = time.monotonic()
        output = run("cargo", "build", "--release", manifest, f"--target-dir={folder}/target")
        seconds, plain = time.monotonic() - start, (folder / "target/release/user").stat().st_size
        opens = 'Range::new(c"kernel")' if "2.0.0" in dependency else 'range!("kernel")'
        (folder / "src/main.rs").write_text(f'fn main() {{ let _range = nvtx::{opens}; println!("hello"); }}')
        run("cargo", "build", "--release", manifest, f"--target-dir={folder}/target")
        added = (folder / "target/release/user").stat().st_size - plain
        yield [name, str(output.count("Compiling") - 1), f"{seconds:.1f}", f"{added / 1e3:.1f}"]


def best_of(rounds: int, runs: dict[Key, Callable[[], float]]) -> dict[Key, float]:
    """Takes the runs in turn, so that a slow spell of the machine falls on all alike."""
    times = [{key: measure() for key, measure in runs.items()} for _ in range(rounds)]
    return {key: min(turn[key] for turn in times) for key in runs}


def recorder() -> Rows:
    yield ["ns a pair, and times two counter reads", "Rust", "Rust, into a ring", "C"]
    cases = {
        "`scope!`, literal": ("scope-literal", 1),
        "the same on each of two threads": ("scope-literal", 2),
        "1,000 names in turn, as text": ("scope-text-names", 1),
        "`range!`, literal": ("range-literal", 1),
        "`scope!` with a number": ("scope-number", 1),
        '`scope!("batch {i}")`; C has `snprintf` too': ("scope-format", 1),
    }
    programs = [OURS.sampled(), OURS.sampled("--ring", "4M"), C.sampled()]
    runs: dict[tuple[str, int], Callable[[], float]] = {("clock", 0): partial(C.nanos, "clock", MILLION, runs=1)}
    for name, (case, threads) in cases.items():
        for column, program in enumerate(programs):
            runs[name, column] = partial(program.nanos, case, MILLION, threads, runs=1)
    best = best_of(15, runs)
    clock = best["clock", 0]
    yield ["two reads of the cycle counter", f"{clock:.0f}", "", ""]
    for name in cases:
        yield [name, *(f"{best[name, column]:.0f} ({best[name, column] / clock:.2f})" for column in range(len(programs)))]


def both(program: Program, case: str, count: int = 2 * MILLION) -> tuple[float, ...]:
    """The nanoseconds a turn of the annotating thread, and of the others."""
    return tuple(map(float, find(r"result (\S+) \d+ (\S+)", program.output(case, count))))


def recorded_spans() -> Rows:
    yield ["ns a span: its thread + other threads", "tracing-tracy", "tracing-chrome", "Our layer", "Our subscriber"]
    for name, case in (("no fields", "span"), ("three fields", "span-fields")):
        runs = [(PROFILERS, f"tracy-{case}"), (OURS.sampled(), case), (OURS.sampled(), f"own-{case}")]
        tracy, *ours = map(min, zip(*([both(*run, MILLION) for run in runs] for _ in range(9))))
        chrome = min(both(PROFILERS, f"chrome-{case}", 300_000) for _ in range(3))
        peers = ("{:.0f} + {:.0f}".format(*peer) for peer in (tracy, chrome))
        yield [name, *peers, *(f"{nanos:.0f} ({nanos / tracy[0]:.2f})" for nanos, _ in ours)]


def profilers() -> Rows:
    yield ["ns a pair: the annotating thread + other threads", "Tracy", "puffin", "fastrace", "Ours"]
    for name, case, peers in (
        ("a literal", "scope-literal", ("tracy", "puffin", "fastrace")),
        ("a literal and a number", "scope-number", ("tracy", "", "")),
        ('`"batch {i}"`', "scope-format", ("tracy", "puffin", "fastrace")),
    ):
        runs = [(PROFILERS, f"{peer}-{case}") if peer else None for peer in peers] + [(OURS.recorded(), case)]
        turns = [[both(*run) if run else () for run in runs] for _ in range(5)]
        yield [name, *("{:.0f} + {:.0f}".format(*min(column)) if column[0] else "" for column in zip(*turns))]


def slowest() -> Rows:
    yield ["µs, among ten million events", "The slowest", "The hundredth slowest"]
    for name, program in (("no tool: the machine's own pauses", OURS), ("a growing log", OURS.recorded()), ("a ring", OURS.in_ring())):
        runs = sorted(tuple(map(int, find(r"slowest of 10000000: (\d+) (\d+)", program.output("slowest", 10 * MILLION)))) for _ in range(5))
        yield [name, *map(str, runs[2])]


def convert_log() -> tuple[float, int]:
    """The seconds and KiB that it takes, without the time to delete the last trace."""
    scratch("log.pftrace").unlink(missing_ok=True)
    output = run("/usr/bin/time", "-f", "took %e %M", RECORD, "report", "log", "-o", "log.pftrace")
    seconds, memory = find(r"took (\S+) (\d+)", output)
    return max(float(seconds), 0.01), int(memory)


def converter() -> Rows:
    yield ["", "Bytes a pair", "Program, MB", "Converter, MB", "Million ranges converted a second"]
    yield ["Nsight Systems, 1 million", "", f"{C.in_nsight().once('scope-literal', MILLION)[1]:.0f}", "", ""]
    for name, program, case, count in (
        ("10 million push/pop ranges", C, "scope-literal", 10 * MILLION),
        ("10 million start/end ranges", C, "range-literal", 10 * MILLION),
        ("1 million spans", OURS, "span", MILLION),
        ("10 million spans", OURS, "span", 10 * MILLION),
        ("1 million spans with three fields", OURS, "span-fields", MILLION),
        ("one range on each of 10,000 threads", C, "threads", 10_000),
    ):
        peak = program.recorded().once(case, count)[1]
        size = sum(file.stat().st_blocks * 512 for file in scratch("log").iterdir())
        seconds, memory = min(convert_log() for _ in range(3))
        yield [name, f"{size / count:.0f}", f"{peak:.1f}", f"{memory * 1024 / 1e6:.1f}", f"{count / seconds / 1e6:.1f}"]


def sampler() -> Rows:
    yield ["Threads", "% of a core"]
    for threads in (100, 10_000):
        yield [f"{threads:,}", f"{OURS.share_of_attach(f'sleepers-{threads}'):.1%}"]


def diff() -> Rows:
    yield ["Pairs that it judges wrongly", "Idle", "Loaded"]
    noisy, names = str(TARGET / "peers/release/noisy"), ["same", "median", "tail"]
    wrong: dict[str, list[str]] = {name: [] for name in names}
    for neighbours in (0, 2):
        with ExitStack() as stack:
            for _ in range(neighbours):
                stack.callback(subprocess.Popen(["sh", "-c", "while :; do :; done"]).kill)
            for name, runs in zip(names, (15, 7, 7)):
                for number in range(runs):
                    run(RECORD, "run", "--json", f"{name}{number}.json", "--", noisy, name)
        for name, runs in zip(names, (15, 7, 7)):
            pairs = [(f"same{old}.json", f"{name}{new}.json") for old in range(15) for new in range(runs) if (name, new) != ("same", old)]
            codes = [subprocess.run([RECORD, "diff", *pair, "--fail-above", "20%"], cwd=scratch(""), capture_output=True).returncode for pair in pairs]
            wrong[name].append(f"{sum(code != (name != 'same') for code in codes)} of {len(pairs)}")
    yield ["false alarms, among 15 runs of one program", *wrong["same"]]
    yield ["misses, where the computing range takes twice as long", *wrong["median"]]
    yield ["misses, where one sleep in 40 takes 50 ms", *wrong["tail"]]


def collector() -> Rows:
    yield ["On the driver double", "% of a core, pending", "% afterwards", "Worst doubt, µs"]
    for name, case, count, settings in (
        ("200 kernels of 20 ms, eight queues", "collector", 200, "queues=8"),
        ("the same on one queue that is never idle", "collector", 200, "queues=1 backlog=30000 latency=400"),
        ("20,000 spans a second for 5 s, nested eight deep, none lost", "collector-nested", 100_000, "queues=8"),
    ):
        output = OURS.recorded().under("env", f"CUDA_DOUBLE={settings}").output(case, count)
        yield [name, *find(r"collector (\S+) (\S+) (\S+)", output)]


TABLES: list[Callable[[], Rows]] = [service, ranges, spans, idle, build, recorder, recorded_spans, profilers, nsight, slowest, attach, sampler, converter, diff, collector]


def main() -> None:
    page = ROOT / "docs/performance.md"
    for table in TABLES:
        if table.__name__ in sys.argv[2:] or not sys.argv[2:]:
            head, *body = table()
            rule = ["---"] + ["--:"] * (len(head) - 1)
            text = "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))
            print(text, flush=True)
            place = rf"(?m)(^<!-- {table.__name__} -->\n)(\|.*\n)*"
            page.write_text(re.sub(place, lambda match: match[1] + text, page.read_text()))


if __name__ == "__main__":
    main()
