"""What a statement gave."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ._native import Rows
from ._plan import Plan

if TYPE_CHECKING:
    import pandas
    import polars

Row = tuple[Any, ...]

_SHOWN_ROWS = 20
_SHOWN_CHARACTERS = 2000


class Result:
    """A statement's rows. They are read as far as they are asked for and then kept, so nothing ever runs twice."""

    def __init__(self, rows: Rows, plans: list[Plan], notices: list[str], is_insert: bool, earlier: list[Plan]) -> None:
        self._rows = rows
        self._is_insert = is_insert
        self._earlier = earlier
        self.schema: pa.Schema = rows.schema
        """The columns. A statement that returns no rows has none."""
        self.plans = plans
        """One for each table that the statement changed or would change."""
        self.all_plans = [*earlier, *plans]
        """The plans of every statement of the script, in order."""
        self.notices = notices
        """What else there is to know, such as that a dry run skipped a write."""

    def __iter__(self) -> Iterator[Row]:
        return itertools.chain.from_iterable(map(batch_rows, self._batches()))

    def fetchall(self) -> list[Row]:
        """All rows, as tuples."""
        return list(self)

    def to_arrow(self) -> pa.Table:
        """All rows, as a PyArrow table."""
        return pa.Table.from_batches(list(self._batches()), self.schema)

    def to_pandas(self) -> pandas.DataFrame:
        """All rows, as a pandas data frame. Integers among NULLs stay integers, where a float would round them."""
        return self.to_arrow().to_pandas(integer_object_nulls=True)

    def to_polars(self) -> polars.DataFrame:
        """All rows, as a Polars data frame."""
        import polars

        return polars.DataFrame(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self._earlier), self._own_text()])

    def _repr_html_(self) -> str:
        return "".join([*(plan._repr_html_() for plan in self._earlier), self._own_html()])

    def _own_text(self) -> str:
        if self.plans:
            return "\n".join([*map(str, self.plans), *self._files()])
        rows, footer = self._preview()
        table = [self.schema.names, *rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = (" | ".join(map(str.ljust, row, widths)).rstrip() for row in table)
        return "\n".join([*lines, footer]) if widths else "OK"

    def _own_html(self) -> str:
        if self.plans:
            files = (f"<div>{escape(line)}</div>" for line in self._files())
            return "".join([*(plan._repr_html_() for plan in self.plans), *files])
        if not self.schema.names:
            return "OK"
        rows, footer = self._preview()
        head, body = _html_row("th", self.schema.names), "".join(_html_row("td", row) for row in rows)
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead><tbody>{body}</tbody></table>{footer}'
        )

    def _batches(self) -> Iterator[pa.RecordBatch]:
        return itertools.takewhile(lambda batch: batch is not None, map(self._rows.batch, itertools.count()))

    def _files(self) -> list[str]:
        files = self.to_arrow()["file"].drop_null().unique().to_pylist() if "file" in self.schema.names else []
        return [f"Migration file: {file}" for file in files]

    def _preview(self) -> tuple[list[list[str]], str]:
        heads = (batch_rows(batch.slice(0, _SHOWN_ROWS + 1)) for batch in self._batches())
        rows = list(itertools.islice(itertools.chain.from_iterable(heads), _SHOWN_ROWS + 1))
        count = f"First {_SHOWN_ROWS} rows" if rows[_SHOWN_ROWS:] else f"{len(rows)} row{'s' * (len(rows) != 1)}"
        return [list(map(_text, row)) for row in rows[:_SHOWN_ROWS]], count


def batch_rows(batch: pa.RecordBatch) -> Iterator[Row]:
    return zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _text(value: object) -> str:
    text = "NULL" if value is None else str(value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."


def _html_row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
