"""Writing results so that a failure loses nothing."""

import os
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeAlias, TypeVar

from poolboost.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]
_Path = TypeVar("_Path", bound=FilePath)
_NEVER_WRITTEN = (".xlsx", ".xlsm", ".xls", ".ods", ".parquet")


def check_outputs(paths: Iterable[FilePath], inputs: Iterable[FilePath] = ()) -> None:
    """Refuse outputs that are inputs or cannot be written. Call it before long work."""
    existing_inputs = [source for source in inputs if os.path.isfile(source)]
    for path in map(Path, paths):
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Name a file instead.")
        target = path.resolve()
        if target.is_file() and any(target.samefile(source) for source in existing_inputs):
            raise InputError(
                f"{path} is an input and will not be overwritten. Choose another output."
            )
        if path.suffix.lower() in _NEVER_WRITTEN:
            raise InputError(
                f"Cannot write {path}: tables are written as CSV, which would not open under that "
                "name. End it with .csv."
            )
        if _is_stream(path):
            continue
        folder = next(parent for parent in target.parents if parent.exists())
        if not folder.is_dir():
            raise InputError(f"Cannot write {path}: {folder} is a file. Choose another output.")
        if not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {path}: {folder} is read-only. Choose another output.")


def write_atomically(
    contents: Mapping[_Path, str | bytes],
    *,
    inputs: Iterable[FilePath] = (),
    remove: Iterable[FilePath] = (),
) -> None:
    """Write several files, all or none, creating their folders. Text is saved as UTF-8.

    Everything is written out in full before any earlier file is touched, and an error or Ctrl-C
    while swapping puts the earlier files back. A kill between two renames leaves every file whole
    but some of them old, so files that belong together should name their run.

    ``remove`` lists files of an earlier run that would be stale beside the new ones.
    """
    stale = [Path(path) for path in remove if os.path.isfile(path)]
    check_outputs([*contents, *stale], inputs)
    with ExitStack() as tidy, ExitStack() as undo:
        staged: dict[Path, Path] = {}
        for name, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            try:
                if _is_stream(Path(name)):
                    with open(name, "ab") as stream:
                        stream.write(data)
                    continue
                target = Path(name).resolve()  # Write through a link, not over it.
                _create_folder(target.parent, undo)
                staged[target] = _scratch_beside(target, tidy)
                _write_out(staged[target], data, permissions_of=target)
            except OSError as error:
                reason = error.strerror or error
                raise OSError(
                    f"Cannot write {Path(name)}: {reason}. Earlier results are unchanged."
                ) from error
        for path in [*stale, *staged]:
            _prepare_undo(path, undo, tidy)
        for path in stale:
            path.unlink()
        for target, scratch in staged.items():
            os.replace(scratch, target)
        undo.pop_all()


def _is_stream(path: Path) -> bool:
    """A device or pipe, such as /dev/stdout, which renaming would destroy."""
    return path.is_char_device() or path.is_fifo() or path.as_posix() == "/dev/stdout"


def _create_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _create_folder(folder.parent, undo)
        folder.mkdir(exist_ok=True)
        undo.callback(_remove_new_folder, folder)


def _remove_new_folder(folder: Path) -> None:
    with suppress(OSError):
        for scratch in folder.glob(f".*.{os.getpid()}-*.tmp"):
            scratch.unlink()
        folder.rmdir()


def _scratch_beside(target: Path, tidy: ExitStack) -> Path:
    scratch = target.with_name(f".{target.name[:50]}.{os.getpid()}-{secrets.token_hex(4)}.tmp")
    tidy.callback(scratch.unlink, missing_ok=True)
    return scratch


def _write_out(scratch: Path, data: bytes, *, permissions_of: Path) -> None:
    with scratch.open("xb") as file:
        if permissions_of.exists():
            shutil.copymode(permissions_of, scratch)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _prepare_undo(path: Path, undo: ExitStack, tidy: ExitStack) -> None:
    if not path.exists():
        undo.callback(path.unlink, missing_ok=True)
        return
    backup = _scratch_beside(path, tidy)
    try:
        os.link(path, backup)
    except OSError:  # FAT drives and some network shares have no hard links.
        shutil.copy2(path, backup)
    undo.callback(os.replace, backup, path)
