"""Cuts UTF-8 text into terms, which are words and n-grams, and hashes, counts and weighs them."""

from __future__ import annotations

from math import log, sqrt
from typing import NamedTuple

from fastlogit.kernels.linear.products import Vectors
from fastlogit.kernels.runtime.language import (
    Bytes,
    Floats,
    Indices,
    Ints,
    entry,
    kernel,
    no_ints,
    present,
)
from fastlogit.kernels.text.entries import Entries, append_entry
from fastlogit.kernels.text.hashing import (
    Cells,
    Hasher,
    Vocabulary,
    absorb,
    after_bytes,
    column_of_hash,
    digest,
)

# Kinds of term: a word, several in a row, characters of a word, characters of a run without spaces.
WORD_TERM, PHRASE_TERM, PIECE_TERM, RUN_TERM, N_TERM_KINDS = range(5)
SHORTEST_PIECE = 2  # characters, edges included, unless the longest is shorter
SPACE_BYTE = 32  # between the words of a phrase, and for the edge of a word
PIECE_BYTE = 35  # a # before a piece, to tell it from the word with the same letters
RUN_BYTE_1, RUN_BYTE_2 = 0xC2, 0xA0  # a no-break space, which tidy text lacks, starts a run
IDEOGRAPH_BYTE = 0xE3  # the least that starts a Chinese or Japanese character


class Cutter(NamedTuple):
    spelling: Bytes  # by byte; 0 ends a word
    mask: int
    kind_step: int  # times a term's kind is added to its hash
    ngrams: int
    char_ngrams: int
    run_ngrams: int  # one more in an alphabet, whose characters say less
    vocabulary: Vocabulary
    weights: Floats  # by column; absent if all are 1
    length: float  # the norm of a cell's values; if 0, they are left as counts


class TermSink(NamedTuple):
    """Where the terms of a cell go."""

    entries: Entries
    start: int
    latest: Ints  # as for `append_entry`
    spans: Ints  # if present, each entry's first byte and the one after its last


@kernel
def add_term(
    cutter: Cutter, out: TermSink, count: int, hasher: Hasher, kind: int, first: int, last: int
) -> int:
    code: int = (digest(hasher) & cutter.mask) + kind * cutter.kind_step
    j: int = column_of_hash(cutter.vocabulary, code)
    if j < 0:
        return count
    if present(out.spans):
        out.spans[2 * count] = first
        out.spans[2 * count + 1] = last
    return append_entry(out.entries, out.start, count, j, 1.0, out.latest)


@kernel
def add_characters(
    text: Bytes,
    first: int,
    last: int,
    start: Hasher,
    kind: int,
    cutter: Cutter,
    out: TermSink,
    count: int,
) -> int:
    """The character n-grams of a run, or of a word with a space at each edge."""
    edge: int = 0
    shortest: int = 1
    longest: int = cutter.char_ngrams
    if kind == PIECE_TERM:
        edge = 1
        shortest = min(SHORTEST_PIECE, longest)
        start = absorb(start, PIECE_BYTE)
    else:
        longest = max(longest, cutter.run_ngrams + (1 if text[first] < IDEOGRAPH_BYTE else 0))
    for begin in range(first - edge, last):
        if begin >= first and text[begin] >> 6 == 2:  # 10xxxxxx continues a character
            continue
        hasher: Hasher = start
        size: int = 0
        k: int = begin
        while k < last + edge and size < longest:
            hasher = absorb(hasher, cutter.spelling[text[k]] if first <= k < last else SPACE_BYTE)
            k += 1
            if k >= last or text[k] >> 6 != 2:
                size += 1
                if size >= shortest and k > first:
                    count = add_term(cutter, out, count, hasher, kind, begin, k)
    return count


