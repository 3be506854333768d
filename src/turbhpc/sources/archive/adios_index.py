"""Find a BP file's metadata cut short, on which ADIOS2 would wait for ever or crash."""

import struct
from pathlib import Path

_HEADER, _VERSION_AT = 64, 37
# BP4: a step's record ends with where its metadata stops, a time stamp and padding.
_BP4_RECORD = struct.Struct("<40xQ16x")
# BP5: a record's kind and length. That of a step goes on with its metadata's start and size.
_BP5_RECORD, _BP5_STEP = struct.Struct("<cQ"), struct.Struct("<QQ")
# BP5's mmd.0: the lengths of a format's name and of its description, which follow.
_FORMAT = struct.Struct("<QQ")


def check_metadata(folder: Path) -> None:
    """Raise EOFError unless the metadata is as long as its own records say."""
    index = (folder / "md.idx").read_bytes()
    try:
        (version,) = struct.unpack_from("B", index, _VERSION_AT)
        if version == 5:
            _check_size(folder / "mmd.0", _formats_end((folder / "mmd.0").read_bytes()))
            _check_size(folder / "md.0", _bp5_end(index))
        else:
            ends = [end for (end,) in _BP4_RECORD.iter_unpack(index[_HEADER:])]
            _check_size(folder / "md.0", max(ends, default=0))
    except struct.error:
        raise EOFError("its index ends in the middle of a record") from None


def _check_size(path: Path, promised: int) -> None:
    if (size := path.stat().st_size) < max(promised, 1):
        raise EOFError(f"{path.name} ends after {size} bytes")


def _bp5_end(index: bytes) -> int:
    at, end = _HEADER, 0
    while at < len(index):
        kind, length = _BP5_RECORD.unpack_from(index, at)
        if kind == b"s":
            end = sum(_BP5_STEP.unpack_from(index, at + _BP5_RECORD.size))
        at += _BP5_RECORD.size + length
    return end


def _formats_end(formats: bytes) -> int:
    at = 0
    while at < len(formats):
        at += _FORMAT.size + sum(_FORMAT.unpack_from(formats, at))
    return at
