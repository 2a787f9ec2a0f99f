"""The type objects and constructors of PEP 249."""

import datetime
from collections.abc import Callable

import pyarrow as pa


class _TypeGroup:
    """Equal to the type code of each of its types."""

    def __init__(self, *tests: Callable[[pa.DataType], bool]) -> None:
        self._tests = tests

    def __eq__(self, other: object) -> bool:
        return any(test(other) for test in self._tests) if isinstance(other, pa.DataType) else self is other

    __hash__ = object.__hash__


STRING = _TypeGroup(pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
BINARY = _TypeGroup(
    pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary
)
NUMBER = _TypeGroup(pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
DATETIME = _TypeGroup(pa.types.is_temporal)
ROWID = _TypeGroup()

Binary = bytes
Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    """The local time of day, at so many seconds after the epoch."""
    return TimestampFromTicks(ticks).time()