@kernel
def weigh_terms(cutter: Cutter, out: Entries, start: int, count: int) -> None:
    """From counts to (1 + log count) * weight, scaled to the cutter's length."""
    squares: float = 0.0
    for k in range(start, count):
        if out.values[k] > 1.0:
            out.values[k] = 1.0 + log(out.values[k])
        if present(cutter.weights):
            out.values[k] *= cutter.weights[out.columns[k]]
        squares += out.values[k] * out.values[k]
    for k in range(start, count):
        out.values[k] *= cutter.length / sqrt(squares)


@kernel
def add_cell(text: Bytes, k: int, last: int, start: Hasher, cutter: Cutter, out: TermSink) -> int:
    """The terms of text[k:last], and the new count. A phrase is hashed as its spaced words."""
    count: int = out.start
    n_words: int = 0  # in a row so far
    word: Hasher = start
    pair: Hasher = start
    word_first: int = 0
    pair_first: int = 0
    while k < last:
        first: int = k
        triple_first: int = pair_first
        previous: Hasher = word
        hasher: Hasher = start
        while k < last and cutter.spelling[text[k]]:
            hasher = absorb(hasher, cutter.spelling[text[k]])
            k += 1
        if k - first > 2 and text[first] == RUN_BYTE_1 and text[first + 1] == RUN_BYTE_2:
            count = add_characters(text, first + 2, k, start, RUN_TERM, cutter, out, count)
            n_words = 0
        elif k > first:
            word = hasher
            count = add_term(cutter, out, count, word, WORD_TERM, first, k)
            n_words = min(n_words + 1, cutter.ngrams)
            if n_words > 2:
                hasher = with_word(pair, text, first, k, cutter.spelling)
                count = add_term(cutter, out, count, hasher, PHRASE_TERM, triple_first, k)
            if n_words > 1:
                pair = with_word(previous, text, first, k, cutter.spelling)
                count = add_term(cutter, out, count, pair, PHRASE_TERM, word_first, k)
            pair_first = word_first
            word_first = first
            if cutter.char_ngrams:
                count = add_characters(text, first, k, start, PIECE_TERM, cutter, out, count)
        k += 1
    if cutter.length > 0.0:
        weigh_terms(cutter, out.entries, out.start, count)
    return count


@kernel
def with_word(hasher: Hasher, text: Bytes, first: int, last: int, spelling: Bytes) -> Hasher:
    hasher = absorb(hasher, SPACE_BYTE)
    for k in range(first, last):
        hasher = absorb(hasher, spelling[text[k]])
    return hasher


@entry
def hash_terms(cells: Cells, cutter: Cutter, out: Entries, latest: Ints, spans: Ints) -> None:
    """The distinct terms of each cell. `latest` has no entries yet."""
    start: Hasher = after_bytes(cells.prefix, cells.prefix_length)
    out.starts[0] = 0
    for i in range(cells.size):
        terms: TermSink = TermSink(out, out.starts[i], latest, spans)
        first: int = cells.offsets[i]
        out.starts[i + 1] = add_cell(cells.text, first, cells.offsets[i + 1], start, cutter, terms)


@entry
def score_text(
    text: Bytes,
    first: int,
    last: int,
    cutter: Cutter,
    shared: Vocabulary,
    weights: Vectors,
    columns: Indices,
    values: Floats,
    latest: Ints,
    scores: Floats,
) -> None:
    """Each model's sum over the terms of one cell, which is text[first:last] after its prefix.

    `columns`, `values` and `latest` are scratch, as `hash_terms` needs them.
    """
    terms: TermSink = TermSink(Entries(columns, values, no_ints()), 0, latest, no_ints())
    n_terms: int = add_cell(text, first, last, after_bytes(text, first), cutter, terms)
    for model in range(weights.size):
        scores[model] = 0.0
    for k in range(n_terms):
        j: int = column_of_hash(shared, columns[k])
        value: float = values[k] if cutter.length > 0.0 else 1.0
        for model in range(weights.size if j >= 0 else 0):
            scores[model] += value * weights.values[model * weights.stride + j]
