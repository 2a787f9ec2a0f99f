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


def test_the_marimo_notebook_runs_its_sql_cells(project):
    _, values = runpy.run_path(str(project / "examples/marimo_notebook.py"))["app"].run()
    assert values["plan"]["op"].to_list() == ["rename_column", "type_change"]
    assert values["rows"].rows() == [(1, "gift")]
    assert (values["converted"].rows(), values["restored"].rows()) == ([(7, 7)], [(7, "007")])
