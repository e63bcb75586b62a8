"""Learns the feature of a column of free text."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastlogit.tables.features import hashing
from fastlogit.tables.features.hashing import Hashed
from fastlogit.tables.features.tallies import WORD_BITS, Counts

FEW_ROWS = 50  # up to which every word is kept
FEWEST_TEXTS = 2  # that a word must be in, since a word of one row could only memorise it
WORD_VALUE = 0.65  # of a typical word's entry, so that long texts are penalised like short ones
NAMED_TEXT = 1 << 19  # bytes of the sample that are searched for words, to name their hashes


class Grams(NamedTuple):
    """The user's options for what text is cut into."""

    ngrams: int = 1  # the most words in a row
    char_ngrams: int = 0  # the most characters in a row; 0 for none


def tally(name: str, strings: Any, grams: Grams) -> Counts:
    hashes = hashing.hash_words(strings, name, WORD_BITS).columns
    return Counts.of(name, pa.array(hashes).dictionary_encode())


def learn(
    name: str, tally: Counts, n_rows: int, sample: Any, grams: Grams
) -> tuple[Hashed | None, int]:
    """The feature if any word is worth one, and the number of its entries in the training rows."""
    hashes, counts = tally.merged()
    is_kept = counts >= (FEWEST_TEXTS if n_rows > FEW_ROWS else 1)
    if not is_kept.any():
        return None, 0
    order = np.argsort(hashes.to_numpy()[is_kept])
    kept, counts = hashes.to_numpy()[is_kept][order], counts[is_kept][order]
    length = WORD_VALUE * math.sqrt(max(1, counts.sum() / n_rows))
    weights = 1 + np.log((1 + n_rows) / (1 + counts))  # inverse document frequencies
    words = _words(name, sample, kept)
    return Hashed(name, WORD_BITS, True, False, kept, weights, length, words), int(counts.sum())


def _words(name: str, strings: Any, kept: Any) -> dict[int, str]:
    """By position in `kept`, the words of the sample that have those hashes."""
    strings = strings[: 1 + NAMED_TEXT * len(strings) // max(NAMED_TEXT, strings.nbytes)]
    text = hashing.spaced(" ".join(map(str, strings.to_pylist())))
    words = sorted(set(hashing.WORD.findall(text)))
    entries = hashing.hash_words(pa.array(words, pa.string()), name, WORD_BITS)
    hashes = np.append(entries.columns, -1)[entries.starts[:-1]]
    places = np.searchsorted(kept[:-1], hashes)
    return {int(places[k]): words[k] for k in np.flatnonzero(kept[places] == hashes)}
