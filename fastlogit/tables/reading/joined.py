"""Tables made of others: parts that follow one another, and a part with its partition's columns."""

import collections
from collections.abc import Callable, Iterator

import pyarrow as pa

from fastlogit.data.wording import listed
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.cells import name_key
from fastlogit.tables.reading.heads import HEAD_ROWS, head_of
from fastlogit.tables.reading.table import Position, Table


class Joined(Table):
    """The rows of `tables` in turn, under the columns of the first that has any.

    A table may be closed once the next is asked for: by then it is used up, or all in memory.
    """

    def __init__(self, tables: Iterator[Table], ignores_extras: bool = False) -> None:
        self._tables, self._ignores_extras = tables, ignores_extras
        self._taken = collections.deque[Table]()
        for table in tables:
            self._taken.append(table)
            if not table.is_empty:
                break
        if not self._taken or table.is_empty:
            which = f"{table.origin} has" if len(self._taken) == 1 else "There are"
            raise ValueError(f"{which} no rows of data.")
        heads = [table.head]
        _take_after(self, table)
        self.notes, self.declared = [], set(table.declared)
        n_rows, n_bytes = table.head.n_rows, table.head.n_bytes
        while self.is_all_in_head and (later := next(tables, None)):
            self._taken.append(later)
            if later.is_empty:
                continue
            try:
                places = self._places(later)
            except ValueError:  # `batches` raises it; a stream needs only the columns that it uses
                self.is_all_in_head = False
                break
            heads.append(_arranged(later.head, places))
            self.declared |= {j for j, place in enumerate(places) if place in later.declared}
            self.is_text |= later.is_text
            n_rows, n_bytes = n_rows + later.head.n_rows, n_bytes + later.head.n_bytes
            is_full = n_rows >= HEAD_ROWS or n_bytes > self.head_bytes
            self.is_all_in_head = later.is_all_in_head and not is_full
        vars(self)["head"] = head_of(heads)

    def parts(self) -> Iterator[Table]:
        while self._taken:
            yield self._taken.popleft()
        yield from self._tables

    def batches(self) -> Iterator[Batch]:
        n_rows = 0
        for table in self.parts():
            if table.is_empty:
                continue
            places = self._places(table)
            for batch in table.batches():
                yield _arranged(batch, places)._replace(first=n_rows)
                n_rows += batch.n_rows
            self.notes += [f"{table.origin}: {note}" for note in table.notes]

    def _places(self, table: Table) -> list[int]:
        """Where `table` has each of the columns."""
        every = [*range(len(table.names))]
        if table.names == self.names:
            return every
        if not (table.has_header and self.has_header):
            if len(every) == len(self.names):
                return every
            raise ValueError(
                f"{table.origin} has {len(every)} columns, but {self.origin} has {len(self.names)}."
            )
        free: dict[int, str] = dict(enumerate(table.names))
        found: dict[int, int] = {}
        for key in str, name_key:  # exact names first
            alike = collections.defaultdict(list)
            for place, name in free.items():
                alike[key(name)].append(place)
            for j, name in enumerate(self.names):
                if j not in found and alike[key(name)]:
                    found[j] = alike[key(name)].pop(0)
                    del free[found[j]]
        if absent := [name for j, name in enumerate(self.names) if j not in found]:
            raise _lacks(table, absent, self)
        if free and not self._ignores_extras:
            raise _lacks(self, [*free.values()], table)
        return [found[j] for j in range(len(self.names))]


class Partitioned(Table):
    """A file's table, with a column of text for each of `values`."""

    def __init__(self, table: Table, values: dict[str, str | None]) -> None:
        self._table, self._values = table, [pa.scalar(x, pa.string()) for x in values.values()]
        vars(self)["head"] = self._extended(table.head)
        _take_after(self, table)
        self.names, self.given_names = [*table.names, *values], [*table.given_names, *values]

    def positioned(self, start: Position) -> Iterator[tuple[Batch, Callable[[], Position]]]:
        return ((self._extended(batch), after) for batch, after in self._table.positioned(start))

    def _extended(self, batch: Batch) -> Batch:
        added = (pa.repeat(value, batch.n_rows) for value in self._values)
        return batch._replace(columns=dict(enumerate([*batch.columns.values(), *added])))


def _take_after(table: Table, model: Table) -> None:
    """Copies what is known of `model`, but none of its rows."""
    known = {name: x for name, x in vars(model).items() if name != "head" and name[0] != "_"}
    vars(table).update(known)


def _arranged(batch: Batch, places: list[int]) -> Batch:
    return batch._replace(columns={j: batch.columns[place] for j, place in enumerate(places)})


def _lacks(table: Table, names: list[str], other: Table) -> ValueError:
    absent = listed([*map(repr, names)])
    return ValueError(f"{table.origin} has no column {absent}, which {other.origin} has.")
