"""Shows the plans of JupySQL's cells as diffs."""

from typing import Any

from ._cursor import Cursor


def load_ipython_extension(ipython: Any) -> None:
    """Called by `%load_ext datafusion_evolve`."""
    ipython.display_formatter.formatters["text/html"].for_type_by_name("sql.run.resultset", "ResultSet", _html)


def _html(rows: Any) -> Any:
    cursor = rows.sqlaproxy
    result = cursor.result if isinstance(cursor, Cursor) else None
    return (result if result and result.plans else rows)._repr_html_()
