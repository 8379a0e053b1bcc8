"""The columns of a table that say which split a row is in."""

import re
from collections.abc import Collection
from typing import NamedTuple, Self

from nin_keras.data.layouts import headings
from nin_keras.data.layouts.naming import Role, role_of
from nin_keras.data.layouts.spreadsheets import ONE, Row, Table, is_flag
from nin_keras.errors import InputError

QUESTION = re.compile(r"^(is|in|for|use)")


class SplitColumns(NamedTuple):
    table: Table
    named: int | None
    """The column that holds the names of splits."""
    flags: dict[Role, int]
    """Those that are true or false, as fastai's is_valid."""

    @classmethod
    def of(cls, table: Table, taken: Collection[int]) -> Self:
        """Finds them among the columns that are not `taken`."""
        width = max(len(table.header), *(len(row.cells) for row in table.opening), 0)
        free = [column for column in range(width) if column not in taken]
        named = [column for column in table.find(headings.SPLIT) if column in free]
        # HAM10000's "dataset" is the clinic that a photo came from.
        for column in table.find(["dataset"]):
            if column in free and any(role_of(row.cell(column)) for row in table.opening):
                named.append(column)
        for column in (column for column in free if table.holds_only(column, role_of)):
            if len({role_of(row.cell(column)) for row in table.body()} - {None}) > 1:
                named.append(column)
        flags = {}
        for column in () if named else free:
            text = headings.heading(table.name(column))
            role = role_of(QUESTION.sub("", text))
            if not (role and table.holds_only(column, is_flag)):
                continue
            if all(ONE.fullmatch(row.cell(column)) for row in table.body()):
                continue  # it parts nothing
            if not QUESTION.match(text):
                raise InputError(
                    f"The column {table.name(column)!r} of {table.path} may mark a split, or mean "
                    f"something else. Call it is_{role} if it does, and otherwise remove it."
                )
            flags[role] = column
        return cls(table, named[0] if named else None, flags)

    @property
    def columns(self) -> list[int]:
        return list(self.flags.values()) if self.named is None else [self.named]

    def role(self, row: Row) -> Role | None:
        if self.named is not None:
            if role := role_of(row.cell(self.named)):
                return role
            remedy = "Write train, val or test, or remove the column."
            raise self.table.wrong_cell(row, self.named, remedy)
        marked = [role for role, column in self.flags.items() if ONE.fullmatch(row.cell(column))]
        if marked or not self.flags:
            return max(marked, default=None, key=lambda role: role != "train")
        unmarked: tuple[Role, ...] = ("train", "validation", "test")
        return next((role for role in unmarked if role not in self.flags), "test")
