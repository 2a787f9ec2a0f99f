"""The DB-API cursor."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from ._errors import InterfaceError, ProgrammingError
from ._result import Result, Row, batch_rows

if TYPE_CHECKING:
    from ._connection import Connection

Description = tuple[str, pa.DataType, None, None, int | None, int | None, bool]

# Each is told the result of every statement that a cursor runs.
observers: set[Callable[[Result], None]] = set()


class Cursor:
    """Runs statements and fetches their rows, as PEP 249 describes."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self.rowcount: int = -1
        """How many rows the last statement inserted, or -1 if it was no `INSERT`."""
        self._is_closed = False
        self._start(None)

    @property
    def description(self) -> list[Description] | None:
        """The columns of the last statement, if it returned rows. A type code is a PyArrow type."""
        if self.result is None or self.result._is_insert:
            return None
        return [_describe(field) for field in self.result.schema] or None

    def execute(self, operation: str, parameters: Sequence[object] | None = None) -> Cursor:
        """Runs SQL, as `Connection.sql` does."""
        self._check_is_open()
        # If it fails, the last statement's rows must not pass for its own.
        self._start(None)
        result = self.connection.sql(operation, parameters)
        self._start(result)
        for observe in observers:
            observe(result)
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Sequence[object]]) -> Cursor:
        """Runs a statement once for each row of parameters. Each run is a commit of its own."""
        self._check_is_open()
        counts = [self.execute(operation, parameters).rowcount for parameters in seq_of_parameters]
        self._start(None)
        self.rowcount = -1 if -1 in counts else sum(counts)
        return self

    def fetchone(self) -> Row | None:
        """The next row, or None after the last."""
        return next(iter(self._fetch(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """The next `size` rows, by default `arraysize`."""
        return self._fetch(self.arraysize if size is None else size)

    def fetchall(self) -> list[Row]:
        """The remaining rows."""
        return self._fetch(None)

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 permits."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 permits."""

    def close(self) -> None:
        """Lets go of the rows."""
        self._start(None)
        self._is_closed = True

    def __iter__(self) -> Iterator[Row]:
        return iter(self.fetchone, None)

    def __enter__(self) -> Cursor:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, result: Result | None) -> None:
        self.result = result
        """What the last statement gave, with its plans."""
        self.rowcount = sum(count for (count,) in result) if result and result._is_insert else -1
        self._next_batch = 0
        self._ready: deque[Row] = deque()

    def _fetch(self, limit: int | None) -> list[Row]:
        self._check_is_open()
        if self.result is None:
            raise ProgrammingError("There are no rows to fetch. Execute a statement first.")
        while not self.result._is_insert and (limit is None or len(self._ready) < limit):
            if (batch := self.result._rows.batch(self._next_batch)) is None:
                break
            self._ready.extend(batch_rows(batch))
            self._next_batch += 1
        count = len(self._ready) if limit is None else min(limit, len(self._ready))
        return [self._ready.popleft() for _ in range(count)]

    def _check_is_open(self) -> None:
        if self._is_closed:
            raise InterfaceError("The cursor is closed.")
        self.connection._open_session()


def _describe(field: pa.Field) -> Description:
    precision, scale = (field.type.precision, field.type.scale) if pa.types.is_decimal(field.type) else (None, None)
    return (field.name, field.type, None, None, precision, scale, field.nullable)
