"""Hashes of `column=value`, straight from Arrow's buffers."""

import functools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlogit.kernels.runtime.language import ABSENT, Indices
from fastlogit.kernels.text import hashing
from fastlogit.kernels.text.entries import Entries
from fastlogit.kernels.text.hashing import ANYWHERE, INSIDE, NOWHERE, Cells
from fastlogit.tables.features.matrices import compacted
from fastlogit.tables.reading import cells

_BYTES = bytes(range(256))
_SAME, _LOWER = (np.frombuffer(table, np.uint8) for table in (_BYTES, _BYTES.lower()))
_IN_WORDS = np.where([_BYTES[b : b + 1].isalnum() or b > 127 for b in _BYTES], _LOWER, 0).astype(
    np.uint8
)
_ANYWHERE = np.zeros(256, np.uint8)
# Where a byte may stand without `cells.level` having more to do than to lower its case.
_PLACES = np.array(
    [
        INSIDE if b in b" ." else NOWHERE if b in b"\"'+,?#<\\" or not 32 < b < 127 else ANYWHERE
        for b in _BYTES
    ],
    np.uint8,
)
# Symbols, and characters of scripts that are written without spaces, are words by themselves.
_OWN_WORD = re.compile(r"[¡-¿×÷\u2000-\u9fff\U0001f000-\U0001faff]")
WORD = re.compile("[0-9a-z\x80-\U0010ffff]+")


def hash_levels(strings: Any, name: str, bits: int, keeps_case: bool = False) -> Indices:
    """The hash of each cell's `cells.level`."""
    out, mask = np.empty(len(strings), np.int32), (1 << bits) - 1
    if hashing.hash_cells(
        _cells(strings, name), _SAME if keeps_case else _LOWER, _PLACES, mask, out
    ):
        is_untidy = out < 0
        coded = strings.filter(is_untidy).dictionary_encode()
        levels = pa.array([cells.level(text, keeps_case) for text in coded.dictionary.to_pylist()])
        hashes = np.empty(len(levels), np.int32)
        hashing.hash_cells(_cells(levels, name), _SAME, _ANYWHERE, mask, hashes)
        out[is_untidy] = hashes[coded.indices.to_numpy()]
    return out


def spaced(text: str) -> str:
    """Text in which WORD finds the words."""
    return _OWN_WORD.sub(r" \g<0> ", cells.tidy(text).casefold())


def hash_words(strings: Any, name: str, bits: int) -> Entries:
    """For each cell, the hashes of its distinct words, and how often each occurs."""
    if not bytes(strings.buffers()[2] or b"").isascii():
        is_foreign = pc.invert(pc.string_is_ascii(strings))
        plain = pa.array(map(spaced, strings.filter(is_foreign).to_pylist()), pa.string())
        strings = pc.replace_with_mask(strings, is_foreign, plain)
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
