"""Checks that today's crates keep every promise in a release's public API.

    public_api.py RELEASED_FOLDER TODAYS_FOLDER

Each folder holds rustdoc's JSON for all the library crates, from one version of rustdoc. A promise
is a fact that a user's code can rely on, such as a function's signature or an implemented trait.
It is filed under the path by which users reach the item, so moving an item breaks nothing.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Auto traits that stable Rust cannot name.
UNSTABLE_TRAITS = {"Freeze", "UnsafeUnpin", "StructuralPartialEq"}
# What rustdoc says of a type that does not change its meaning.
INCIDENTAL_KEYS = {"id", "is_synthetic"}


@dataclass
class Api:
    # These must all hold later too.
    promises: set[str] = field(default_factory=set)
    # These lists may never grow: what users match on, build or implement in full.
    closed_lists: dict[str, set[str]] = field(default_factory=dict)


class Crate:
    def __init__(self, file: Path) -> None:
        self.doc: Json = json.loads(file.read_text())

    def items(self, ids: list[int | None]) -> list[Json]:
        """Those of the items that are public and not hidden."""
        return [self.doc["index"][str(id)] for id in ids if str(id) in self.doc["index"]]

    def root(self) -> Json:
        return self.items([self.doc["root"]])[0]

    def text(self, value: Any) -> str:
        """A type, a bound or a list of them as text, with each type under its own last name."""
        if isinstance(value, list):
            return "[" + ", ".join(map(self.text, value)) + "]"
        if not isinstance(value, dict):
            return str(value)
        if "path" in value and "id" in value:
            defined_at = self.doc["paths"].get(str(value["id"]))
            path = defined_at["path"] if defined_at else value["path"].split("::")
            value = value | {"path": path[-1]}
        if "is_c_variadic" in value:
            value = value | {"inputs": [kind for _name, kind in value["inputs"]]}
        kept = [key for key in value if value[key] and key not in INCIDENTAL_KEYS]
        return "{" + ", ".join(f"{key}: {self.text(value[key])}" for key in kept) + "}"


def kind_of(item: Json) -> tuple[str, Any]:
    return next(iter(item["inner"].items()))


def is_exhaustive(item: Json) -> bool:
    return "non_exhaustive" not in item["attrs"]


class Reader:
    """Walks the crates from their roots, as a user's `use` would."""

    def __init__(self, folder: Path) -> None:
        self.crates = {file.stem: Crate(file) for file in folder.glob("*.json")}
        self.api = Api()
        for name, crate in self.crates.items():
            self.add_item(crate, crate.root(), name)

    def follow(self, crate: Crate, use: Json) -> list[tuple[Crate, Json]]:
        """The item that a `use` names, if it is in one of our crates."""
        found = crate.items([use["id"]])
        target = crate.doc["paths"].get(str(use["id"]))
        if found or not target or target["path"][0] not in self.crates:
            return [(crate, item) for item in found]
        other = self.crates[target["path"][0]]
        places = other.doc["paths"].items()
        wanted = (target["path"], target["kind"])
        ids = [id for id, place in places if (place["path"], place["kind"]) == wanted]
        return [(other, item) for item in other.items(ids)]

    def members(self, crate: Crate, module: Json) -> Iterator[tuple[Crate, Json, str]]:
        for item in crate.items(module["inner"]["module"]["items"]):
            use = item["inner"].get("use")
            if not use:
                yield crate, item, item["name"]
            elif use["is_glob"]:
                for owner, inner in self.follow(crate, use):
                    yield from self.members(owner, inner)
            else:
                targets = self.follow(crate, use) or [(crate, item)]
                yield from ((owner, target, use["name"]) for owner, target in targets)

    def add_item(self, crate: Crate, item: Json, path: str) -> None:
        kind, inner = kind_of(item)
        promise = self.api.promises.add
        promise(f"{path} exists")
        # Of another project's item, or one from a hidden module, only the name is known.
        if kind != "use":
            promise(f"{path} is a {kind}")
        for attribute in item["attrs"]:
            if isinstance(attribute, dict) and "repr" in attribute:
                promise(f"{path} has {crate.text(attribute)}")
        if kind == "module":
            for owner, member, name in self.members(crate, item):
                self.add_item(owner, member, f"{path}::{name}")
        elif kind == "function":
            self.add_function(crate, inner, path)
        elif kind in ("struct", "union", "enum", "variant"):
            self.add_parts(crate, item, path)
            for block in crate.items(inner.get("impls", [])):
                self.add_impl(crate, block["inner"]["impl"], path)
        elif kind == "trait":
            self.add_trait(crate, inner, path)
        elif kind == "struct_field":
            promise(f"{path} has the type {crate.text(inner)}")
        elif kind in ("constant", "static", "assoc_const", "assoc_type", "type_alias"):
            promise(f"{path} has the type {crate.text(inner['type'])}")
            if kind == "constant":
                promise(f"{path} has the value {inner['const']['value']}")

    def add_function(self, crate: Crate, function: Json, path: str) -> None:
        header = function["header"]
        shape = [function["generics"], function["sig"], header["abi"], header["is_async"]]
        self.api.promises.add(f"{path} has the signature {crate.text(shape)}")
        if header["is_const"]:
            self.api.promises.add(f"{path} is const")
        if not header["is_unsafe"]:
            self.api.promises.add(f"{path} is safe to call")

    def add_parts(self, crate: Crate, item: Json, path: str) -> None:
        """Adds an enum's variants, or the fields of anything else."""
        kind, inner = kind_of(item)
        form = inner if kind in ("enum", "union") else inner["kind"]
        if isinstance(form, str):
            ids, has_hidden = [], False
        elif "tuple" in form:
            ids, has_hidden = form["tuple"], None in form["tuple"]
        else:
            form = form.get("plain") or form.get("struct") or form
            ids = form.get("variants", form.get("fields"))
            has_hidden = form.get("has_stripped_variants") or form.get("has_stripped_fields")
        parts = crate.items(ids)
        for place, part in enumerate(parts):
            self.add_item(crate, part, f"{path}::{part['name']}")
            if kind == "enum" and all(kind_of(other)[1]["kind"] == "plain" for other in parts):
                number = kind_of(part)[1]["discriminant"] or {"value": place}
                self.api.promises.add(f"{path}::{part['name']} has the number {number['value']}")
        if is_exhaustive(item) and not has_hidden:
            self.api.promises.add(f"{path} is exhaustive")
            self.api.closed_lists[f"the parts of {path}"] = {part["name"] for part in parts}

    def add_impl(self, crate: Crate, block: Json, path: str) -> None:
        trait = block["trait"]
        if not trait:
            for member in crate.items(block["items"]):
                self.add_item(crate, member, f"{path}::{member['name']}")
        elif not (block["blanket_impl"] or block["is_negative"] or trait["path"] in UNSTABLE_TRAITS):
            shape = [trait, block["for"], block["generics"]]
            self.api.promises.add(f"{path} has the impl {crate.text(shape)}")

    def add_trait(self, crate: Crate, trait: Json, path: str) -> None:
        required = {crate.text(bound) for bound in trait["bounds"]}
        for member in crate.items(trait["items"]):
            self.add_item(crate, member, f"{path}::{member['name']}")
            kind, inner = kind_of(member)
            default = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[kind]
            if not inner[default]:
                required.add(member["name"])
        self.api.closed_lists[f"the requirements of {path}"] = required
        for block in crate.items(trait["implementations"]):
            self.add_impl(crate, block["inner"]["impl"], path)
        if trait["is_dyn_compatible"]:
            self.api.promises.add(f"{path} can be used with dyn")
        if not trait["is_unsafe"]:
            self.api.promises.add(f"{path} is safe to implement")


def breaks(released: Api, today: Api) -> Iterator[str]:
    for promise in sorted(released.promises - today.promises):
        yield f"no longer true: {promise}"
    for name, members in sorted(released.closed_lists.items()):
        added = today.closed_lists.get(name, set()) - members
        if added:
            yield f"added to {name}: {', '.join(sorted(added))}"


def main() -> None:
    released, today = (Reader(Path(folder)).api for folder in sys.argv[1:])
    if not released.promises:
        sys.exit(f"{sys.argv[1]} has no API in it")
    found = list(breaks(released, today))
    if found:
        sys.exit("\n".join(found))
    print(f"All {len(released.promises)} promises of the released API hold.")


if __name__ == "__main__":
    main()
