import doctest
import re
import runpy

import nbformat
from nbclient import NotebookClient


def test_the_examples_in_the_manual_print_what_it_says(project):
    # A closing fence would pass for a line of output.
    page = re.sub(r"(?m)^```$", "", (project / "docs/python.md").read_text())
    examples = doctest.DocTestParser().get_doctest(page, {}, "python.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


def test_the_notebook_runs_its_sql_cells(project):
    notebook = nbformat.read(project / "examples/notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, startup_timeout=300).execute()
    shown = {
        cell.id: output.data["text/html"]
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output.output_type == "execute_result"
    }
    assert "cannot run" in shown["preview"] and "ev-stop" in shown["preview"]
    assert "steps applied" in shown["evolve"]
    assert "<th>unit_price</th>" in shown["read"] and "<td>9.50</td>" in shown["read"]
    assert "channel" in shown["incoming"]
    assert "<td>exact</td>" in shown["audit"] and "<td>200000</td>" in shown["audit"]
    assert "convert_column" in shown["convert"] and "<td>7</td>" in shown["converted"]
    assert "restore_column" in shown["undo"] and "<td>007</td>" in shown["restored"]


def test_a_sql_cell_shows_the_plan_of_each_of_its_changes(tmp_path):
    start = f"%load_ext sql\n%load_ext datafusion_evolve\nimport datafusion_evolve\nfolder = {str(tmp_path)!r}"
    cells = [
        f"{start}\ncon = datafusion_evolve.connect(folder)\n%sql con",
        "%%sql\nCREATE TABLE t (a INT);\nALTER TABLE t ADD COLUMN b INT;",
        "%%sql\nALTER TABLE t RENAME COLUMN a TO c;\nSELECT 42 AS n;",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, timeout=300, startup_timeout=300).execute()
    first, second = (cell.outputs[-1].data["text/html"] for cell in notebook.cells[1:])
    assert first.index("create_table") < first.index("add_column")
    assert "rename_column" in second and "<td>42</td>" in second and "add_column" not in second


def test_the_marimo_notebook_runs_its_sql_cells(project):
    _, values = runpy.run_path(str(project / "examples/marimo_notebook.py"))["app"].run()
    assert values["plan"]["op"].to_list() == ["rename_column", "type_change"]
    assert values["rows"].rows() == [(1, "gift")]
    assert (values["converted"].rows(), values["restored"].rows()) == ([(7, 7)], [(7, "007")])
