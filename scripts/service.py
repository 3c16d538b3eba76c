"""Starts examples/embeddings and puts it under load, for the checks and the benchmark."""

import json
import os
import signal
import subprocess
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROGRAMS = Path(os.environ["EMBEDDINGS"])


@dataclass(frozen=True)
class Service:
    """A service that is listening. Its logs are in `folder/service.log`."""

    process: subprocess.Popen[str]
    port: str

    def start_load(self, *options: str) -> subprocess.Popen[str]:
        return subprocess.Popen([PROGRAMS / "load", "--port", self.port, *options], text=True, stdout=subprocess.PIPE)

    def load(self, *options: str) -> dict[str, Any]:
        """The load generator's report."""
        return dict(json.loads(self.start_load(*options).communicate()[0]))

    def stats(self) -> dict[str, int]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return dict(json.load(direct.open(f"http://127.0.0.1:{self.port}/stats", timeout=20)))


@contextmanager
def serving(folder: Path, wrapper: Sequence[str] = (), options: Sequence[str] = (), program: str = "embeddings") -> Iterator[Service]:
    """Runs the service in a folder, and ends it as Ctrl-C would."""
    line = [*wrapper, str(PROGRAMS / program), "--port", "0", "--model", os.environ["EMBEDDINGS_MODEL"], *options]
    with (folder / "service.log").open("w") as log:
        with subprocess.Popen(line, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=log, start_new_session=True) as process:
            try:
                assert process.stdout
                greeting = process.stdout.readline()
                assert greeting.startswith("listening"), (folder / "service.log").read_text()
                yield Service(process, greeting.split()[-1])
                os.killpg(process.pid, signal.SIGINT)
                assert process.wait(120) == 0, (folder / "service.log").read_text()
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
