"""Reading files at a git ref."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from .files import FileReader


class MissingAtRefError(InputError):
    """The ref exists, but does not contain the file."""


def _run_git(directory: Path, *arguments: str, stdin: bytes = b"") -> bytes | None:
    try:
        result = subprocess.run(["git", "-C", str(directory), *arguments], input=stdin, capture_output=True)
    except OSError as error:
        raise InputError("git is required to read a ref, but is not installed. Install it.") from error
    return None if result.returncode else result.stdout


def get_current_commit(directory: Path) -> str | None:
    with suppress(InputError):
        return (_run_git(directory, "rev-parse", "HEAD") or b"").decode().strip() or None
    return None


class GitReader(FileReader):
    """Reads each path from the commit at `ref`, in the repository that contains `anchor_path`."""

    def __init__(self, ref: str, anchor_path: Path) -> None:
        super().__init__()
        directory = next(parent for parent in anchor_path.absolute().parents if parent.is_dir())
        root = _run_git(directory, "rev-parse", "--show-toplevel")
        if root is None:
            raise InputError(f"{anchor_path} is not in a git repository that git trusts, so {ref!r} cannot be read.")
        self.ref, self._root = ref, Path(root.decode().strip()).resolve()
        commit = _run_git(directory, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        if commit is None:
            fix = "Check its name, or fetch it."
            if _run_git(directory, "rev-parse", "--is-shallow-repository") == b"true\n":
                fix = "This is a shallow clone: fetch that ref, or set `fetch-depth: 0` on actions/checkout."
            raise InputError(f"git cannot find {ref!r}. {fix}")
        self._commit = commit.decode().strip()

    def is_in_repository(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._root)

    def list_deleted_files(self) -> list[Path]:
        """Return the files at the ref that the working tree lacks, including the old paths of renamed files."""
        output = _run_git(
            self._root, "diff", "--name-only", "--no-renames", "--diff-filter=D", "-z", self._commit, "--"
        )
        return [self._root / os.fsdecode(name) for name in (output or b"").split(b"\0") if name]

    def read_bytes_without_hashing(self, path: Path) -> bytes:
        resolved = path.absolute().parent.resolve() / path.name
        if not resolved.is_relative_to(self._root):
            raise MissingAtRefError(f"{path} is outside the repository, so it has no version at {self.ref}.")
        # A directory symlink may have another target at the ref, so git resolves it, not the working tree.
        root = next((parent for parent in path.absolute().parents if parent.resolve() == self._root), None)
        name = path.absolute().relative_to(root) if root else resolved.relative_to(self._root)
        request = f"{self._commit}:{name.as_posix()}\n".encode()
        output = _run_git(self._root, "cat-file", "--batch", "--follow-symlinks", stdin=request) or b""
        header, _, content = output.partition(b"\n")
        if header.split()[1:2] != [b"blob"] or header.endswith(b" missing"):
            raise MissingAtRefError(
                f"{path} does not exist at {self.ref}, so it has no baseline there. "
                "Specify the baseline. For a first version, gate the file against itself."
            )
        return content[:-1]
