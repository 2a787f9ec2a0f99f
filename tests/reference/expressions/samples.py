"""The values at the leaves of an expression: ordinary, dirty and extreme ones of each kind."""

from dataclasses import dataclass
from fractions import Fraction

# The column that an expression of each kind is stored in.
COLUMN_TYPES = {
    "int": "BIGINT",
    "dec": "DECIMAL(38, 10)",
    "dbl": "DOUBLE",
    "bool": "BOOLEAN",
    "str": "STRING",
    "bin": "BINARY",
    "date": "DATE",
    "ts": "TIMESTAMP",
    "ints": "ARRAY<BIGINT>",
    "strs": "ARRAY<STRING>",
}
# Stands for the exact value where there is no way to work it out.
UNKNOWN = object()


@dataclass(frozen=True)
class Sample:
    type: str
    text: str | list | None

    def constant(self, engine):
        """The value as an expression of the engine's, in its own type."""
        names = {"duckdb": {"BINARY": "BLOB", "ARRAY<BIGINT>": "BIGINT[]", "ARRAY<STRING>": "VARCHAR[]"}}
        ty = names.get(engine, {}).get(self.type, self.type)
        if isinstance(self.text, list):
            items = ", ".join(map(quoted, self.text))
            return f"CAST(array({items}) AS {ty})" if engine == "spark" else f"CAST([{items}] AS {ty})"
        if self.type == "BINARY" and self.text is not None:
            return f"unhex('{self.text}')" if engine == "duckdb" else f"X'{self.text}'"
        return f"CAST({quoted(self.text)} AS {ty})"

    def exact(self):
        if self.text is None or self.type == "STRING":
            return self.text
        if self.type == "BOOLEAN":
            return self.text == "true"
        return Fraction(self.text) if self.type.startswith(("INT", "BIGINT", "DECIMAL")) else UNKNOWN


def quoted(text):
    return "NULL" if text is None else "'{}'".format(str(text).replace("'", "''"))


def of(ty, texts):
    return [Sample(ty, text) for text in [*(texts.split("|") if isinstance(texts, str) else texts), None]]


WORDS = "a|abc|Hello World| padded |a,b,,c|banana||ÅngstrÖm|日本語|a.b-c_d|50%"
NUMBERS = "7| 7 |-42|+3|007|1.5|-0.004|2.675|1e2|.5|5.|n/a|-|9223372036854775807|9223372036854775808|NaN|true|no"
TIMES = "2024-01-31|2024-1-5|2023-02-29|2024-01-31 10:30|2024-01-31T10:30:15.25|31/01/2024|1969-12-31 23:59:59"
DOCUMENTS = '{"a": 1, "b": {"c": "x"}}|{"a": "text", "b": [1, 2]}|{"a": null}|[1, 2]|{"a": '
SAMPLES = {
    "int": of("INT", "0|1|-1|2|7|-7|12|100|2147483647|-2147483648")
    + of("BIGINT", "3|5|-5|1000|1048576|1700000000|9007199254740993|9223372036854775807|-9223372036854775808"),
    "dec": of("DECIMAL(9, 2)", "0|1|1.15|-1.15|2.5|-2.5|19.99|0.01|9999999.99")
    + of("DECIMAL(38, 18)", "1.100000000000000001|0.000000000000000005|-12345678901234567890.5")
    + of("DECIMAL(20, 0)", "3|99999999999999999999"),
    "dbl": of("DOUBLE", "0|-0.0|1|-1|0.1|0.5|2.5|-2.5|1.005|3.14159|123456.789|1e-7|1e15|1e300|NaN|Infinity|-Infinity"),
    "bool": of("BOOLEAN", "true|false|true|false"),
    "str": of("STRING", f"{WORDS}|{WORDS}|{NUMBERS}|{TIMES}"),
    "bin": of("BINARY", "616263||00ff|c3a5"),
    "date": of("DATE", "2024-01-31|2024-02-29|2023-12-31|2021-01-03|1970-01-01|1969-12-31|1600-03-01|9999-12-31"),
    "ts": of(
        "TIMESTAMP",
        "2024-01-31 10:30:15.25|2024-02-29 00:00:00|2024-03-31 02:30:00|2024-10-27 02:30:00|1970-01-01 00:00:00|"
        "1969-12-31 23:59:59.999999|1650-06-15 12:00:00|2300-01-01 01:02:03|9999-12-31 23:59:59.999999",
    ),
    "ints": of("ARRAY<BIGINT>", [[1, 2, 3], [3, 1, 3, 7], [5], [], [1, None, 2], [9007199254740993, -1]]),
    "strs": of("ARRAY<STRING>", [["a", "b"], ["abc", "", "abc"], ["7"], [], ["a", None]]),
    # Kinds that only leaves have, for the arguments that most values would make no sense for.
    "small": of("INT", "0|1|1|2|2|3|5"),
    "offset": of("INT", "-13|-2|-1|0|1|2|3|30"),
    "numeral": of("STRING", NUMBERS),
    "moment": of("STRING", TIMES),
    "json": of("STRING", DOCUMENTS),
    "part": of("STRING", "a|an|,| |b|.|"),
    "regex": of("STRING", "a|[a-c]+|^a|[0-9]+|(a)(n)?|([a-z]) ?$"),
    "zone": of("STRING", "UTC|Europe/Oslo|America/New_York|Asia/Kolkata"),
}
# Numbers that are written in the expression itself.
LITERALS = {"int": ["1", "2", "10", "100", "1000000"], "dec": ["0.1", "1.1", "3.0", "100.0", "1048576.0", "0.005"]}
