import datetime as dt
import math
import random
import uuid
from decimal import Decimal

import pandas as pd
import pytest

import datafusion_evolve as db


def test_a_cursor_fetches_each_row_once_across_batches(con):
    cursor = con.cursor().execute("SELECT * FROM range(20000)")
    cursor.arraysize = 2
    rows = [cursor.fetchone(), *cursor.fetchmany(), *cursor.fetchmany(9000), next(iter(cursor)), *cursor.fetchall()]
    assert rows == [(number,) for number in range(20000)]
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchall(), cursor.rowcount) == (None, [], [], -1)


def test_a_cursor_describes_its_columns(con):
    key, note, price = con.cursor().execute("SELECT id, note, 1::DECIMAL(9, 2) AS price FROM orders").description
    assert (key[0], key[6], note[0], note[6], price[4:6]) == ("id", False, "note", True, (9, 2))
    assert key[1] == db.NUMBER and note[1] == db.STRING and key[1] != db.STRING
    assert con.cursor().execute("CREATE SCHEMA shop").description is None


def test_a_cursor_counts_inserted_rows(con):
    cursor = con.cursor().execute("/* two */ insert INTO orders VALUES (3, 'c'), (4, 'd')")
    assert (cursor.rowcount, cursor.description, cursor.fetchall()) == (2, None, [])
    assert cursor.executemany("INSERT INTO orders VALUES (?, ?)", [(5, "e"), (6, None)]).rowcount == 2
    assert cursor.execute("SELECT * FROM orders WHERE id > ? ORDER BY id", [4]).fetchall() == [(5, "e"), (6, None)]


def test_a_failed_statement_leaves_no_rows_to_fetch(con):
    cursor = con.cursor().execute("SELECT 1")
    with pytest.raises(db.ProgrammingError, match="Syntax error"):
        cursor.execute("SELEC 1")
    with pytest.raises(db.ProgrammingError, match="no rows to fetch"):
        cursor.fetchall()


def test_what_is_closed_says_so(con):
    with con.cursor() as closed:
        cursor = con.cursor().execute("SELECT 1")
    with pytest.raises(db.InterfaceError, match="cursor is closed"):
        closed.execute("SELECT 1")
    con.close()
    for use in [con.cursor, con.commit, cursor.fetchall, lambda: con.sql("SELECT 1")]:
        with pytest.raises(db.InterfaceError, match="connection is closed"):
            use()


def test_rollback_does_not_pretend(con):
    with pytest.raises(db.NotSupportedError, match="Nothing was rolled back"):
        con.rollback()


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas_takes_the_connection(con):
    assert pd.read_sql("SELECT * FROM orders WHERE note = ?", con, params=["a"]).values.tolist() == [[1, "a"]]
    assert [len(chunk) for chunk in pd.read_sql("SELECT * FROM range(5)", con, chunksize=3)] == [3, 2]


VALUES = [
    *[None, True, 0, -1, 2**63 - 1, -(2**63), 0.1, -1e300, math.inf, "", b"", b"\x00'\xff"],
    *[Decimal("-12.340"), Decimal("0.001"), Decimal("0"), Decimal("1E+3"), Decimal("9" * 60)],
    *[db.Date(1, 1, 1), db.Time(23, 59, 59, 999999), db.Timestamp(9999, 12, 31, 1, 2, 3, 4)],
    db.Timestamp(2024, 5, 1, tzinfo=dt.timezone(dt.timedelta(hours=5, minutes=30))),
    *[pd.Timestamp("2024-05-01 01:02:03.123456789"), dt.timedelta(days=-1, microseconds=1)],
    *[[], [1, None], {"it's": {"b": ["x"]}}],
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_parameter_comes_back_as_it_went(value):
    [(returned,)] = db.connect().sql("SELECT ?", [value])
    assert (returned, type(returned)) == (value, type(value))


def test_a_huge_integer_and_a_uuid_lose_nothing(con):
    key = uuid.uuid4()
    assert con.sql("SELECT ?, ?", [10**30 + 1, key]).fetchall() == [(10**30 + 1, key.bytes)]


def test_a_missing_pandas_timestamp_is_null(con):
    assert con.sql("SELECT ?", [pd.NaT]).fetchall() == [(None,)]


def test_any_text_stays_text(con):
    pieces, rng = (
        ["'", "''", "\\", '"', "?", "$1", ";", "--", "/*", "\n", "\r", "\0", "é", "😀", "\ufeff"],
        random.Random(0),
    )
    texts = ["".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(300)]
    columns = ",\r\n".join(f"? AS c{number}" for number in range(len(texts)))
    assert con.sql(f"SELECT {columns}", texts).fetchall() == [tuple(texts)]


def test_only_a_mark_outside_quotes_and_comments_is_a_parameter(con):
    assert con.sql("/* ? */ SELECT 'é?' AS \"?\", -- ?\n 1-?, ?::TEXT;", [-1, -2]).fetchall() == [("é?", 2, "-2")]


def test_our_statements_take_parameters(con):
    [plan] = con.sql("EXPLAIN MIGRATION ALTER TABLE orders DROP COLUMN note").plans
    con.sql("ALTER TABLE orders ALTER COLUMN id COMMENT ? EXPECT VERSION ?", ["it's the key", plan.base_version])
    assert "COMMENT 'it''s the key'" in con.sql("SHOW CREATE TABLE orders").fetchall()[0][-1]


@pytest.mark.parametrize(
    ("sql", "parameters", "error", "message"),
    [
        ("SELECT ?, ?", [1], db.ProgrammingError, r"has 2 \? for 1"),
        ("SELECT '?'", [1], db.ProgrammingError, r"has 0 \? for 1"),
        ("SELECT ?; SELECT 2", [1], db.ProgrammingError, "one statement"),
        ("SELECT ?", "a", db.ProgrammingError, "not a str"),
        ("SELECT :a", {"a": 1}, db.ProgrammingError, "not a dict"),
        ("SELECT ?", [object()], db.ProgrammingError, "cannot be a parameter"),
        ("SELECT ?", [Decimal("NaN")], db.DataError, "not a number"),
        ("SELECT ?", [10**80], db.DataError, "has 81"),
    ],
)
def test_wrong_parameters_are_refused(con, sql, parameters, error, message):
    with pytest.raises(error, match=message):
        con.sql(sql, parameters)


def test_parameters_are_refused_in_a_dialect_that_quotes_otherwise(con):
    con.sql("SET datafusion.sql_parser.dialect = 'mysql'")
    with pytest.raises(db.NotSupportedError, match="generic"):
        con.sql("SELECT ?", ["\\"])
