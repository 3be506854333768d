"""checkpoint.bin: one file that does not depend on the ranks, replaced whole or not at all.

It holds a line of JSON with the sizes and checksums, then packed notes from the leader, then
distributed arrays of little-endian doubles, which each rank writes and reads for itself.
"""

import json
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from turbhpc.errors import InputError, TurbhpcError
from turbhpc.parallel import Ranks
from turbhpc.pipeline.packing import pack, unpack
from turbhpc.storage.folder import CHECKPOINT_FILE, check_format, partial_name, put_in_place
from turbhpc.storage.lock import check_unlocked
from turbhpc.study import Study
from turbhpc.version import __version__

FORMAT = 1

_LINE_BYTES = 256
_WORD = np.dtype("<f8")
_WORDS_AT_ONCE = 1 << 20
# They change neither the steps taken so far nor the rows.
_FREE_KEYS = ("output", "overwrite", "resume", "checkpoint", "case.stop_time", "case.save_state")


class Spread(NamedTuple):
    """This rank's pieces of a flattened global array, each with the index where it starts."""

    size: int
    pieces: list[tuple[int, np.ndarray]]

    @classmethod
    def of_block(cls, block: np.ndarray, corner: Sequence[int], shape: Sequence[int]) -> "Spread":
        """The pieces are views, so they serve for reading too."""
        size = int(math.prod(shape))
        if not block.size:
            return cls(size, [])
        cut = max((a for a, whole in enumerate(shape) if block.shape[a] < whole), default=0)
        pieces = []
        for index in np.ndindex(block.shape[:cut]):
            first = np.add(corner, [*index, *[0] * (len(shape) - cut)])
            pieces.append((int(np.ravel_multi_index(tuple(first), shape)), block[index]))
        return cls(size, pieces)


def placed(spreads: Sequence[Spread]) -> Iterator[tuple[int, np.ndarray]]:
    """The pieces, each with its index in all the arrays laid end to end."""
    base = 0
    for spread in spreads:
        yield from ((base + start, piece) for start, piece in spread.pieces)
        base += spread.size


def write_arrays(
    ranks: Ranks, path: Path, head: bytes, spreads: Sequence[Spread], checksum: int
) -> None:
    """Replace `path` by the leader's `head` and then the arrays, once they read back the same."""
    partial, words = partial_name(path), sum(spread.size for spread in spreads)
    try:
        offset = ranks.on_leader(lambda: partial.write_bytes(head))
        pieces = (
            (offset + start * _WORD.itemsize, np.ascontiguousarray(piece, _WORD))
            for start, piece in placed(spreads)
        )
        ranks.write_pieces(partial, pieces)
        # Some MPI libraries report nothing when the disk fills.
        if _stored_checksum(ranks, partial, offset, words) != checksum:
            raise OSError("it does not read back as written; is the disk full?")
        ranks.on_leader(lambda: put_in_place(path))
    except (OSError, TurbhpcError) as error:
        if ranks.leads:
            partial.unlink(missing_ok=True)
        raise TurbhpcError(f"cannot write '{path}': {error}") from None


def checksum_of(ranks: Ranks, spreads: Sequence[Spread]) -> int:
    return ranks.sum_words(sum(_word_sum(*piece) for piece in placed(spreads)))


def _word_sum(start: int, values: np.ndarray) -> int:
    """Each word's bits times an odd number set by its place, so any split gives the same total."""
    words = np.ascontiguousarray(values, _WORD).ravel().view("<u8")
    places = np.arange(start, start + len(words), dtype=np.uint64)
    return int(((words ^ (words >> 32)) * (2 * places + 1)).sum())


