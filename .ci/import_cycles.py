#!/usr/bin/env python3
"""Fails if source files of the named crates import each other, directly or in a longer circle.

    .ci/import_cycles.py CRATE...

A name that is imported through a `use` of another module counts as coming from the file that
defines it.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Module = tuple[str, ...]


def expand(tree: str) -> Iterator[str]:
    """The paths of `a::{b, c::{d, e}}`."""
    innermost = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if innermost is None:
        yield from (path.split(" as ")[0].strip() for path in tree.split(",") if path.strip())
        return
    prefix, members = innermost.groups()
    flat = ",".join(prefix + member.strip() for member in members.split(",") if member.strip())
    yield from expand(tree[: innermost.start()] + flat + tree[innermost.end() :])


def paths_in(file: Path, module: Module, modules: set[Module]) -> Iterator[Module]:
    """What a file names of its own crate, each from the crate's root."""
    code = re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]")[0])
    used = [path for tree in re.findall(r"\buse ([^;]+);", code) for path in expand(tree)]
    for path in used + re.findall(r"(?<![$\w])(?:crate|super)(?:::\w+)+", code):
        first, *rest = path.split("::")
        if first in ("crate", "super", "self"):
            start = {"crate": (), "super": module[:-1], "self": module}[first]
            yield (*start, *rest)
        elif (*module, first) in modules:
            yield (*module, first, *rest)


def imports(crate: str) -> dict[Module, set[Module]]:
    source = ROOT / "crates" / crate / "src"
    files = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        files[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = file
    named = {module: set(paths_in(file, module, set(files))) for module, file in files.items()}

    def home(path: Module) -> Module | None:
        """The file that defines `path`, unless that is in another crate."""
        module = max((m for m in files if path[: len(m)] == m), key=len)
        if module == path:
            return module
        name = path[len(module)]
        definition = rf"\b(struct|enum|trait|type|fn|const|static|macro_rules!) {name}\b"
        if re.search(definition, files[module].read_text()):
            return module
        passed_on = (p for p in named[module] if p[-1] == name and p != path)
        return next(map(home, passed_on), None)

    return {
        module: {found for found in map(home, paths) if found not in (None, module)}
        for module, paths in named.items()
    }


def main() -> int:
    status = 0
    for crate in sys.argv[1:]:
        try:
            TopologicalSorter(imports(crate)).prepare()
        except CycleError as cycle:
            circle = " <- ".join("::".join(module) or "lib" for module in cycle.args[1])
            print(f"{crate}: these files import each other: {circle}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
