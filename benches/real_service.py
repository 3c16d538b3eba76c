"""Measures examples/embeddings with each tool."""

import shutil
import statistics
from collections import defaultdict
from contextlib import ExitStack

from measure import NSIGHT, RECORD, Rows, attaching, scratch
from service import Service, serving

BASE, ATTACHED = "no layer", "ours, attached"
BUILDS: dict[str, tuple[str, tuple[str, ...]]] = {
    BASE: ("embeddings-without", ()),
    "ours, idle": ("embeddings", ()),
    ATTACHED: ("embeddings", ()),
    "ours, under `run`": ("embeddings", (RECORD, "run", "--")),
    "ours, under Nsight Systems": ("embeddings", NSIGHT),
    "tracing-tracy": ("embeddings-tracy", ()),
    "tracing-chrome": ("embeddings-chrome", ()),
}
RESTARTS, TURNS, REQUESTS = 8, 8, 8


def take_turn(running: Service) -> dict[str, list[float]]:
    """Sends some requests, one at a time, and gives each kind of figure."""
    before = running.stats()
    report = running.load("--requests", str(REQUESTS), "--clients", "1", "--each")
    after = running.stats()
    return {
        "cpu": [(after["cpu_ns"] - before["cpu_ns"]) / REQUESTS / 1e6],
        "tokenize": [(after["tokenize_cpu_ns"] - before["tokenize_cpu_ns"]) / REQUESTS / 1e3],
        "rate": [report["per_second"]],
        "time": report["each_ms"],
    }


def service() -> Rows:
    """The services run side by side and take requests in turn, so that all meet the same machine."""
    yield ["", "CPU ms a request", "Of that, µs to tokenize", "Requests a second", "p99, ms"]
    figures: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(RESTARTS):
        with ExitStack() as stack:
            services = {}
            for number, (name, (program, wrapper)) in enumerate(BUILDS.items()):
                folder = scratch(f"service{number}")
                folder.mkdir()
                stack.callback(shutil.rmtree, folder)
                services[name] = stack.enter_context(serving(folder, wrapper, program=program))
                if name == ATTACHED:
                    stack.enter_context(attaching(services[name].process.pid, folder))
                take_turn(services[name])
            for _ in range(TURNS):
                for name, running in services.items():
                    for kind, values in take_turn(running).items():
                        figures[name, kind] += values

    def cell(name: str, kind: str) -> str:
        ratio = statistics.median(ours / base for ours, base in zip(figures[name, kind], figures[BASE, kind]))
        middle = f"{statistics.median(figures[name, kind]):.1f}"
        return middle if name == BASE else f"{middle} ({ratio - 1:+.1%})"

    for name in BUILDS:
        p99 = statistics.quantiles(figures[name, "time"], n=100)[98]
        yield [name, *(cell(name, kind) for kind in ("cpu", "tokenize", "rate")), f"{p99:.1f}"]
