"""Importing the user's Python code by name, and hashing the project modules that it depends on."""

import ast
import inspect
import marshal
import re
import sys
import sysconfig
import warnings
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial, reduce
from importlib import import_module, invalidate_caches, reload
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from .. import _IMPORT_TIME
from ..errors import InputError
from .files import FileHashes, hash_content, hash_file

_DYNAMIC_IMPORT = re.compile(rb"importlib|__import__|pkgutil|runpy|sys\.modules")
IMPORT_PATH = re.compile(r"(?P<module>[\w.]{2,}|\w|.+\.py):(?P<name>[\w.]+)")
# Not all of `sys.prefix`, which may contain the project, as with /usr/src/app or `python -m venv .`.
_LIBRARY_DIRECTORIES = (
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "scripts")),
    Path(sys.base_prefix, "DLLs"),
    Path(__file__).parent.parent,
)


class Source(NamedTuple):
    path: Path
    content: bytes

    def get_package(self, module_name: str) -> str:
        return module_name if self.path.stem == "__init__" else module_name.rpartition(".")[0]


def import_function(
    import_path: str, directory: Path = Path(), load_module: Callable[[str, Path], ModuleType] | None = None
) -> Callable[..., Any]:
    """Import `module:name` or `path/file.py:name`, searching `directory` first. Edited modules are reloaded."""
    match = IMPORT_PATH.fullmatch(import_path)
    if not match:
        raise InputError(f"A function must be written as module:name, got {import_path!r}.")
    module_name = match["module"]
    if module_name.endswith(".py"):
        file = (directory / module_name).resolve()
        directory, module_name = file.parent, file.stem
        if not load_module and _get_file(sys.modules.get(module_name)) not in ("", str(file)):
            raise InputError(f"{import_path}: another module named {module_name!r} is already loaded. Rename the file.")
    try:
        module = (load_module or _import_current_module)(module_name, directory.resolve())
        function: Any = reduce(getattr, match["name"].split("."), module)
    except (Exception, SystemExit) as error:  # importing runs user code
        raise InputError(f"{import_path}: cannot be imported ({type(error).__name__}: {error}). Correct it.") from error
    if not callable(function):
        raise InputError(f"{import_path} must be a function, got {type(function).__name__}.")
    return function


def _import_current_module(name: str, directory: Path) -> ModuleType:
    if str(directory) not in sys.path:
        sys.path.insert(0, str(directory))
    invalidate_caches()
    module = import_module(name)
    if _find_stale_modules(sources := collect_sources([name], find_source)):
        for dependency, source in sources.items():
            if dependency != "__main__" and dependency in sys.modules:
                with suppress(OSError):  # a .pyc file stays valid after an edit of equal size in the same second
                    Path(cache_from_source(source.path)).unlink()
                reload(sys.modules[dependency])
    return module


class ProjectCode:
    """The project modules that a function can import, whether or not they are loaded. Stale ones raise InputError."""

    def __init__(self, function: Callable[..., Any], import_path: str = "") -> None:
        references = list(_find_references(function, set()))
        names = [value for value in references if isinstance(value, str)]
        entry = import_path.rpartition(":")[0]  # this module may only re-export the function
        sources = collect_sources([Path(entry).stem if entry.endswith(".py") else entry, *names], find_source)
        stale_names = _find_stale_modules(sources)
        stale_names += [f.__module__ for f in references if not isinstance(f, str) and _is_stale_function(f, sources)]
        if stale_names:
            raise InputError(
                f"The loaded code of {', '.join(dict.fromkeys(stale_names))} differs from its source file. Restart "
                "Python, or call importlib.reload on it and on the modules that import it, then pass the new function."
            )
        file = _get_file(inspect.getmodule(inspect.unwrap(getattr(function, "func", function))))
        self.path = Path(file).absolute() if file and Path(file).is_file() else None  # None for notebook code
        self.files = hash_sources(sources)
        if self.path and self.path not in self.files:  # a function of an installed library
            self.files[self.path] = str(hash_file(self.path))
        self.has_dynamic_imports = any(_DYNAMIC_IMPORT.search(source.content) for source in sources.values())


