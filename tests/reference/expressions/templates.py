"""The operations that random expressions are made of: at least one for each function that the table admits."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import exact
from exact import strict

# Nothing can judge these: they are random, tell of the session, take types that no table has, or take a lambda,
# which the dialect of a USING lacks.
UNJUDGED = """
    random uuid version now current_date current_time arrow_typeof arrow_field arrow_metadata with_metadata
    union_extract union_tag array_transform array_filter array_any_match
"""
SAME = "{same}"


@dataclass(frozen=True)
class Template:
    kind: str
    takes: list[str]
    # Each engine's spelling. An engine that has none is left out.
    spellings: dict[str, str]
    exact: Callable | None


TEMPLATES = []


def add(signature, ours, duckdb=SAME, spark=SAME, exact=None):
    """`signature` is the kinds of the arguments, `->`, and that of the result."""
    *takes, _, kind = signature.split()
    spellings = {"ours": ours, "duckdb": duckdb, "spark": spark}
    spellings = {engine: ours if text == SAME else text for engine, text in spellings.items() if text}
    TEMPLATES.append(Template(kind, takes, spellings, exact))


def alike(signature, names):
    """Functions that all three engines call by the same name."""
    arguments = ", ".join(f"{{{at}}}" for at in range(len(signature.split()) - 2))
    for name in names.split():
        add(signature, f"{name}({arguments})")


def arithmetic():
    pairs = ["int int -> int", "dec dec -> dec", "dec int -> dec", "int dec -> dec"]
    for sign, function in {"+": operator.add, "-": operator.sub, "*": operator.mul, "%": exact.remainder}.items():
        for signature in pairs:
            add(signature, f"{{0}} {sign} {{1}}", exact=strict(function))
        add("dbl dbl -> dbl", f"{{0}} {sign} {{1}}")
        add("dbl int -> dbl", f"{{0}} {sign} {{1}}")
    for signature in pairs[1:]:
        add(signature, "{0} / {1}", exact=strict(operator.truediv))
        add(signature, "try_divide({0}, {1})", "{0} / nullif({1}, 0)", exact=exact.or_null(strict(operator.truediv)))
    add("dbl dbl -> dbl", "{0} / {1}")
    whole = strict(lambda a, b: exact.integer(a / b))
    add("int int -> int", "CAST({0} / {1} AS BIGINT)", "{0} // {1}", "{0} div {1}", whole)
    add("int int -> int", "mod({0}, {1})", exact=strict(exact.remainder))
    add("int int -> int", "pmod({0}, {1})", None, exact=strict(exact.positive_remainder))
    for name, sign in {"try_add": "+", "try_subtract": "-", "try_multiply": "*"}.items():
        wide = "CAST({0} AS BIGINT)"
        add("int int -> int", f"{name}({wide}, {{1}})", f"TRY_CAST(CAST({{0}} AS HUGEINT) {sign} {{1}} AS BIGINT)")
    for kind in ["int", "dec"]:
        add(f"{kind} -> {kind}", "-{0}", exact=strict(operator.neg))
        add(f"{kind} -> {kind}", "abs({0})", exact=strict(abs))
        add(f"{kind} -> dec", "signum({0})", "sign({0})", exact=strict(exact.sign))
        add(f"{kind} offset -> {kind}", "round({0}, {1})", exact=strict(exact.half_up))
        add(f"{kind} offset -> {kind}", "trunc({0}, {1})", spark=None, exact=strict(exact.cut))
    add("dec -> dec", "round({0})", exact=strict(exact.half_up))
    add("dec -> dec", "ceil({0})", exact=strict(lambda x: Fraction(math.ceil(x))))
    add("dec -> dec", "floor({0})", exact=strict(lambda x: Fraction(math.floor(x))))
    for name, function in {"gcd": math.gcd, "lcm": math.lcm}.items():
        of_fractions = strict(lambda a, b, function=function: Fraction(function(int(a), int(b))))
        add("int int -> int", f"{name}({{0}}, {{1}})", spark=None, exact=of_fractions)
    alike("small -> int", "factorial")
    add("int int -> int", "{0} & {1}")
    add("int int -> int", "{0} | {1}")
    add("int int -> int", "{0} ^ {1}", "xor({0}, {1})")
    add("int small -> int", "{0} << {1}", spark="shiftleft({0}, {1})")
    add("int small -> int", "{0} >> {1}", spark="shiftright({0}, {1})")


def doubles():
    alike(
        "dbl -> dbl", "abs ceil floor round sqrt cbrt exp ln log2 log10 degrees radians sin cos tan cot asin acos atan"
    )
    alike("dbl -> dbl", "sinh cosh tanh asinh acosh atanh")
    alike("int -> dbl", "sqrt ln")
    alike("dec -> dbl", "exp log10")
    alike("dbl dbl -> dbl", "power atan2 log")
    alike("int small -> dbl", "power")
    add("dbl -> dbl", "round({0}, 2)")
    add("dbl -> dbl", "{0} * pi()")
    add("dbl -> bool", "isnan({0})", "coalesce(isnan({0}), NULL)", "if({0} IS NULL, NULL, isnan({0}))")
    add("dbl -> bool", "iszero({0})", "{0} = 0", "{0} = 0")
    add("dbl dbl -> dbl", "nanvl({0}, {1})", "if(isnan({0}), {1}, {0})")


def casts():
    for ty, bits in {"INT": 32, "BIGINT": 64}.items():
        for kind in ["int", "dec"]:
            whole = strict(lambda x, bits=bits: exact.integer(x, bits))
            add(f"{kind} -> int", f"CAST({{0}} AS {ty})", f"CAST(trunc({{0}}) AS {ty})", exact=whole)
        add("dbl -> int", f"CAST({{0}} AS {ty})", f"CAST(trunc({{0}}) AS {ty})")
        add("numeral -> int", f"CAST({{0}} AS {ty})")
        add("numeral -> int", f"TRY_CAST({{0}} AS {ty})")
    for size in [(9, 2), (38, 18), (20, 0)]:
        ty = f"DECIMAL{size}"
        for kind in ["int", "dec"]:
            rounded = strict(lambda x, size=size: exact.decimal(x, *size))
            add(f"{kind} -> dec", f"CAST({{0}} AS {ty})", exact=rounded)
            add(f"{kind} -> dec", f"TRY_CAST({{0}} AS {ty})", exact=exact.or_null(rounded))
        read = strict(lambda text, size=size: exact.decimal(exact.parsed(text), *size))
        add("numeral -> dec", f"CAST({{0}} AS {ty})", exact=read)
        add("str -> dec", f"TRY_CAST({{0}} AS {ty})", exact=exact.or_null(read))
        add("dbl -> dec", f"CAST({{0}} AS {ty})")
    for kind in ["int", "dec", "numeral"]:
        add(f"{kind} -> dbl", "CAST({0} AS DOUBLE)")
    for source, kind, ty in [
        ("bool", "int", "INT"),
        ("int", "bool", "BOOLEAN"),
        ("numeral", "bool", "BOOLEAN"),
        ("int", "str", "STRING"),
        ("bool", "str", "STRING"),
        ("date", "str", "STRING"),
        ("moment", "date", "DATE"),
        ("moment", "ts", "TIMESTAMP"),
        ("date", "ts", "TIMESTAMP"),
        ("ts", "date", "DATE"),
    ]:
        add(f"{source} -> {kind}", f"CAST({{0}} AS {ty})")
    add("moment -> date", "TRY_CAST({0} AS DATE)")
    add("moment -> ts", "TRY_CAST({0} AS TIMESTAMP)")
    add("str -> bin", "CAST({0} AS BINARY)", "encode({0})")
    for name, cast in {"arrow_cast": "CAST", "arrow_try_cast": "TRY_CAST"}.items():
        theirs = f"{cast}({{0}} AS BIGINT)"
        add("numeral -> int", f"{name}({{0}}, 'Int64')", theirs, theirs)
    for name, cast in {"cast_to_type": "CAST", "try_cast_to_type": "TRY_CAST"}.items():
        theirs = f"{cast}({{0}} AS BIGINT)"
        add("numeral -> int", f"{name}({{0}}, CAST(NULL AS BIGINT))", theirs, theirs)


def conditions():
    signs = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, ">=": operator.ge}
    for sign, function in signs.items():
        for pair in ["int int", "dec dec", "int dec"]:
            add(f"{pair} -> bool", f"{{0}} {sign} {{1}}", exact=strict(function))
        for pair in ["dbl dbl", "dbl int", "str str", "date date", "ts ts", "date ts"]:
            add(f"{pair} -> bool", f"{{0}} {sign} {{1}}")
    add("bool bool -> bool", "{0} AND {1}", exact=exact.both)
    add("bool bool -> bool", "{0} OR {1}", exact=exact.either)
    add("bool -> bool", "NOT {0}", exact=strict(operator.not_))
    for kind in ["int", "dec", "dbl", "str", "date", "ts"]:
        three = f"{kind} {kind} {kind}"
        add(f"{three} -> bool", "{0} IN ({1}, {2})")
        add(f"{three} -> bool", "{0} NOT BETWEEN {1} AND {2}")
        add(f"{kind} {kind} -> bool", "{0} IS DISTINCT FROM {1}", exact=operator.ne)
        add(f"{kind} -> bool", "{0} IS NULL", exact=lambda value: value is None)
        add(f"bool {kind} {kind} -> {kind}", "CASE WHEN {0} THEN {1} ELSE {2} END", exact=lambda c, a, b: a if c else b)
        add(f"bool {kind} {kind} -> {kind}", "if({0}, {1}, {2})", exact=lambda c, a, b: a if c else b)
        pair = f"{kind} {kind} -> {kind}"
        add(pair, "coalesce({0}, {1})", exact=exact.present(operator.itemgetter(0)))
        add(pair, "nullif({0}, {1})", exact=lambda a, b: None if a == b else a)
        add(pair, "greatest({0}, {1})", exact=exact.present(max))
        add(pair, "least({0}, {1})", exact=exact.present(min))
    add("dec int -> dec", "nvl({0}, {1})", "ifnull({0}, {1})", exact=exact.present(operator.itemgetter(0)))
    add("int dbl -> dbl", "ifnull({0}, {1})")
    add("str int dec -> dec", "nvl2({0}, {1}, {2})", "if({0} IS NULL, {2}, {1})")
    add("int int str str -> str", "CASE {0} WHEN {1} THEN {2} ELSE {3} END")


def texts():
    alike("str -> str", "upper lower reverse ltrim rtrim md5 sha1 hex")
    alike("str -> int", "ascii character_length bit_length")
    alike("str str -> int", "levenshtein")
    alike("str part -> bool", "contains")
    alike("str small -> str", "left right repeat substr")
    alike("str small small -> str", "substr")
    alike("str small part -> str", "lpad rpad")
    alike("str part part -> str", "replace translate")
    alike("str part offset -> str", "split_part")
    alike("bin -> str", "hex base64")
    alike("bin -> int", "octet_length")
    alike("int -> str", "hex")
    add("str -> str", "initcap({0})", None, "array_join(transform(split({0}, '\\b|(?<=_)'), w -> initcap(w)), '')")
    add("str -> str", "btrim({0})", "trim({0})")
    add("str part -> str", "btrim({0}, {1})", "trim({0}, {1})")
    add("str -> int", "octet_length({0})", "strlen({0})")
    add("str part -> bool", "starts_with({0}, {1})", spark="startswith({0}, {1})")
    add("str part -> bool", "ends_with({0}, {1})", spark="endswith({0}, {1})")
    add("str part -> int", "strpos({0}, {1})", spark="instr({0}, {1})")
    add("part str -> int", "find_in_set({0}, {1})", "coalesce(list_position(string_split({1}, ','), {0}), 0)")
    add("str part offset -> str", "substr_index({0}, {1}, {2})", None, "substring_index({0}, {1}, {2})")
    add("str part small -> str", "overlay({0} PLACING {1} FROM {2} + 1)", None)
    add("small -> str", "chr(65 + {0})")
    add("str str -> str", "{0} || {1}")
    add("str int -> str", "{0} || {1}")
    add("str str -> str", "concat({0}, {1})", spark="concat_ws('', {0}, {1})")
    add("str str -> str", "concat_ws('-', {0}, {1})")
    add("str part -> bool", "{0} LIKE '%' || {1} || '_'")
    add("str part -> bool", "{0} ILIKE {1} || '%'")
    add("str regex -> bool", "regexp_like({0}, {1})", "regexp_matches({0}, {1})")
    add("str regex -> bool", "{0} ~ {1}", "regexp_matches({0}, {1})", "regexp_like({0}, {1})")
    add("str regex -> int", "regexp_count({0}, {1})", "len(regexp_extract_all({0}, {1}))")
    add("str regex -> int", "regexp_instr({0}, {1})", None)
    add("str regex part -> str", "regexp_replace({0}, {1}, {2}, 'g')", spark="regexp_replace({0}, {1}, {2})")
    add("str regex -> str", "regexp_extract({0}, {1}, 0)")
    add("str regex -> strs", "regexp_extract_all({0}, {1}, 0)")
    first = "nullif(regexp_extract({0}, '[0-9]+', 0), '')"
    add("str -> str", "regexp_match({0}, '[0-9]+')[1]", first, first)
    add("str regex -> strs", "split({0}, {1})", "string_split_regex({0}, {1})")
    add("int -> str", "to_hex({0})", "lower(hex(CAST({0} AS BIGINT)))", "lower(hex({0}))")
    add("str -> str", "sha({0})", "sha1({0})")
    add("str -> str", "sha2({0}, 256)", "sha256({0})")
    add("str -> int", "crc32({0})", None)
    for name in ["sha224", "sha256", "sha384", "sha512"]:
        add("str -> bin", f"{name}({{0}})", None, f"unhex(sha2({{0}}, {name[3:]}))")
    add("str -> bin", "digest({0}, 'md5')", "unhex(md5({0}))", "unhex(md5({0}))")
    add("bin -> str", "encode({0}, 'hex')", "lower(hex({0}))", "lower(hex({0}))")
    add("bin -> bin", "decode(hex({0}), 'hex')", "unhex(hex({0}))", "unhex(hex({0}))")
    add("bin -> bin", "unbase64(base64({0}))", "from_base64(base64({0}))")
    add("numeral -> bin", "unhex({0})")
    add("bin bin -> bin", "{0} || {1}")


def times():
    alike("date -> int", "year quarter month day dayofmonth dayofyear")
    alike("ts -> int", "year month day hour minute second")
    alike("date -> date", "last_day")
    for kind in ["date", "ts"]:
        for unit in ["year", "quarter", "month", "week", "day", "hour", "second"]:
            add(f"{kind} -> ts", f"date_trunc('{unit}', {{0}})", f"date_trunc('{unit}', CAST({{0}} AS TIMESTAMP))")
        for interval in ["'1' MONTH", "'36' HOUR", "'1' YEAR", "'90' SECOND"]:
            add(f"{kind} -> ts", f"CAST({{0}} + INTERVAL {interval} AS TIMESTAMP)")
            add(f"{kind} -> ts", f"CAST({{0}} - INTERVAL {interval} AS TIMESTAMP)")
        add(f"{kind} -> int", "date_part('week', {0})")
        add(f"{kind} -> int", "extract(isodow FROM {0})", spark="extract(dow_iso FROM {0})")
        add(
            f"{kind} -> str",
            "to_char({0}, '%d/%m/%Y %H')",
            "strftime({0}, '%d/%m/%Y %H')",
            "date_format({0}, 'dd/MM/yyyy HH')",
        )
    add("date offset -> date", "{0} + {1}")
    add("date offset -> date", "date_add({0}, {1})", "{0} + {1}")
    add("date offset -> date", "date_sub({0}, {1})", "{0} - {1}")
    add("date offset -> date", "add_months({0}, {1})", "CAST({0} + to_months({1}) AS DATE)")
    add("date date -> int", "{0} - {1}", spark="datediff({0}, {1})")
    add("date date -> int", "datediff({0}, {1})", "{0} - {1}")
    add("ts ts -> int", "date_diff({0}, {1})", "date_diff('day', {1}, {0})")
    add("ts ts -> int", "extract(hour FROM {0} - {1})")
    add("date -> int", "unix_date({0})", "{0} - DATE '1970-01-01'")
    add("int -> date", "date_from_unix_date({0})", "DATE '1970-01-01' + CAST({0} AS INT)")
    add("ts -> int", "unix_micros({0})", "epoch_us({0})")
    add("ts -> int", "CAST({0} AS BIGINT)", "epoch_us({0})", "unix_micros({0})")
    add("ts -> int", "unix_millis({0})", "epoch_ms(date_trunc('millisecond', {0}))")
    for name in ["unix_seconds", "to_unixtime"]:
        add("ts -> int", f"{name}({{0}})", "epoch_ms(date_trunc('second', {0})) // 1000", "unix_seconds({0})")
    for unit, micros, names in [
        ("seconds", 1000000, "timestamp_seconds to_timestamp_seconds to_timestamp from_unixtime"),
        ("millis", 1000, "timestamp_millis to_timestamp_millis"),
        ("micros", 1, "timestamp_micros to_timestamp_micros"),
    ]:
        for name in names.split():
            duckdb = f"make_timestamp(CAST({{0}} AS BIGINT) * {micros})"
            add("int -> ts", f"CAST({name}({{0}}) AS TIMESTAMP)", duckdb, f"timestamp_{unit}({{0}})")
    add(
        "small -> ts",
        "CAST(to_timestamp_nanos({0} * 1000) AS TIMESTAMP)",
        "make_timestamp({0})",
        "timestamp_micros({0})",
    )
    add("small small -> date", "make_date(2024, {0}, {1} * 6)")
    add("small -> int", "hour(make_time({0}, 30, 0))", spark=None)
    add("ts -> int", "minute(to_time({0}))", "minute({0})", "minute({0})")
    add("ts -> ts", "to_local_time({0})", "{0}", "{0}")
    add("ts -> ts", "date_bin(INTERVAL '15' MINUTE, {0})", "time_bucket(INTERVAL '15' MINUTE, {0})", None)
    add("ts zone -> ts", "from_utc_timestamp({0}, {1})", "timezone({1}, timezone('UTC', {0}))")
    add("ts zone -> ts", "to_utc_timestamp({0}, {1})", "timezone('UTC', timezone({1}, {0}))")
    for ours, theirs in {"'%d/%m/%Y'": "'d/M/yyyy'", "'%Y-%m-%d %H:%M'": "'yyyy-M-d H:m'"}.items():
        read, tried = f"strptime({{0}}, {ours})", f"try_strptime({{0}}, {ours})"
        add("moment -> ts", f"to_timestamp({{0}}, {ours})", read, f"to_timestamp({{0}}, {theirs})")
        add("moment -> ts", f"try_to_timestamp({{0}}, {ours})", tried, f"try_to_timestamp({{0}}, {theirs})")
        add("moment -> date", f"to_date({{0}}, {ours})", f"CAST({read} AS DATE)", f"to_date({{0}}, {theirs})")
        spark = f"CAST(try_to_timestamp({{0}}, {theirs}) AS DATE)"
        add("moment -> date", f"try_to_date({{0}}, {ours})", f"CAST({tried} AS DATE)", spark)


def documents():
    for path in ["'$.a'", "'$.b.c'", "'$.b[1]'", "'$[0]'"]:
        add("json -> str", f"get_json_object({{0}}, {path})", f"json_extract_string({{0}}, {path})")
    add("json -> str", "{0} ->> 'a'", spark="get_json_object({0}, '$.a')")
    add("json -> str", "{0} -> 'b' ->> 'c'", spark="get_json_object({0}, '$.b.c')")
    for name in ["parse_json", "try_parse_json"]:
        add("json -> str", f"{name}({{0}}) ->> 'a'", "{0} ->> 'a'", "get_json_object({0}, '$.a')")
    add("ints -> str", "to_json({0})", "CAST(to_json({0}) AS STRING)")
    add("strs -> str", "to_json({0})", "CAST(to_json({0}) AS STRING)")
    add("int str -> str", "get_field(named_struct('a', {0}, 'b', {1}), 'b')", "{1}", "{1}")
    add("int dec -> dec", "struct({0}, {1})['c1']", "{1}", "{1}", lambda _, second: second)
    ours, duckdb, spark = "map(['k', 'l'], [{0}, {1}])", "map(['k', 'l'], [{0}, {1}])", "map('k', {0}, 'l', {1})"
    add("int int -> int", f"element_at({ours}, 'l')", f"{duckdb}['l']", f"element_at({spark}, 'l')")
    add("int int -> int", f"map_extract({ours}, 'k')[1]", spark=f"element_at({spark}, 'k')")
    add("int int -> ints", f"map_values({ours})", spark=f"map_values({spark})")
    add("int int -> strs", f"map_keys({ours})", spark=f"map_keys({spark})")
    add("int int -> int", f"map_entries({ours})[2]['value']", spark=f"map_entries({spark})[1].value")


def lists():
    for item, kind in {"int": "ints", "str": "strs"}.items():
        one, two, pair = f"{kind} -> {kind}", f"{kind} {item} -> {kind}", f"{kind} {kind} -> {kind}"
        add(f"{item} {item} -> {kind}", "make_array({0}, {1})", "[{0}, {1}]", "array({0}, {1})")
        add(two, "array_append({0}, {1})")
        add(two, "array_prepend({1}, {0})", spark="array_prepend({0}, {1})")
        add(pair, "array_concat({0}, {1})", spark="concat({0}, {1})")
        add(one, "array_reverse({0})", spark="reverse({0})")
        add(one, "array_sort({0}, 'ASC', 'NULLS LAST')", spark="array_sort({0})")
        add(one, "array_compact({0})", "list_filter({0}, x -> x IS NOT NULL)")
        add(one, "array_distinct({0})", None)
        add(one, "array_pop_back({0})", spark="slice({0}, 1, greatest(size({0}) - 1, 0))")
        add(one, "array_pop_front({0})", spark="slice({0}, 2, size({0}))")
        add(f"{kind} small -> {kind}", "array_slice({0}, 1, {1})", spark="slice({0}, 1, {1})")
        add(f"{kind} offset -> {item}", "array_element({0}, {1})", "{0}[{1}]", "try_element_at({0}, {1})")
        add(f"{kind} -> {item}", "array_max({0})", "list_max({0})")
        add(f"{kind} -> {item}", "array_min({0})", "list_min({0})")
        add(f"{kind} -> {item}", "array_any_value({0})", "list_any_value({0})", "try_element_at(array_compact({0}), 1)")
        add(f"{kind} {item} -> bool", "array_has({0}, {1})", spark="array_contains({0}, {1})")
        add(f"{kind} {item} -> int", "array_position({0}, {1})", spark="nullif(array_position({0}, {1}), 0)")
        add(f"{kind} {kind} -> bool", "array_has_any({0}, {1})", spark="arrays_overlap({0}, {1})")
        add(f"{kind} {kind} -> bool", "array_has_all({0}, {1})", spark="size(array_except({1}, {0})) = 0")
        add(f"{kind} -> int", "cardinality({0})", "len({0})")
        add(f"{kind} -> int", "array_length({0})", spark="size({0})")
        add(f"{kind} -> bool", "empty({0})", "len({0}) = 0", "size({0}) = 0")
        add(f"{kind} -> str", "array_to_string({0}, '-')", spark="array_join(CAST({0} AS ARRAY<STRING>), '-')")
        add(pair, "flatten([{0}, {1}])", spark="flatten(array({0}, {1}))")
        add(f"{item} small -> {kind}", "array_repeat({0}, {1})", None)
        add(pair, "array_union({0}, {1})", None)
        add(pair, "array_except({0}, {1})", None)
        add(
            pair,
            "array_sort(array_intersect({0}, {1}), 'ASC', 'NULLS LAST')",
            None,
            "array_sort(array_intersect({0}, {1}))",
        )
        add(two, "array_remove_all({0}, {1})", None, "array_remove({0}, {1})")
    others = "list_filter({0}, x -> x IS DISTINCT FROM 1)"
    add("ints -> ints", "array_remove_n({0}, 1, 9)", others, "array_remove({0}, 1)")
    add("int int -> ints", "array_remove([0, {0}, {1}], 0)", "[{0}, {1}]", "array({0}, {1})")
    for ours in ["array_replace_all({0}, 1, {1})", "array_replace_n({0}, 1, {1}, 9)"]:
        add("ints small -> ints", ours, "list_transform({0}, x -> if(x = 1, {1}, x))", None)
    add("int int -> ints", "array_replace([0, {0}], 0, {1})", "[{1}, {0}]", "array({1}, {0})")
    add("ints -> int", "array_positions({0}, 3)[1]", "list_position({0}, 3)", "nullif(array_position({0}, 3), 0)")
    add("ints -> ints", "array_resize({0}, 2, 0)", "list_resize({0}, 2, 0)", None)
    add("int int -> int", "array_dims([{0}, {1}])[1] + array_ndims([{0}])", "3", "3")
    add("int str -> str", "arrays_zip([{0}], [{1}])[1]['2']", "{1}", "{1}")
    # It is PostgreSQL's function, in which the empty text has no parts.
    add(
        "str -> strs",
        "string_to_array({0}, ',')",
        "list_filter(string_split({0}, ','), lambda part: {0} <> '')",
        "filter(split({0}, ','), part -> {0} <> '')",
    )
    add("small -> ints", "generate_series(0, {0})", spark="sequence(0, {0})")
    add("small -> ints", "range(0, {0} + 1)", spark="sequence(0, {0})")
    vectors = "[{0} + 1, 2], [3, {1} + 1]"
    for ours, duckdb in {"array_distance": "list_distance", "inner_product": "list_inner_product"}.items():
        add("small small -> dbl", f"{ours}({vectors})", f"{duckdb}({vectors})", None)
    add("small small -> dbl", f"1 - cosine_distance({vectors})", f"list_cosine_similarity({vectors})", None)
    add("small -> dbl", "array_normalize([{0}, 4])[2]", "4 / sqrt({0} * {0} + 16)", "4 / sqrt({0} * {0} + 16)")


for group in [arithmetic, doubles, casts, conditions, texts, times, documents, lists]:
    group()
