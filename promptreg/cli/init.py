"""The `init` command: copies a starter, the examples, the notebooks and the CI workflows into a directory."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

import click

from ..errors import StorageError
from .console import print_output
lazy from .._utils import format_count
lazy from .._utils.files import EXAMPLES_DIRECTORY
lazy from ..reports.terminal import escape_line

_IGNORED_NAMES = {"__pycache__", "build", "output"}  # generated in a clone
_DESCRIPTION = """\
  prompts/            A starter: a prompt, an edit of it, cases and a suite.
  data/               Worked examples.
  notebooks/          A tutorial on those examples. It requires the `lab` extra.
  .github/workflows/  CI. They check an example until you edit `env`. Set the repository variable PROMPTREG_SOURCE
                      to promptreg's git URL or a wheel's path: the name on PyPI is another project's."""


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
def init(directory: Path) -> None:
    """Add a starter, examples, notebooks and CI workflows to DIR. Nothing is overwritten."""
    added, existing = copy_project_files(directory)
    print_output(escape_line(f"Added {format_count(len(added), 'file')} to {directory.absolute()}"))
    if added:
        print_output(_DESCRIPTION)
    if existing:
        print_output(f"\nKept {format_count(len(existing), 'existing file')}:")
        print_output("\n".join(f"  {name.as_posix()}" for name in existing))
    print_output("\nNext, gate the starter's edit. It requires no API key, breaks one case and is blocked:")
    if directory != Path():
        print_output(escape_line(f"  cd {shlex.quote(str(directory))}"))
    print_output("  promptreg gate prompts/prompt.md prompts/edited.md --suite prompts/suite.yaml")


def copy_project_files(directory: Path) -> tuple[list[Path], list[Path]]:
    """Copy the missing files, and return the relative paths of the added and the existing ones."""
    roots = {"prompts": Path(__file__).parent.parent / "starter"}
    roots |= {name: EXAMPLES_DIRECTORY / name for name in ("data", "notebooks", ".github/workflows")}
    files = {Path(name, path.relative_to(root)): path for name, root in roots.items() for path in _list_files(root)}
    for parent in sorted({parent for name in files for parent in (directory / name).parents}):
        if os.path.lexists(parent) and not os.path.isdir(parent):  # noqa: PTH112 (never raises)
            raise StorageError(f"{parent} is not a directory, so nothing was added. Move it, or use another directory.")
    is_added = {name: _create_file(directory / name, source.read_bytes()) for name, source in files.items()}
    return [name for name in files if is_added[name]], [name for name in files if not is_added[name]]


def _list_files(directory: Path) -> Iterator[Path]:
    if not directory.is_dir():
        raise StorageError(f"{directory} is missing from this installation of promptreg. Reinstall it.")
    for path in sorted(directory.iterdir()):
        if not path.name.startswith(".") and path.name not in _IGNORED_NAMES:
            yield from _list_files(path) if path.is_dir() else [path]


def _create_file(path: Path, content: bytes) -> bool:
    """Create the file; return False if the path exists, even as a broken symlink."""
    is_created = False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            is_created = True
            file.write(content)
    except FileExistsError:
        return False
    except OSError as error:
        if is_created:
            path.unlink()  # otherwise the next run would keep a partial file
        raise StorageError(f"{path}: cannot be written ({error.strerror}). Free space or use another path.") from error
    return True
