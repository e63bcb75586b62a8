"""The hashing trick: levels and words go to columns by the hash of `column=value`."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlogit.data.caching import cached_property
from fastlogit.kernels.runtime.language import ABSENT, Indices
from fastlogit.kernels.text import hashing
from fastlogit.kernels.text.entries import Entries
from fastlogit.kernels.text.hashing import ANYWHERE, INSIDE, NOWHERE, Cells
from fastlogit.tables.features.feature import Feature
from fastlogit.tables.features.matrices import Parts, compacted
from fastlogit.tables.reading import cells, lists
from fastlogit.tables.reading.batch import Batch, Tallies

# Tables by byte, for the kernels. In _IN_WORDS, 0 marks a byte that ends a word.
_BYTES = bytes(range(256))
_SAME, _LOWER = (np.frombuffer(table, np.uint8) for table in (_BYTES, _BYTES.lower()))
_IN_WORDS = _LOWER * [_BYTES[b : b + 1].isalnum() or b > 127 for b in _BYTES]
_ANYWHERE = np.zeros(256, np.uint8)
# Where a byte may stand without `cells.level` having more to do than to lower its case.
_ALLOWED = np.array(
    [
        INSIDE if b in b" ." else NOWHERE if b in b"\"'+,?#<\\" or not 32 < b < 127 else ANYWHERE
        for b in _BYTES
    ],
    np.uint8,
)
# Symbols, and characters of scripts that are written without spaces, are words by themselves.
_OWN_WORD = re.compile(r"[¡-¿×÷\u2000-\u9fff\U0001f000-\U0001faff]")
WORD = re.compile("[0-9a-z\x80-\U0010ffff]+")


@dataclass
class Hashed(Feature):
    """Levels or words by their hashes: those in `kept`, or else all, in `Encoding.shared_width`."""

    column: str
    bits: int
    is_text: bool
    keeps_case: bool = False
    kept: Any = None  # the hashes that have a column, sorted
    weights: Any = None  # the inverse document frequency of each kept word
    length: float = 0.0  # the Euclidean norm of a cell's words; if 0, each word counts as 1
    words: Any = None  # by position in `kept`, for those that are known
    codes: tuple[str, ...] = ()  # as in `Column`
    can_be_dense = False

    @property
    def width(self) -> int:
        return 0 if self.kept is None else len(self.kept)

    def terms(self) -> list[str]:
        words = self.words or {}
        hashes = [] if self.kept is None else self.kept.tolist()
        return [
            f"{self.column}: {words[k]}" if k in words else f"{self.column} #{h}"
            for k, h in enumerate(hashes)
        ]

    @cached_property
    def _columns(self) -> Any:
        """By hash, 1 more than its column: zeros take no memory until they are touched."""
        table = np.zeros(1 << self.bits, np.int32)
        table[self.kept] = np.arange(1, len(self.kept) + 1)
        return table

    def encode(self, batch: Batch, unseen: Tallies) -> Parts:
        array = batch.columns[self.column]
        if self.is_text:
            return [(0, self._words(array))]
        starts = ABSENT
        if lists.is_list(array):
            array, starts = array.flatten(), lists.starts(array)
        is_coded = pa.types.is_dictionary(array.type)
        strings = array.dictionary if is_coded else array
        hashes = hash_levels(strings, self.column, self.bits, self.keeps_case, self.codes)
        hashes = hashes if self.kept is None else self._columns[hashes] - 1
        columns = hashes[array.indices.to_numpy()] if is_coded else hashes
        return [(0, Entries(columns, ABSENT, starts))]

    def is_consistent(self, shared_width: int) -> bool:
        return 0 < self.bits <= 30 and (self.kept is not None or 1 << self.bits <= shared_width)

    def _words(self, strings: Any) -> Entries:
        entries = hash_words(strings, self.column, self.bits)
        if self.kept is not None:
            entries = compacted(entries._replace(columns=self._columns[entries.columns] - 1))
        if not self.length:
            return entries._replace(values=ABSENT)
        values = 1 + np.log(entries.values)
        if self.weights is not None:
            values *= self.weights[entries.columns]
        rows = np.repeat(np.arange(len(strings)), np.diff(entries.starts))
        values *= self.length / np.sqrt(np.bincount(rows, values**2))[rows]
        return entries._replace(values=values)


def hash_levels(
    strings: Any, name: str, bits: int, keeps_case: bool = False, codes: tuple[str, ...] = ()
) -> Indices:
    """The hash of each cell's `cells.level`."""
    out, mask = np.empty(len(strings), np.int32), (1 << bits) - 1
    spelling = _SAME if keeps_case else _LOWER
    if hashing.hash_cells(_cells(strings, name), spelling, _ALLOWED, mask, out):
        is_untidy = out < 0
        coded = strings.filter(is_untidy).dictionary_encode()
        levels = pa.array(
            [cells.level(text, keeps_case, codes) for text in coded.dictionary.to_pylist()]
        )
        hashes = np.empty(len(levels), np.int32)
        hashing.hash_cells(_cells(levels, name), _SAME, _ANYWHERE, mask, hashes)
        out[is_untidy] = hashes[coded.indices.to_numpy()]
    return out


def spaced(text: str) -> str:
    """Tidy, in lower case, and with spaces around each character that is a word by itself."""
    return _OWN_WORD.sub(r" \g<0> ", cells.tidy(text).casefold())


def hash_words(strings: Any, name: str, bits: int) -> Entries:
    """For each cell, the hashes of its distinct words, and how often each occurs."""
    if not bytes(strings.buffers()[2] or b"").isascii():
        is_unicode = pc.invert(pc.string_is_ascii(strings))
        plain = pa.array(map(spaced, strings.filter(is_unicode).to_pylist()), pa.string())
        strings = pc.replace_with_mask(strings, is_unicode, plain)
    given = _cells(strings, name)
    most = (int(given.offsets[-1] - given.offsets[0]) + len(strings)) // 2 + 1
    starts, hashes = np.empty(len(strings) + 1, np.int64), np.empty(most, np.int32)
    hashing.hash_words(given, _IN_WORDS, (1 << bits) - 1, starts, hashes)
    return compacted(Entries(hashes[: starts[-1]], ABSENT, starts))


@functools.lru_cache(1024)
def _prefix(name: str) -> bytes:
    return f"{cells.name_key(name)}=".encode()


def _cells(strings: Any, name: str) -> Cells:
    _, offsets, text = strings.buffers()
    prefix = np.frombuffer(_prefix(name), np.uint8)
    return Cells(
        np.frombuffer(text, np.uint8) if text else ABSENT,
        np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset),
        len(strings),
        prefix,
        len(prefix),
    )
