"""Decides what each column of a training table is for."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

from fastlogit.data.wording import listed
from fastlogit.tables.reading import columns
from fastlogit.tables.reading.batch import Batch
from fastlogit.tables.reading.columns import CATEGORY, DATE, HASHED, INDEXED, NUMBER, TEXT, Column
from fastlogit.tables.reading.table import Reading, Table
from fastlogit.tables.schema import kinds, target
from fastlogit.tables.schema.binding import Binding, Finder

Choices = str | int | Iterable[str | int]
ADVICE = ". Correct it, name it in --missing, or name the column in --categorical"
_PLURALS = {
    NUMBER: "Numbers",
    DATE: "Dates",
    CATEGORY: "Categories",
    HASHED: "Categories",
    TEXT: "Text",
}


class Roles(NamedTuple):
    """What the user said of the columns, by name or by number from 1."""

    target: str | int | None = None
    weight: str | int | None = None
    drop: Choices = ()
    categorical: Choices = ()
    text: Choices = ()
    numeric: Choices = ()

    def names(self) -> list[str]:
        lists = ([c] if isinstance(c, str | int | None) else c for c in self)
        return [choice for choices in lists for choice in choices if isinstance(choice, str)]


class Schema:
    def __init__(
        self,
        table: Table,
        roles: Roles,
        reading: Reading,
        classifies: bool,
        can_look_again: bool = True,
    ) -> None:
        head, finder = table.head, Finder(table.names, table.origin)
        is_libsvm = table.names == ["label", "features"] and columns.is_indexed(head.columns[1])
        if roles.target is None and not is_libsvm:
            raise ValueError(
                f"Name the target, the column to predict. {table.origin} has: "
                f"{listed(table.names, 30)}."
            )
        self.original, self.by_name, self.reading = table.names, table.has_header, reading
        special = [finder.chosen("label" if roles.target is None else roles.target)]
        special += [] if roles.weight is None else [finder.chosen(roles.weight)]
        if len(set(special)) < len(special):
            raise ValueError("The weight column cannot be the target.")
        self.target = Column(table.names[special[0]], CATEGORY if classifies else NUMBER)
        self.weight = None if roles.weight is None else table.names[special[1]]
        self.target_type = None if table.is_text or is_libsvm else head.columns[special[0]].type

        told = {
            position: kind
            for kind, choices in {
                CATEGORY: roles.categorical,
                TEXT: roles.text,
                NUMBER: roles.numeric,
                "": roles.drop,
            }.items()
            for position in finder.all_chosen(choices)
        }
        self.doubtful: list[str] = []  # those that `late` is to look at again
        self.kinds: dict[str, str] = {}  # of the columns that may become features
        for position, name in enumerate(table.names):
            if position not in special and told.get(position) != "":
                finder.find(name)  # which refuses a name that is there twice
                array = (
                    columns.blanked(head.columns[position], reading.missing)
                    if reading.missing
                    else head.columns[position]
                )
                given = table.given_names[position] if table.has_header else name
                kind = told.get(position) or (CATEGORY if position in table.declared else "")
                self.kinds[name] = kind or kinds.kind_of(given, array)
                if (
                    can_look_again
                    and not kind
                    and _may_mislead(self.kinds[name], array, table.is_all_in_head)
                ):
                    self.doubtful.append(name)
        if set(self.kinds.values()) == {kinds.IDENTIFIER} and len(self.kinds) == 1:
            raise ValueError(
                f"The only column, {listed(list(self.kinds))}, looks like an identifier. To use "
                "it, name it in --numeric, --categorical or --text."
            )
        places = {table.names[position]: position for position in special}
        wanted = self._wanted()
        places |= {column.name: finder.exact[column.name][0] for column in wanted[len(special) :]}
        self.binding = Binding(table, places, wanted, reading, ADVICE)
        self.sample = self.binding.select(head)

    @property
    def features(self) -> list[Column]:
        return [column for column in self.binding.columns if column.name in self.kinds]

    def settle(self, found: dict[str, str], sample: Batch) -> None:
        """Give some columns other kinds, with the spellings that `sample` shows."""
        self.kinds |= found
        settled = [Column(name, kind) for name, kind in found.items() if kind != kinds.IDENTIFIER]
        others = [column for column in self.binding.columns if column.name not in found]
        self.binding.columns = kinds.spelled(settled, sample, self.reading) + others
        order = {name: position for position, name in enumerate(self.original)}
        self.binding.columns.sort(key=lambda column: order[column.name])
        self.sample = self.sample._replace(columns=self.sample.columns | sample.columns)

    def parse(self, batch: Batch) -> Batch:
        """Of a batch as it was read."""
        return target.usable(batch, self.binding, self.target.name, self.weight)

    def without_sample(self) -> "Schema":
        """A copy that is light enough to send to workers."""
        lean = copy.copy(self)
        lean.sample = self.sample._replace(columns={}, rows=range(0))
        return lean

    def describe(self, used: set[str]) -> list[str]:
        """What became of each column."""
        groups: dict[str, list[str]] = {}
        for name, kind in self.kinds.items():
            title = (
                _PLURALS.get(kind, "Categories")
                if name in used
                else "Left out as identifiers"
                if kind == kinds.IDENTIFIER
                else "Left out as constant, empty or never repeating"
            )
            if kind != INDEXED:
                groups.setdefault(title, []).append(name)
        return [
            f"{title} ({len(names):,}): {listed(names, 30)}." for title, names in groups.items()
        ]

    def _wanted(self) -> list[Column]:
        wanted = [self.target] + ([Column(self.weight, NUMBER)] if self.weight else [])
        stand_ins = {kinds.EMPTY: CATEGORY, kinds.IDENTIFIER: HASHED}  # which keep cells as text
        return wanted + [
            Column(name, stand_ins.get(kind, kind))
            for name, kind in self.kinds.items()
            if kind != kinds.IDENTIFIER or name in self.doubtful
        ]


def _may_mislead(kind: str, head: Any, is_all: bool) -> bool:
    if kind == kinds.EMPTY or is_all:
        return kind == kinds.EMPTY
    return kind == kinds.IDENTIFIER or (kind == CATEGORY and len(head.unique()) <= 2)
