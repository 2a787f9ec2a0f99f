"""Connections to a catalog."""

from __future__ import annotations

import difflib
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ._changeset import Changeset
from ._cursor import Cursor
from ._errors import DataError, InterfaceError, NotSupportedError, ProgrammingError
from ._native import DATAFUSION_VERSION, Session
from ._parameters import literals
from ._progress import ProgressLine
from ._result import Result

if TYPE_CHECKING:
    import datafusion

_log = logging.getLogger("datafusion_evolve")


def connect(
    warehouse: str | os.PathLike[str] | None = None,
    *,
    catalog: str | None = None,
    namespace: str = "default",
    dry_run: bool = False,
    rebase: Mapping[str, str | os.PathLike[str]] | None = None,
    deny: str | Iterable[str] = (),
    map_namespace: Mapping[str, str] | None = None,
    progress: Callable[[str], object] | None = None,
    cluster: str | None = None,
    **properties: str | float | os.PathLike[str] | None,
) -> Connection:
    """Opens an Iceberg catalog.

    Args:
        warehouse: The folder or URL of a filesystem catalog, or the `warehouse` property of another kind.
        catalog: Its name, by default `iceberg`. Its settings in `.pyiceberg.yaml` and `PYICEBERG_CATALOG__*` are read.
        namespace: Where bare table names resolve.
        dry_run: Write nothing. Changes are kept in memory, where later statements see them.
        rebase: Redirects stored locations from an old prefix to a new one, for a table that was copied.
        deny: Hazards whose steps are blocked, whatever a statement allows.
        map_namespace: Resolves `old.t` as `new.t`, for each old namespace and its new one.
        progress: Called with a line of text during long work. By default a terminal or a notebook shows that line.
        cluster: A scheduler, as `df://HOST:PORT`, whose executors rewrite and check the data files.
        properties: Catalog and storage properties, under their Iceberg names. They win over stored settings.
    """
    for key in properties:
        _check_is_no_option(key)
    given = {key: _text(value) for key, value in {**properties, "warehouse": warehouse}.items() if value is not None}
    rebases = [(old, os.fspath(new)) for old, new in (rebase or {}).items()]
    # A mistyped name must not quietly open an empty local catalog.
    name, default_warehouse = ("iceberg", "./warehouse") if catalog is None else (catalog, None)
    session = Session(name, namespace, given, rebases, default_warehouse, dry_run)
    session.set_policy(deny.split(",") if isinstance(deny, str) else list(deny), list((map_namespace or {}).items()))
    return Connection(session if cluster is None else session.with_cluster(cluster), name, progress)


