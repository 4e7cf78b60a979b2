"""Writing results so that a failure loses nothing."""

import errno
import filecmp
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias, TypeVar

from poolboost.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]
_Path = TypeVar("_Path", bound=FilePath)
_NEVER_WRITTEN = (".xlsm", ".xls", ".ods", ".parquet")
_ZIP = b"PK\x03\x04"
LEDGER = ".poolboost-written"
"""In each folder of results, a fingerprint of every file that a command has written there."""


def check_results(
    paths: Iterable[Path], inputs: Iterable[FilePath] = (), *, overwrite: bool = False
) -> None:
    """As `check_outputs`, and refuse to replace anything but a command's own untouched output."""
    paths = list(paths)
    check_outputs(paths, inputs)
    for path in [] if overwrite else paths:
        if not _is_stream(path) and path.is_file() and not _is_replaceable(path.resolve()):
            raise InputError(
                f"{path} exists, and poolboost did not write it or it has been changed since. "
                "It may hold results, so nothing was replaced. Choose another output, or replace "
                "it with `overwrite=True`."
            )


def write_results(
    contents: Mapping[Path, str | bytes],
    *,
    inputs: Iterable[FilePath] = (),
    remove: Iterable[Path] = (),
    overwrite: bool = False,
) -> None:
    """A command's `write_atomically`: it passes `check_results`, and is entered in the ledger."""
    inputs, remove = list(inputs), list(remove)
    check_results([*contents, *remove], inputs, overwrite=overwrite)
    write_atomically(contents, inputs=inputs, remove=remove)
    for path, content in contents.items():
        if not _is_stream(path):
            target = path.resolve()
            entry = _fingerprint(target, content.encode() if isinstance(content, str) else content)
            # Without its entry a file is only the safer: the next run asks before replacing it.
            with suppress(OSError), (target.parent / LEDGER).open("a+b") as ledger:
                ledger.seek(0)
                if entry not in ledger.read():
                    ledger.write(entry)  # Appended, so that runs sharing a folder lose no entry.


def _fingerprint(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(path.name) + b"/" + content).hexdigest().encode() + b"\n"


def _is_replaceable(path: Path) -> bool:
    with _explained(path):
        content = path.read_bytes()
    ledger = path.parent / LEDGER
    return not content or (ledger.is_file() and _fingerprint(path, content) in ledger.read_bytes())


@contextmanager
def _explained(path: FilePath) -> Iterator[None]:
    """Name the user's file in an error, and never the scratch file beside it."""
    try:
        yield
    except OSError as error:
        locked = isinstance(error, PermissionError) or error.errno == errno.EBUSY
        advice = "If it is open in a spreadsheet or another program, close it and try again. "
        raise OSError(
            f"Cannot write {Path(path)}: {error.strerror or error}. "
            f"{advice if locked else ''}Earlier results are unchanged."
        ) from error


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
                f"Cannot write {path}: tables are written as CSV or xlsx, which would not open "
                "under that name. End it with .csv or .xlsx."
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
            if Path(name).suffix.lower() == ".xlsx" and not data.startswith(_ZIP):
                raise InputError(f"Cannot write {Path(name)}: this is not a workbook. Rename it.")
            with _explained(name):
                if _is_stream(Path(name)):
                    with open(name, "ab") as stream:
                        stream.write(data)
                    continue
                target = Path(name).resolve()  # Write through a link, not over it.
                _create_folder(target.parent, undo)
                staged[target] = _scratch_beside(target, tidy)
                _write_out(staged[target], data, permissions_of=target)
        for path in [*stale, *staged]:
            with _explained(path):
                backup = _backup(path, tidy)
                undo.callback(_restore, path, backup)
        for path in stale:
            with _explained(path):
                path.unlink()
        for target, scratch in staged.items():
            with _explained(target):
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


def _backup(path: Path, tidy: ExitStack) -> Path | None:
    if not path.exists():
        return None
    backup = _scratch_beside(path, tidy)
    backup.touch(0o600)
    shutil.copy2(path, backup)  # A hard link would share the file's lock, and so be left behind.
    return backup


def _restore(path: Path, backup: Path | None) -> None:
    if backup is None:
        path.unlink(missing_ok=True)
    # A locked file was never replaced, and would refuse its own backup too.
    elif not (path.exists() and filecmp.cmp(path, backup, shallow=False)):
        os.replace(backup, path)
