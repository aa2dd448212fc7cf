"""Entries that are only ever added, in memory and in SQLite files.

Each addition is one transaction, so a process that is killed leaves a file whole, with the entry
or without it. An entry holds the codec's JSON and NumPy arrays, and reading one runs no code.
"""

import contextlib
import io
import json
import sqlite3
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfq_ginv import limits, serialization

FORMAT_VERSION = 1

_APPLICATION = int.from_bytes(b"tgjb", "big")
_LOCK_SECONDS = 600


class Entry(NamedTuple):
    fields: dict[str, Any]
    arrays: Mapping[str, np.ndarray] = {}


class Journal:
    """Entries by key, in the order in which they came. A key is "kind/name".

    Attributes:
        files: The files that get each new entry.
    """

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.files: list[Path] = []

    def of_kind(self, kind: str) -> dict[str, Entry]:
        prefix, entries = f"{kind}/", self.entries.items()
        return {key.removeprefix(prefix): one for key, one in entries if key.startswith(prefix)}

    def add(self, entries: Mapping[str, Entry]) -> None:
        """Those whose keys are new. They stay in memory even if a file refuses them."""
        new = {key: entry for key, entry in entries.items() if key not in self.entries}
        self.entries |= new
        for path in self.files if new else ():
            write(path, new)

    def synchronize(self) -> None:
        """Takes in what other processes have added, and writes what a file is lacking."""
        for path in self.files:
            self.entries |= read(path, skipped=self.entries)
        for path in self.files:
            present = set(keys(path))
            if lacking := {key: one for key, one in self.entries.items() if key not in present}:
                write(path, lacking)


def keys(path: Path) -> list[str]:
    with _connection(path) as connection:
        return [key for (key,) in connection.execute("SELECT key FROM entries ORDER BY rowid")]


def read(path: Path, skipped: Collection[str] = ()) -> dict[str, Entry]:
    wanted = [key for key in keys(path) if key not in skipped]
    with _connection(path) as connection:
        query = "SELECT fields, arrays FROM entries WHERE key = ?"
        rows = ((key, connection.execute(query, [key]).fetchone()) for key in wanted)
        try:
            return {key: _decoded(*row) for key, row in rows}
        except (TypeError, zipfile.BadZipFile) as error:
            raise ValueError(f"The job file {path} is damaged: {error}") from error


def write(path: Path, entries: Mapping[str, Entry], *, replacing: bool = False) -> None:
    rows = [(key, *_encoded(entry)) for key, entry in entries.items()]
    verb = "REPLACE" if replacing else "IGNORE"
    with _connection(path) as connection:
        connection.executemany(f"INSERT OR {verb} INTO entries VALUES (?, ?, ?)", rows)


def create(path: Path, entries: Mapping[str, Entry]) -> None:
    """A whole new file, which takes the place of any other only once it is complete."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        partial = Path(folder, "job")
        with contextlib.closing(sqlite3.connect(partial)) as connection:
            connection.executescript(
                f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {FORMAT_VERSION};"
                "CREATE TABLE entries (key TEXT PRIMARY KEY, fields TEXT, arrays BLOB);"
            )
        write(partial, entries)
        # SQLite would play an earlier file's unfinished transaction back into this one.
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        partial.replace(path)


@contextlib.contextmanager
def _connection(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction on a file that exists."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no job file {path}.")
    try:
        with contextlib.closing(sqlite3.connect(path, _LOCK_SECONDS)) as connection, connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            _check(connection, path)
            yield connection
    except sqlite3.OperationalError as error:
        raise OSError(f"Cannot use the job file {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path} is no job file, or is damaged: {error}") from error


def _check(connection: sqlite3.Connection, path: Path) -> None:
    application, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version")
    )
    if application == _APPLICATION and version > FORMAT_VERSION:
        raise ValueError(
            f"The job file {path} has format version {version}, but this tfq_ginv reads versions "
            f"up to {FORMAT_VERSION}. Upgrade tfq_ginv."
        )
    schema = connection.execute("SELECT type, name FROM sqlite_master WHERE type != 'index'")
    if application != _APPLICATION or schema.fetchall() != [("table", "entries")]:
        raise ValueError(f"{path} is no job file.")


def _encoded(entry: Entry) -> tuple[str, bytes]:
    np.savez_compressed(buffer := io.BytesIO(), **entry.arrays)  # type: ignore[arg-type]
    return json.dumps(serialization.encode(entry.fields)), buffer.getvalue()


def _decoded(fields: str, arrays: bytes) -> Entry:
    with zipfile.ZipFile(io.BytesIO(arrays)) as archive:
        limits.require_memory(sum(one.file_size for one in archive.infolist()), "A job's arrays")
    with np.load(io.BytesIO(arrays), allow_pickle=False) as archive:
        return Entry(serialization.decode(json.loads(fields)), dict(archive))