def _stored_checksum(ranks: Ranks, path: Path, offset: int, words: int) -> int:
    first, last = (words * rank // ranks.size for rank in (ranks.rank, ranks.rank + 1))
    total = 0
    with ranks.together():
        for start in range(first, last, _WORDS_AT_ONCE):
            count = min(_WORDS_AT_ONCE, last - start)
            total += _word_sum(start, _read(path, offset, start, count))
    return ranks.sum_words(total)


def _read(path: Path, offset: int, start: int, count: int) -> np.ndarray:
    return np.fromfile(path, _WORD, count, offset=offset + start * _WORD.itemsize)


def write_checkpoint(
    ranks: Ranks, folder: Path, notes: dict[str, Any], root: bytes, spreads: Sequence[Spread]
) -> None:
    """Collective. `notes`, which every rank gets back, and the `root`'s state are the leader's."""
    checksum, head = checksum_of(ranks, spreads), b""
    with ranks.together():
        if ranks.leads:
            packed = pack(notes | {"version": {"turbhpc": __version__}})
            line = {
                "format": FORMAT,
                "bytes": [len(packed), len(root)],
                "crc": zlib.crc32(root, zlib.crc32(packed)),
                "words": sum(spread.size for spread in spreads),
                "checksum": checksum,
            }
            head = json.dumps(line).encode().ljust(_LINE_BYTES - 1) + b"\n" + packed + root
    write_arrays(ranks, folder / CHECKPOINT_FILE, head, spreads, checksum)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    line: dict[str, Any]
    notes: dict[str, Any]

    @classmethod
    def in_folder(cls, study: Study) -> "Checkpoint | None":
        """On one rank: the checkpoint that the study asks to resume from, if any."""
        if not study.resume:
            return None
        folder = Path(study.output or "run").absolute()
        check_unlocked(folder)
        if (folder / CHECKPOINT_FILE).exists():
            return cls._open(folder / CHECKPOINT_FILE)
        if study.resume == "auto":
            return None
        raise InputError(
            f"there is no checkpoint in '{folder}' to resume from; name the run with -o or "
            "output=. A run that is complete has one only if it had checkpoint.keep = true"
        )

    @classmethod
    def to_resume(cls, study: Study, ranks: Ranks) -> "Checkpoint | None":
        """The same on every rank, once it is known to be whole and to come from this study."""
        found = ranks.on_leader(lambda: cls.in_folder(study))
        if found is None:
            return None
        found.check_same("version", {"turbhpc": __version__})  # Another may order rows differently.
        found.check_same("study", study.model_dump(mode="json"))
        stored = _stored_checksum(ranks, found.path, found._offset, found.line["words"])
        if stored != found.line["checksum"]:
            raise InputError(f"'{found.path}' is damaged: its fields fail their checksum")
        return found

    @classmethod
    def _open(cls, path: Path) -> "Checkpoint":
        try:
            with open(path, "rb") as file:
                line = json.loads(file.readline(_LINE_BYTES))
                check_format(path, line["format"], FORMAT)
                expected = _LINE_BYTES + sum(line["bytes"]) + line["words"] * _WORD.itemsize
                if (size := path.stat().st_size) != expected:
                    raise InputError(f"'{path}' is damaged: {size} bytes, not {expected}")
                packed, root = map(file.read, line["bytes"])
            if zlib.crc32(root, zlib.crc32(packed)) != line["crc"] or "checksum" not in line:
                raise InputError(f"'{path}' is damaged: its analysis fails its checksum")
        except OSError as error:
            raise InputError(f"cannot read '{path}': {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"'{path}' is damaged: its first line cannot be read") from None
        return cls(path, line, unpack(packed))

    @property
    def _offset(self) -> int:
        return _LINE_BYTES + sum(self.line["bytes"])

    @property
    def settings(self) -> dict[str, Any]:
        """The run's study, without the keys that belong to one job."""
        saved = self.notes["study"]
        return {key: value for key, value in saved.items() if key not in _FREE_KEYS}

    def check_same(self, what: str, now: dict[str, Any]) -> None:
        if changes := list(_differences(self.notes[what], now)):
            more = f"; and {len(changes) - 6} more" if len(changes) > 6 else ""
            raise InputError(
                f"cannot resume '{self.path.parent}' with a changed {what}: "
                f"{'; '.join(changes[:6])}{more}. Undo that, or start a run in another folder"
            )

    def root_state(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(_LINE_BYTES + self.line["bytes"][0])
            return file.read(self.line["bytes"][1])

    def read_into(self, ranks: Ranks, spreads: Sequence[Spread]) -> None:
        with ranks.together():
            for start, piece in placed(spreads):
                piece[...] = _read(self.path, self._offset, start, piece.size).reshape(piece.shape)
        if checksum_of(ranks, spreads) != self.line["checksum"]:
            raise InputError(f"'{self.path}' changed while it was being read")


def _differences(before: Any, now: Any, key: str = "") -> Iterator[str]:
    if key in _FREE_KEYS:
        return
    if isinstance(before, dict) and isinstance(now, dict):
        for name in before | now:
            yield from _differences(before.get(name), now.get(name), f"{key}.{name}".lstrip("."))
    elif before != now and not (key.endswith(".values") and _same_profile(before, now)):
        yield f"{key} was {_brief(before)} and is now {_brief(now)}"


def _same_profile(before: Any, now: Any) -> bool:
    """Transforms on another number of ranks may round a profile differently."""
    same_shape = np.shape(before) == np.shape(now)
    return same_shape and np.allclose(before, now, 0, 1e-12 * np.abs(before).max(initial=0))


def _brief(value: Any) -> str:
    text = "unset" if value is None else json.dumps(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
