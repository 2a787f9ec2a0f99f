"""Shows the plans of JupySQL's cells as diffs."""

from typing import Any

from ._cursor import Cursor, observers
from ._plan import Plan
from ._result import Result

# JupySQL runs a cell's statements one by one, and shows only what the last one gave.
_plans_of_cell: list[Plan] = []


def load_ipython_extension(ipython: Any) -> None:
    """Called by `%load_ext datafusion_evolve`."""
    ipython.display_formatter.formatters["text/html"].for_type_by_name("sql.run.resultset", "ResultSet", _html)
    ipython.events.register("pre_run_cell", _start_cell)
    observers.add(_note)


def _start_cell(_: object) -> None:
    _plans_of_cell.clear()


def _note(result: Result) -> None:
    _plans_of_cell.extend(result.all_plans)


def _html(rows: Any) -> Any:
    cursor = rows.sqlaproxy
    result = cursor.result if isinstance(cursor, Cursor) else None
    own = result.plans if result else []
    earlier = [plan for plan in _plans_of_cell if all(plan is not other for other in own)]
    last = result._own_html() if result and own else rows._repr_html_()
    return "".join([*(plan._repr_html_() for plan in earlier), last])