def hash_loaded_modules(excluded_names: Container[str] = ()) -> FileHashes:
    """Hash the loaded project modules, which cover the imports that the source code does not name."""
    modules = [module for name, module in get_project_modules().items() if name not in excluded_names]
    return {Path(_get_file(m)).absolute(): file_hash for m in modules if (file_hash := get_module_hash(m))}


def hash_sources(sources: dict[str, Source]) -> FileHashes:
    return {path: hash_content(content) for _, (path, content) in sorted(sources.items())}


def collect_sources(names: list[str], find: Callable[[str], Source | None]) -> dict[str, Source]:
    """Return the sources of `names` and of their transitive imports, with each module after its dependencies."""
    sources, visited = {}, set()

    def visit_module(name: str) -> None:
        if name and name not in visited:
            visited.add(name)
            visit_module(name.rpartition(".")[0])
            if source := find(name):
                for imported in _parse_imports(source.content, source.get_package(name)):
                    visit_module(imported)
                sources[name] = source

    for name in names:
        visit_module(name)
    return sources


def find_source(name: str) -> Source | None:
    """Return the source of a project module, without importing it."""
    paths = [Path(file).absolute()] if (file := _get_file(sys.modules.get(name))) else find_module_paths(name)
    path = next((path for path in paths if path.suffix == ".py" and not is_library(str(path)) and path.is_file()), None)
    return Source(path, path.read_bytes()) if path else None


def find_module_paths(name: str) -> list[Path]:
    """Return the paths at which the import system may find the module `name`."""
    top_name, *parts = name.split(".")
    with suppress(ImportError, ValueError):
        if spec := find_spec(top_name):
            stems = [Path(directory, *parts).absolute() for directory in spec.submodule_search_locations or ()]
            paths = [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
            return paths or ([Path(str(spec.origin)).absolute()] if spec.has_location and not parts else [])
    return []


@lru_cache(maxsize=1024)
def _parse_source(content: bytes) -> tuple[ast.Module, list[CodeType]]:
    """Return the syntax tree and all code objects, the module's first. Invalid source has neither."""
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(content), list(_walk_code(compile(content, "", "exec", dont_inherit=True)))
    return ast.Module([], []), []


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _walk_code(constant) if isinstance(constant, CodeType) else ()


@lru_cache(maxsize=1024)
def _parse_imports(content: bytes, package: str) -> list[str]:
    names = []
    for node in ast.walk(_parse_source(content)[0]):
        with suppress(ImportError):  # a relative import outside a package
            match node:
                case ast.Import():
                    names += [alias.name for alias in node.names]
                case ast.ImportFrom():
                    parent = resolve_name("." * node.level + (node.module or ""), package)
                    names += [f"{parent}.{alias.name}" for alias in node.names]
                case ast.Call(args=[ast.Constant(str(name)), *_]) if ast.unparse(node.func).endswith("import_module"):
                    names.append(resolve_name(name, package))
    return names


def _find_references(value: Any, visited: set[int]) -> Iterator[str | FunctionType]:
    """Yield the functions and module names that a callable references, including through notebook globals."""
    if id(value) in visited:
        return
    visited.add(id(value))
    children: list[Any] = []
    if isinstance(value, partial):
        children = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, MethodType):
        children = [value.__func__, value.__self__]
    elif isinstance(value, FunctionType):
        yield from (value, value.__module__ or "")
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                children.append(cell.cell_contents)
        if "__file__" not in value.__globals__:
            for name in (name for code in _walk_code(value.__code__) for name in code.co_names):
                yield from () if name in value.__globals__ else (name,)  # it may be a local import
                children.append(value.__globals__.get(name))
    elif isinstance(value, ModuleType):
        yield value.__name__
    else:
        cls = value if isinstance(value, type) else type(value)
        yield from (base.__module__ for base in cls.__mro__)
        children = [inspect.getattr_static(value, name, None) for name in ("__wrapped__", "__call__")]
    for child in children:
        yield from _find_references(child, visited)


def _find_stale_modules(sources: dict[str, Source]) -> list[str]:
    """Return the loaded modules that were edited, or that hold objects from an earlier version of another."""

    def is_stale(module: ModuleType, source: Source) -> bool:
        return (
            get_module_hash(module) != hash_content(source.content)
            or any(_is_stale_function(function, sources, ignores_deleted=True) for function in _get_functions(module))
            or any(
                _is_modified_since_start(sources[origin].path)
                and _has_other_value(module, name, vars(sys.modules[origin]).get(key))
                for name, (origin, key) in _parse_bindings(source.content, module.__package__ or "")[1].items()
                if origin in sources and origin in sys.modules
            )
        )

    return [name for name, source in sources.items() if name in sys.modules and is_stale(sys.modules[name], source)]