class Connection:
    """A DB-API connection, made by `connect`. Each statement commits on its own. Threads may share it."""

    def __init__(self, session: Session, catalog: str, progress: Callable[[str], object] | None = None) -> None:
        self._line = ProgressLine()
        self._session: Session | None = session.with_progress(progress or self._line)
        self._catalog = catalog

    def sql(self, sql: str, parameters: Sequence[object] | None = None) -> Result:
        """Runs statements in order, up to the first that fails, and returns the result of the last.

        A change or an `INSERT` has been committed when this returns. `parameters` has a value for each `?`.
        """
        with self._line.showing():
            result = Result(*self._open_session().execute(sql, literals(parameters)))
        for notice in result.notices:
            _log.warning("%s", notice)
        return result

    def plan(self, source: str | os.PathLike[str]) -> Changeset:
        """Plans a schema file, a folder of them, or their SQL, and writes nothing."""
        with self._line.showing():
            return Changeset(self._open_session().plan(_sql_or_path(source), False))

    def apply(
        self, source: Changeset | str | os.PathLike[str], *, save_undo: str | os.PathLike[str] | None = None
    ) -> Changeset:
        """Commits a plan, a saved plan or a schema file, all or nothing.

        Nothing changes if a step cannot run, or a table has changed since it was planned. With `save_undo`, the SQL
        that takes every table back is first written to that file.
        """
        session = self._open_session()
        with self._line.showing():
            planned = source._native if isinstance(source, Changeset) else session.plan(_sql_or_path(source), True)
        for lasting in [] if save_undo is None else planned.save_undo(Path(save_undo)):
            _log.warning("%s", lasting)
        with self._line.showing():
            applied = Changeset(session.apply(planned))
        for notice in applied.notices:
            _log.warning("%s", notice)
        return applied

    def dump(self, name: str = "", *, exact: bool = False, skip_failures: bool = False) -> str:
        """A schema file for a table, for a namespace and all in it, or for the whole catalog.

        `exact` adds `DROP OTHER PROPERTIES`. `skip_failures` logs and leaves out a table that cannot be loaded.
        """
        file, failures = self._open_session().dump(name, exact)
        for failure in failures:
            if not skip_failures:
                raise failure
            _log.warning("%s", failure)
        return file

    def register(self, name: str, data: Any) -> None:
        """Makes Arrow data, or a bare schema, a table of this connection alone, in place of any earlier one.

        `data` is anything with the Arrow PyCapsule interface. It is read once, now.
        """
        session = self._open_session()
        try:
            table = _arrow_table(data)
        except pa.ArrowException as error:
            raise DataError(f"This {type(data).__name__} cannot be read as a table: {error}") from error
        # The row labels of a filtered pandas frame, which `SCHEMA OF` would add to a table as a column.
        table = table.drop_columns([column for column in table.column_names if column.startswith("__index_level_")])
        session.register(name, table.schema, table.to_batches())

    def unregister(self, name: str) -> None:
        """Forgets what was registered under this name, if anything. An Iceberg table is never removed."""
        self._open_session().unregister(name)

    def register_in(self, context: datafusion.SessionContext, *, evolve_table: bool = False) -> None:
        """Adds the catalog, under its name, and our SQL functions to a context of the `datafusion` package.

        `evolve_table` adds the function of that name too. It commits from within a query, unseen by `SQLOptions`.
        """
        import datafusion

        session, major = self._open_session(), DATAFUSION_VERSION.partition(".")[0]
        # Another major version lays out the shared structures differently, which would crash the process.
        if datafusion.__version__.partition(".")[0] != major:
            raise NotSupportedError(f"This package needs datafusion {major}, not {datafusion.__version__}.")
        context.register_catalog_provider(self._catalog, session.catalog(self._catalog))
        context.register_udf(datafusion.udf(session.scalar_function("table_version")))
        for name in [
            "explain_migration",
            "conversion_report",
            "schema_history",
            "table_history",
            *(["evolve_table"] if evolve_table else []),
        ]:
            context.register_udtf(datafusion.TableFunction(name, session.table_function(name), context.ctx))

    def cursor(self) -> Cursor:
        """A new DB-API cursor."""
        self._open_session()
        return Cursor(self)

    def commit(self) -> None:
        """Does nothing, since each statement has committed already."""
        self._open_session()

    def rollback(self) -> None:
        """Always fails, since each statement has committed already."""
        raise NotSupportedError("Nothing was rolled back: each statement commits on its own.")

    def close(self) -> None:
        """Lets go of the catalog, the views and the registered tables."""
        self._session = None

    def __repr__(self) -> str:
        return f"<{'Connection' if self._session else 'Closed connection'} to the Iceberg catalog {self._catalog}>"

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_session(self) -> Session:
        if self._session is None:
            raise InterfaceError("The connection is closed.")
        return self._session


def _check_is_no_option(key: str) -> None:
    """An unknown property is ignored, so a mistyped `dry_run` would otherwise let the statements write."""
    meanings = {option: option for option in ["warehouse", "catalog", "namespace", "dry_run", "rebase"]}
    meanings |= {"deny": "deny", "map_namespace": "map_namespace"}
    meanings |= {"read_only": "dry_run", "autocommit": "dry_run"}
    for option in difflib.get_close_matches(key.lower(), meanings, n=1, cutoff=0.8):
        raise ProgrammingError(f"connect() has no option {key}. Did you mean {meanings[option]}?")


def _sql_or_path(source: str | os.PathLike[str]) -> str | Path:
    """No statement is one word, so such a string is a path too."""
    is_sql = isinstance(source, str) and len(source.split()) != 1
    return str(source) if is_sql else Path(source)


def _arrow_table(data: Any) -> pa.Table:
    if hasattr(data, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(data).read_all()
    if hasattr(data, "__arrow_c_array__"):
        return pa.Table.from_batches([pa.record_batch(data)])
    if hasattr(data, "__arrow_c_schema__"):
        return pa.Table.from_batches([], pa.schema(data))
    raise ProgrammingError(
        f"A {type(data).__name__} cannot be registered. Pass a data frame, or an Arrow table, stream or schema."
    )


def _text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
