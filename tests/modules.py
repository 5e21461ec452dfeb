"""Fails if Rust modules import each other in a circle, as files or as folders.

It reads paths that start with `crate`, `super`, `self` or a child module's name. A `pub use` only
passes a name on, so whoever imports that name depends on the file that defines it.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

ROOT = Path(__file__).parent.parent
USE = re.compile(r"^(pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"(?<![\w:.$])\w+(?:::\w+)+")


def leaves(tree: str) -> Iterator[list[str]]:
    """The paths in a `use` tree such as `a::{b, c::{d, e}}`."""
    prefixes: list[list[str]] = [[]]
    path: list[str] = []
    for token in [*re.findall(r"\bas \w+|[\w*]+|[{},]", tree), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            if token == "}":
                prefixes.pop()
        else:
            path += [] if token.startswith("as ") else [token]
            continue
        path = []


class Crate:
    def __init__(self, folder: Path) -> None:
        self.sources: dict[Module, str] = {}
        for file in folder.rglob("*.rs"):
            parts = file.relative_to(folder).with_suffix("").parts
            if parts[-1] != "tests":
                module = parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts
                code = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
                self.sources[module] = re.sub(r"//.*|mod \w+;", "", code)

    def home(self, module: Module, path: list[str]) -> Module | None:
        """The module that defines what `path` means in `module`, if that is in this crate."""
        if path[0] not in ("crate", "super", "self") and (*module, path[0]) not in self.sources:
            return None
        for name in path:
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.sources:
                module = (*module, name)
            elif name != "self":
                return self.definer(module, name)
        return module

    def definer(self, module: Module, name: str) -> Module | None:
        for _, tree in USE.findall(self.sources[module]):
            for path in leaves(tree):
                if path[-1] == name:
                    return self.home(module, path)
                child = self.home(module, path[:-1]) if path[-1] == "*" else None
                if child and re.search(rf"pub \w+ {name}\b", self.sources[child]):
                    return child
        return module

    def imports(self) -> Iterator[tuple[Module, Module]]:
        for module, code in self.sources.items():
            body = USE.sub("", code)
            paths = [path.split("::") for path in INLINE_PATH.findall(body)]
            for is_public, tree in USE.findall(code):
                paths += [
                    path
                    for path in leaves(tree)
                    if not is_public or re.search(rf"\b{re.escape(path[-1])}\b", body)
                ]
            homes = (self.home(module, path) for path in paths)
            yield from ((module, home) for home in homes if home is not None and home != module)


def circles(crate: Crate) -> Iterator[list[Module]]:
    """An import counts between the two files, and between the two sibling folders that hold them."""
    files: dict[Module, set[Module]] = {}
    siblings: dict[Module, set[Module]] = {}
    for user, used in crate.imports():
        files.setdefault(user, set()).add(used)
        fork = next((depth for depth, (a, b) in enumerate(zip(user, used), 1) if a != b), None)
        if fork:
            siblings.setdefault(user[:fork], set()).add(used[:fork])
    for graph in (files, siblings):
        while True:
            try:
                graphlib.TopologicalSorter(graph).prepare()
                break
            except graphlib.CycleError as error:
                circle = error.args[1][::-1]
                graph[circle[0]].remove(circle[1])
                yield circle


def main() -> int:
    folders = [ROOT / "cli", *ROOT.glob("*/src"), *ROOT.glob("shared/*/src")]
    found = {
        f"{folder.relative_to(ROOT)}: " + " -> ".join("::".join(module) or "crate" for module in circle)
        for folder in folders
        for circle in circles(Crate(folder))
    }
    for circle in sorted(found):
        print(circle, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
