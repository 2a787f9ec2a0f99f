"""Store random expressions by INSERT and by USING, and compare the values with exact arithmetic, DuckDB and Spark.

    python differential.py SHELL FIRST_SEED END_SEED [--refusals]

Exact arithmetic has the say where it can work an expression out. Otherwise the value must be the one that DuckDB and
Spark (ANSI) agree on, or for a single operation that of the only one which can spell it.
A refusal is never wrong, but is counted. Prints each wrong case, and then the counts.
"""

import collections
import math
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from engines import Ours, Refusal, by_duckdb, by_spark, canonical
from samples import COLUMN_TYPES, LITERALS, SAMPLES, UNKNOWN, Sample
from templates import TEMPLATES

DEPTH = 3
CASES_PER_TABLE = 25
FAULTS = ["wrong", "routes differ", "crashed"]
# An operation that only one peer has is judged by that one, and so by itself: it may differ on any other operation.
NESTING = [template for template in TEMPLATES if template.exact or len(template.spellings) == 3]
BY_KIND = {kind: [template for template in NESTING if template.kind == kind] for kind in SAMPLES}


@dataclass
class Case:
    kind: str
    spellings: dict[str, str]
    columns: dict[str, Sample]
    exact: object
    # The number of operations in it.
    size: int = 0


def leaf(chance, kind):
    engines = ["ours", "duckdb", "spark"]
    if kind in LITERALS and chance.random() < 0.3:
        text = chance.choice(LITERALS[kind])
        return Case(kind, dict.fromkeys(engines, text), {}, Sample("DECIMAL", text).exact())
    at = chance.randrange(len(SAMPLES[kind]))
    sample = SAMPLES[kind][at]
    if chance.random() < 0.15:
        return Case(kind, {engine: sample.constant(engine) for engine in engines}, {}, sample.exact())
    return Case(kind, dict.fromkeys(engines, f"{kind}_{at}"), {f"{kind}_{at}": sample}, sample.exact())


def call(chance, template, depth):
    def argument(kind):
        is_leaf = depth == 1 or not BY_KIND[kind] or chance.random() < 0.35
        return leaf(chance, kind) if is_leaf else call(chance, chance.choice(BY_KIND[kind]), depth - 1)

    arguments = [argument(kind) for kind in template.takes]
    spellings = {
        engine: f"({text.format(*(argument.spellings[engine] for argument in arguments))})"
        for engine, text in template.spellings.items()
        if all(engine in argument.spellings for argument in arguments)
    }
    columns = {name: sample for argument in arguments for name, sample in argument.columns.items()}
    values = [argument.exact for argument in arguments]
    try:
        is_known = template.exact and not any(value is UNKNOWN or isinstance(value, Refusal) for value in values)
        value = template.exact(*values) if is_known else UNKNOWN
    except ArithmeticError:
        value = Refusal("it has no value")
    return Case(template.kind, spellings, columns, value, 1 + sum(argument.size for argument in arguments))


def case_of(seed):
    """Each template in turn is the outermost."""
    template = TEMPLATES[seed % len(TEMPLATES)]
    return call(random.Random(seed), template, DEPTH if template in NESTING else 1)


def is_same(left, right):
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-300) or (math.isnan(left) and math.isnan(right))
    return not isinstance(left, Refusal) and left == right


def right_value(case, answers):
    if case.exact is not UNKNOWN:
        return case.exact if isinstance(case.exact, Refusal) else canonical(case.kind, case.exact)
    # The peers may differ on an inner operation, such as TRY_CAST('1.5' AS BIGINT), so one alone cannot judge.
    has_judges = len(answers) >= min(case.size, 2)
    return answers[0] if has_judges and all(is_same(answer, answers[0]) for answer in answers) else UNKNOWN


def by_us(shell, cases):
    """For each case, what INSERT stores, and what USING does if INSERT stores anything."""
    found = []
    for start in range(0, len(cases), CASES_PER_TABLE):
        ours = Ours(shell, cases[start : start + CASES_PER_TABLE])
        inserted = ours.by_insert()
        used = ours.by_using([at for at, value in enumerate(inserted) if not isinstance(value, Refusal)])
        found += [(value, used.get(at)) for at, value in enumerate(inserted)]
    return found


def verdict(inserted, used, right):
    if isinstance(inserted, Refusal) and inserted.is_crash:
        return "crashed"
    if isinstance(inserted, Refusal):
        return "refused, with no agreed value" if right is UNKNOWN or isinstance(right, Refusal) else "refused"
    # Beside a constant NULL, an INSERT leaves out the operand that fails.
    if inserted is None and isinstance(used, Refusal) and not used.is_crash and right in (None, UNKNOWN):
        return "refused"
    if not is_same(inserted, used):
        return "routes differ"
    return "stored, with no agreed value" if right is UNKNOWN else "right" if is_same(inserted, right) else "wrong"


def main(shell, first, end, *flags):
    seeds = range(int(first), int(end))
    cases = [case_of(seed) for seed in seeds]
    answers = [{} for _ in cases]
    with ThreadPoolExecutor() as pool:
        stored = pool.submit(by_us, shell, cases)
        for engine, run in {"duckdb": by_duckdb, "spark": by_spark}.items():
            places = [at for at, case in enumerate(cases) if engine in case.spellings and case.exact is UNKNOWN]
            for at, answer in zip(places, run([cases[at] for at in places]), strict=True):
                answers[at][engine] = answer
    counts = collections.Counter()
    for seed, case, theirs, (inserted, used) in zip(seeds, cases, answers, stored.result(), strict=True):
        right = right_value(case, list(theirs.values()))
        found = verdict(inserted, used, right)
        counts[found] += 1
        if found in FAULTS or (found == "refused" and "--refusals" in flags):
            inputs = {name: sample.text for name, sample in case.columns.items()}
            print(f"{seed} {found}: {case.spellings['ours']} as {COLUMN_TYPES[case.kind]} of {inputs}", file=sys.stderr)
            print(f"    INSERT {inserted!r}, USING {used!r}, want {theirs or right!r}", file=sys.stderr)
    print(dict(counts))
    return any(counts[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
