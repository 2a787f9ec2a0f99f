"""SQL cells on an Iceberg catalog. Open it with `marimo edit examples/marimo_notebook.py`."""

import marimo

app = marimo.App()


@app.cell
def _():
    import tempfile

    import marimo as mo

    import datafusion_evolve

    con = datafusion_evolve.connect(tempfile.mkdtemp())
    con.sql("CREATE TABLE orders (id INT, note STRING); INSERT INTO orders VALUES (1, 'gift')")
    return con, mo


@app.cell
def _(con, mo):
    plan = mo.sql("ALTER TABLE orders EVOLVE TO (id BIGINT, remark STRING RENAMED FROM note)", engine=con)
    return (plan,)


@app.cell
def _(con, mo, plan):
    plan  # noqa: B018 (naming it makes this cell run after the change)
    rows = mo.sql("SELECT id, remark FROM orders", engine=con)
    return (rows,)


if __name__ == "__main__":
    app.run()
