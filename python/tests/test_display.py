from html.parser import HTMLParser

MARKUP = '<img src=x onerror="alert(1)">&amp;'


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.steps, self.texts = set(), [], []
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if ("role", "listitem") in attributes:
            self.steps.append((dict(attributes)["class"].split()[-1], len(self.texts)))

    def handle_data(self, data):
        self.texts.append(data)


def test_each_kind_of_step_has_its_sign_and_its_colour(con):
    result = con.sql(
        """EXPLAIN MIGRATION ALTER TABLE orders
           ALTER COLUMN id TYPE DATE, RENAME COLUMN id TO key, ADD COLUMN qty INT, DROP COLUMN note"""
    )
    page = Page(result)
    signs = [(page.texts[start], colour) for colour, start in page.steps]
    assert signs == [("!", "ev-stop"), ("~", "ev-change"), ("+", "ev-add"), ("-", "ev-drop")]
    assert {"blocked", result.plans[0].steps[0].note} <= set(page.texts)
    assert [line for line in repr(result).splitlines() if not line.startswith(" ")] == [
        "default.orders: 1 of 4 steps cannot run",
        "! type_change id INT -> DATE [blocked]",
        "~ rename_column id -> key",
        "+ add_column qty INT",
        "- delete_column note STRING",
    ]


def test_a_plan_says_whether_it_ran(con):
    evolve = "ALTER TABLE orders EVOLVE TO (qty INT) KEEP OTHER COLUMNS"
    titles = [repr(con.sql(sql)).splitlines()[0] for sql in [f"EXPLAIN MIGRATION {evolve}", evolve, evolve]]
    assert titles == [f"default.orders: {summary}" for summary in ["1 step planned", "1 step applied", "no changes"]]


def test_a_plan_names_the_file_it_wrote(con, tmp_path):
    result = con.sql("EXPLAIN MIGRATION ALTER TABLE orders ADD COLUMN qty INT INTO '0001_qty.sql'")
    line = f"Migration file: {tmp_path / '0001_qty.sql'}"
    assert line in repr(result) and line in Page(result).texts


def test_markup_shows_as_text(con):
    name = '"{}"'.format(MARKUP.replace('"', '""'))
    con.sql(f"CREATE TABLE {name} (id INT, {name} INT)")
    plan = con.sql(f"EXPLAIN MIGRATION ALTER TABLE {name} EVOLVE TO (id INT COMMENT ?)", [MARKUP])
    for page in [Page(plan), Page(con.sql(f"SELECT ? AS {name}", [MARKUP]))]:
        assert "img" not in page.tags and any(MARKUP in text for text in page.texts)


def test_rows_show_as_a_table(con):
    assert repr(con.sql("SELECT * FROM orders ORDER BY id")) == "id | note\n1  | a\n2  | NULL\n2 rows"
    assert repr(con.sql("CREATE SCHEMA shop")) == "OK"


def test_a_script_shows_the_plan_of_every_statement(con):
    result = con.sql("ALTER TABLE orders DROP COLUMN note; CREATE OR EVOLVE TABLE orders (id INT NOT NULL)")
    assert [len(plan.steps) for plan in result.all_plans] == [1, 0]
    assert result.plans == result.all_plans[1:]
    assert "- delete_column note STRING" in repr(result) and "delete_column" in Page(result).texts
