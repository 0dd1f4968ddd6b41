"""What a site keeps on disk beside its copy of the ledger, so that a new process carries on as the old would."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from safetensors import SafetensorError, safe_open

from ..proto import files
from ..proto.errors import BractError

_FORMAT = "format-1"
_SMALL = 2**21


class Groups(Protocol):
    """A `Memory`, or the arena's stand-in for it."""

    def __getitem__(self, group: str, /) -> Mapping[str, bytes]: ...

    def __setitem__(self, group: str, values: Mapping[str, bytes | memoryview], /) -> None: ...


class Memory:
    """Named groups of byte strings. A group is replaced whole, and is readable by its owner alone."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / _FORMAT
        self._small: dict[str, Mapping[str, bytes]] = {}
        """The groups that are not worth reading from disk again."""

    def __getitem__(self, group: str) -> Mapping[str, bytes]:
        """Empty if it was never set."""
        if group in self._small:
            return self._small[group]
        return _Group(path) if (path := self._folder / group).exists() else {}

    def __setitem__(self, group: str, values: Mapping[str, bytes | memoryview]) -> None:
        # A safetensors file, put together here because the library would copy it all or choose the file's mode.
        table, end = {}, 0
        for name, value in values.items():
            start, end = end, end + memoryview(value).nbytes
            table[name] = {"dtype": "U8", "shape": [end - start], "data_offsets": [start, end]}
        header = json.dumps(table).encode()
        files.write(self._folder / group, len(header).to_bytes(8, "little"), header, *values.values(), secret=True)
        if end <= _SMALL:
            self._small[group] = {name: bytes(value) for name, value in values.items()}
        else:
            self._small.pop(group, None)


class _Group(Mapping[str, bytes]):
    """It reads a value when it is asked for, because an update can be gigabytes."""

    def __init__(self, path: Path) -> None:
        try:
            self._file: Any = safe_open(path, "numpy")
        except (OSError, SafetensorError) as error:
            raise BractError(f"Cannot read {path}: {error}.", "Check its permissions, or else delete it.") from None

    def __getitem__(self, name: str) -> bytes:
        if name not in self._file.keys():  # noqa: SIM118
            raise KeyError(name)
        return bytes(self._file.get_tensor(name).data)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._file.keys()))

    def __len__(self) -> int:
        return len(self._file.keys())
