"""Checks a JSON summary against one that a release wrote.

    same_summary.py [--plain] names|counts|log RELEASED.json OTHER.json

`names` wants every released row to be there, and `counts` wants their counts equal too. `log` is
for two summaries of one log, and wants every released key to have its value. With `--plain` the
other recording is of plain NVTX, which has no spans.
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Each release gives these within 1% of the truth.
ESTIMATES = ("p50_ns", "p99_ns")


def differences(old: Any, new: Any, place: str) -> Iterator[str]:
    """Where the new value does not hold the old one. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key), f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (value, other) in enumerate(zip(old, new)):
            yield from differences(value, other, f"{place}/{index}")
    elif place.endswith(ESTIMATES) and new is not None and math.isclose(old, new, rel_tol=0.02):
        return
    elif old != new:
        yield f"{place} was {old}, and is {new}"


def rows_by_name(summary: dict[str, Any]) -> dict[str, Any]:
    return {f"{row['kind']} {row['name']}@{row['domain']}": row for row in summary["rows"]}


def main() -> None:
    strictness, *files = sys.argv[-3:]
    old, new = (json.loads(Path(file).read_text()) for file in files)
    if not old["rows"]:
        sys.exit(f"{files[0]} has no rows")
    if "--plain" in sys.argv:
        old["rows"] = [row for row in old["rows"] if row["kind"] != "span"]
    old["rows"], new["rows"] = rows_by_name(old), rows_by_name(new)
    if strictness != "log":
        key = {"names": "name", "counts": "count"}[strictness]
        rows = {name: {key: row[key]} for name, row in old["rows"].items()}
        old = {"version": old["version"], "dropped": old["dropped"], "rows": rows}
    found = list(differences(old, new, files[1]))
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
