"""Importing the function of a `python:` check, from the working tree or from a git ref."""

import builtins
import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, wraps
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from .._utils import FileReader, hash_content, modules
from .._utils.git import GitReader, MissingAtRefError


def import_check_function(import_path: str, directory: Path, reader: FileReader) -> Callable[..., Any]:
    """Return the function with an `import_spec` attribute for hashing, and add its files to `reader.sources`."""
    key = directory / f"python:{import_path}", False
    if key in reader.parse_cache:
        return reader.parse_cache[key]
    if isinstance(reader, GitReader):
        importer = reader.parse_cache.setdefault((Path("python:"), True), _RefImporter(reader))
        function = modules.import_function(import_path, directory, importer.import_entry_module)
        sources = modules.collect_sources([importer.entry_name], importer.find_source)
        files, has_dynamic_imports = modules.hash_sources(sources), False
    else:
        function = modules.import_function(import_path, directory)
        code = modules.ProjectCode(function, import_path)
        files, has_dynamic_imports = code.files, code.has_dynamic_imports
    target = inspect.unwrap(getattr(function, "func", function))
    file = getattr(target, "__globals__", {}).get("__file__")
    if file and Path(file).absolute() not in files:  # a function of an installed library
        files[Path(file).absolute()] = hash_content(Path(file).read_bytes())
    reader.sources |= files
    is_first_call = True

    @wraps(function)
    def call_function(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_first_call
        module_count = len(sys.modules)
        try:
            return function(*args, **kwargs)
        finally:
            # A suite with no sources is not in a file, and must not appear verifiable.
            if reader.sources and ((is_first_call and has_dynamic_imports) or len(sys.modules) != module_count):
                loaded = modules.hash_loaded_modules({"__main__", "__mp_main__"} if has_dynamic_imports else preloaded)
                reader.sources.update(loaded | reader.sources)
            is_first_call = False

    preloaded = set(sys.modules)
    if inspect.iscoroutinefunction(function):
        inspect.markcoroutinefunction(call_function)
    vars(call_function)["import_spec"] = [getattr(function, "__name__", import_path), *files.values()]
    call_function.__name__ = getattr(function, "__name__", "python")
    return reader.parse_cache.setdefault(key, call_function)


class _RefImporter:
    """Executes project modules from a git ref, in a private module table. Libraries are imported normally."""

    def __init__(self, reader: GitReader) -> None:
        self._reader, self.entry_name = reader, ""
        self._directories: list[Path] = []
        self._modules: dict[str, ModuleType] = {}
        self._builtins = vars(builtins) | dict.fromkeys(["__import__", "__lazy_import__"], self._execute_import)
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            __getattr__=lambda name: getattr(importlib, name), import_module=self._import_module
        )
        self._read_source = cache(self._read_uncached_source)

    def import_entry_module(self, name: str, directory: Path) -> ModuleType:
        self._directories.insert(0, directory)
        self.entry_name = name
        return self._import_module(name)

    def find_source(self, name: str) -> modules.Source | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        roots = [*self._directories, *map(Path, sys.path)]
        stems = [Path(root, *name.split(".")).absolute() for root in roots]
        paths = [path for stem in stems for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))]
        return next(filter(None, map(self._read_source, [*paths, *modules.find_module_paths(name)])), None)

    def _read_uncached_source(self, path: Path) -> modules.Source | None:
        if path.suffix == ".py" and not modules.is_library(str(path)):
            read = self._reader.read_bytes if self._reader.is_in_repository(path) else Path.read_bytes
            with suppress(MissingAtRefError, OSError):
                return modules.Source(path, read(path))
        return None

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        name = resolve_name(name, package)
        parent_name, _, child_name = name.rpartition(".")
        parent = self._import_module(parent_name) if parent_name else None
        if name in self._modules:
            return self._modules[name]
        source = self.find_source(name)
        if not source:
            paths = modules.find_module_paths(name)
            is_project = bool(paths) and not modules.is_library(str(paths[0])) and paths[0].suffix == ".py"
            if not is_project and parent_name not in self._modules:
                return self._importlib if name == "importlib" else importlib.import_module(name)
            if not any(path.stem == "__init__" and path.parent.is_dir() for path in paths):  # a namespace package
                raise ModuleNotFoundError(f"No module named {name!r} at {self._reader.ref}", name=name)
        module = self._modules[name] = ModuleType(f"{name}@{id(self)}")
        if source:
            vars(module).update(__file__=str(source.path), __package__=source.get_package(name))
            vars(module)["__builtins__"] = self._builtins
            sys.modules[module.__name__] = module  # dataclasses look up the module while it executes
            try:
                exec(compile(source.content, source.path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del self._modules[name]
                raise
            finally:
                del sys.modules[module.__name__]
        if parent_name in self._modules:
            setattr(parent, child_name, module)
        return module

    def _execute_import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        """Implement `__import__`. Lazy imports are eager, because the interpreter resolves them from `sys.modules`."""
        name = resolve_name("." * level + name, globals["__package__"] if level else None)
        module = self._import_module(name)
        for item in fromlist or ():
            if item != "*" and not hasattr(module, item):
                with suppress(ModuleNotFoundError):
                    self._import_module(f"{name}.{item}")
        return module if fromlist else self._import_module(name.partition(".")[0])
