"""The source files of a user's module and of its helpers, read once, so that the code that runs is the code hashed.

Python's own import would give the module as it was when this process first met it, or from a stale .pyc file.
"""

import ast
import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType


@dataclass(frozen=True)
class ModuleSource:
    path: str
    text: bytes
    folders: tuple[str, ...]
    """Where a package's modules lie. Empty for a plain module."""


class _Loader(SourceFileLoader):
    def __init__(self, name: str, source: ModuleSource) -> None:
        super().__init__(name, source.path)
        self._text = source.text

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._text, self.path)


@dataclass(frozen=True, eq=False)
class OwnCode(MetaPathFinder):
    folder: Path
    """Searched after `sys.path`."""
    sources: dict[str, ModuleSource]
    """By module name."""

    @classmethod
    def read(cls, module: str, folder: Path) -> "OwnCode":
        """The module and all that its import statements reach, except installed packages. Nothing is run."""
        sources, seen, waiting = dict[str, ModuleSource](), set[str](), [module]
        importlib.invalidate_caches()
        while waiting:
            for name in _with_parents(waiting.pop()):
                if name not in seen and (source := _source(name, sources, folder)):
                    sources[name] = source
                    waiting += _imports(source.text, name if source.folders else name.rpartition(".")[0])
                seen.add(name)
        return cls(folder, sources)

    @contextmanager
    def importable(self, modules: dict[str, ModuleType]) -> Iterator[None]:
        """Meanwhile, imports give these sources. `modules` keeps what they became, apart from the program's copies."""

        def taken_out() -> dict[str, ModuleType]:
            return {name: sys.modules.pop(name) for name in [*sys.modules] if name.partition(".")[0] in self.sources}

        theirs = taken_out()
        sys.modules.update(modules)
        sys.meta_path.insert(0, self)
        sys.path.append(str(self.folder))
        try:
            yield
        finally:
            modules.update(taken_out())
            sys.modules.update(theirs)
            sys.meta_path.remove(self)
            with suppress(ValueError):
                sys.path.remove(str(self.folder))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (source := self.sources.get(name)):
            return None
        loader, folders = _Loader(name, source), list(source.folders) or None
        return spec_from_file_location(name, source.path, loader=loader, submodule_search_locations=folders)


def _with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def _source(name: str, known: dict[str, ModuleSource], folder: Path) -> ModuleSource | None:
    parent, _, last = name.rpartition(".")
    if parent:
        spec = PathFinder.find_spec(last, known[parent].folders) if parent in known else None
    else:
        spec = _own_top_level(name, folder)
    if not spec:
        return None
    folders = tuple(spec.submodule_search_locations or ())
    if spec.origin is None:  # a folder without __init__.py
        return ModuleSource(str(Path(folders[0], "__init__.py")), b"", folders) if folders else None
    return ModuleSource(spec.origin, Path(spec.origin).read_bytes(), folders) if spec.origin.endswith(".py") else None


def _own_top_level(name: str, folder: Path) -> ModuleSpec | None:
    """None for the running program, and for what is installed: a folder that pip fills has .dist-info folders."""
    if name in (*sys.stdlib_module_names, "densedet", "__main__"):
        return None
    # The finder of an editable install is asked last, as by Python.
    finders = [finder for finder in sys.meta_path if finder is not PathFinder]
    spec = PathFinder.find_spec(name, [*sys.path, str(folder)]) or next(
        filter(None, (finder.find_spec(name, None) for finder in finders)), None
    )
    if not spec or not (places := [*(spec.submodule_search_locations or filter(None, [spec.origin]))]):
        return None
    homes = {Path(place).parent for place in places} - {folder}
    return None if any(any(home.glob("*.dist-info")) or home.name.endswith("-packages") for home in homes) else spec


def _imports(text: bytes, package: str) -> list[str]:
    """The full names that a module's import statements may mean, those within functions too."""
    names = list[str]()
    with suppress(SyntaxError, ValueError):  # importing it names the fault
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    names += [f"{base}.{alias.name}" for alias in node.names]
    return names