def _get_functions(module: ModuleType) -> list[FunctionType]:
    values = list(vars(module).values())
    values += [member for value in values if issubclass(type(value), type) for member in vars(value).values()]
    return [value for value in values if type(value) is FunctionType]


def _is_stale_function(function: FunctionType, sources: dict[str, Source], ignores_deleted: bool = False) -> bool:
    """Compare with a new compilation. Another loader, such as pytest's, may have rewritten the code."""
    code, namespace = function.__code__, function.__globals__
    source = sources.get(namespace.get("__name__", ""))
    if not source or type(namespace.get("__loader__")) is not SourceFileLoader or code.co_filename != str(source.path):
        return False
    versions = [other for other in _parse_source(source.content)[1] if other.co_qualname == code.co_qualname]
    # A reload keeps the names that the new source no longer defines.
    return code not in versions and not (ignores_deleted and not versions)


@lru_cache(maxsize=1024)
def _parse_bindings(content: bytes, package: str) -> tuple[dict[str, Any], dict[str, tuple[str, str]]]:
    """Return the globals that are bound once: those with a literal value, and those imported from a module."""
    tree = _parse_source(content)[0]
    literals: dict[str, Any] = {}
    imports: dict[str, tuple[str, str]] = {}
    counts = Counter(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(value)) | ast.AnnAssign(
                ast.Name(name), _, ast.Constant(value)
            ):
                literals |= {name: value} if counts[name] == 1 else {}
            case ast.ImportFrom() if package or not node.level:
                origin = resolve_name("." * node.level + (node.module or ""), package)
                imports |= {a.asname or a.name: (origin, a.name) for a in node.names if not counts[a.asname or a.name]}
    return literals, imports


def _has_other_value(module: ModuleType, name: str, expected: Any) -> bool:
    actual = vars(module).get(name)
    return {type(actual), type(expected)} <= {str, int, float, bool} and actual != expected


def _is_modified_since_start(path: Path) -> bool:
    """Return whether `path` was modified after promptreg was imported. Otherwise, only code changed its globals."""
    return path.stat().st_mtime > _IMPORT_TIME


def get_module_hash(module: ModuleType) -> str | None:
    """Return the hash of the source that `module` was loaded from, or "stale" if it was edited before this call."""
    attributes = vars(module.__spec__ or module)  # a reload creates a new spec
    if "_promptreg_hash" not in attributes:
        path = Path(_get_file(module))
        is_stale = (
            type(vars(module).get("__loader__")) is SourceFileLoader and path.is_file() and _was_edited(module, path)
        )
        attributes["_promptreg_hash"] = "stale" if is_stale else hash_file(path)
    return attributes["_promptreg_hash"]


def _was_edited(module: ModuleType, path: Path) -> bool:
    """Compare the source with the bytecode file that the import wrote, and with the module's literal globals."""
    content = path.read_bytes()
    if module.__spec__ and module.__spec__.cached and not sys.dont_write_bytecode:
        with suppress(OSError, ValueError, EOFError):
            bytecode_path = Path(module.__spec__.cached)
            if marshal.loads(bytecode_path.read_bytes()[16:]) not in _parse_source(content)[1][:1]:
                bytecode_path.unlink()  # a reload would reuse it after an edit of equal size in the same second
                return True
    literals = _parse_bindings(content, module.__package__ or "")[0]
    return _is_modified_since_start(path) and any(
        _has_other_value(module, name, value) for name, value in literals.items()
    )


def get_project_modules(extra_names: Container[str] = ()) -> dict[str, ModuleType]:
    """Return the loaded modules that belong to no library, and those in `extra_names`."""
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if (file := _get_file(module)) and (name in extra_names or not is_library(file))
    }


def _get_file(module: object) -> str:
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else ""


@cache
def is_library(file: str) -> bool:
    path = Path(file).absolute()
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return is_installed or any(map(path.is_relative_to, _LIBRARY_DIRECTORIES))
