//! The table. The first row that has a function's name and takes its arguments gives the verdict, and arguments that no
//! row takes are refused. A function that a host registers is the host's affair.

use datafusion::common::Result;

use self::Verdict::{Refused, Replaced, Right};
use super::call::Call;
use super::{aggregates, arithmetic, bytes, choices, json, lists, patterns, regexes, text, times};
use crate::exec::values::typed::Typed;

/// Names with commas between them, a [signature](super::signature), and the verdict.
pub(super) struct Row(pub &'static str, pub &'static str, pub Verdict);

pub(super) enum Verdict {
    /// DataFusion's own gives the right value. The casts that it needs are ours, and must change nothing.
    Right,
    Replaced(fn(Call) -> Result<Typed>),
    /// With the way out.
    Refused(&'static str),
}

impl Row {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.0.split(',').map(str::trim)
    }
}

const TEXT_IS_NO_NUMBER: Verdict = Refused("Cast the text to the kind of number that it holds.");

#[rustfmt::skip]
pub(super) const OPERATORS: &[Row] = &[
    Row("=, !=, <, <=, >, >=, IS DISTINCT FROM, IS NOT DISTINCT FROM", "any any", Replaced(choices::compare)),
    Row("AND, OR", "boolean*", Right),
    Row("+, -, *, /, %", "exact exact", Replaced(arithmetic::exact)),
    Row("+, -, *, /, %", "number number", Replaced(arithmetic::of_floats)),
    Row("+, -, *, /, %", "number|text number|text", TEXT_IS_NO_NUMBER),
    Row("-", "number", Replaced(arithmetic::negate)),
    Row("-", "interval", Right),
    Row("+, -", "interval interval", Right),
    Row("+, -", "date integer", Replaced(times::add_days)),
    Row("+", "integer date", Replaced(times::add_days)),
    Row("+, -", "timestamp|date interval", Replaced(times::add_interval)),
    Row("+", "interval timestamp|date", Replaced(times::add_interval)),
    Row("+", "date time", Replaced(times::add_time)),
    Row("+", "time date", Replaced(times::add_time)),
    Row("-", "timestamp|date timestamp|date|text", Replaced(times::difference)),
    Row("-", "time time", Replaced(times::difference)),
    Row("+, -", "timestamp number", Refused("Name the unit, as in INTERVAL '1' DAY.")),
    Row("+, -", "time interval", Refused("It could pass midnight. Add the time to a date first.")),
    Row("&, |, BIT_XOR, <<, >>", "integer integer", Replaced(arithmetic::bitwise)),
    Row("||", "scalar scalar", Replaced(text::of_texts)),
    Row("||", "binary binary|text", Replaced(bytes::concatenate)),
    Row("||", "text binary", Replaced(bytes::concatenate)),
    Row("LIKE, ~~, ~~*, !~~, !~~*, ~, ~*, !~, !~*", "text text", Right),
    Row("@>, <@", "list list", Refused("Write array_has_all.")),
    Row("DIV", "any any", Refused("Write CAST(a / b AS BIGINT).")),
    Row("#>, #>>, #-, @@, @?, ?, ?&, ?|, :", "any any", Refused("To pick from JSON, write ->> or get_json_object.")),
];

/// DataFusion's scalar and higher-order functions, by their own names and not their aliases.
#[rustfmt::skip]
pub(super) const SCALARS: &[Row] = &[
    Row("nullif", "any any", Replaced(choices::nullif)),
    Row("greatest, least", "any any*", Replaced(choices::extreme)),
    Row("arrow_cast, arrow_try_cast, cast_to_type, try_cast_to_type", "any any", Replaced(choices::cast)),
    Row("arrow_typeof, arrow_field, arrow_metadata, with_metadata, union_extract, union_tag", "any*", Right),
    Row("version, uuid, random, pi, current_date, current_time", "", Right),

    Row("abs, signum", "exact", Replaced(arithmetic::of_sign)),
    Row("abs, isnan, iszero, ceil, floor", "float", Right),
    Row("ceil, floor", "exact", Replaced(arithmetic::round_exact)),
    Row("round, trunc", "exact integer?", Replaced(arithmetic::round_exact)),
    Row("round, trunc", "float integer?", Replaced(arithmetic::round_float)),
    Row("gcd, lcm", "integer integer", Right),
    Row("factorial", "integer", Right),
    Row("power", "number number", Replaced(arithmetic::power)),
    Row("log", "number number?", Replaced(arithmetic::logarithm)),
    Row("atan2", "number number", Replaced(arithmetic::of_doubles)),
    Row("sqrt, cbrt, exp, ln, log2, log10, degrees, radians, signum, isnan, iszero, sin, cos, tan, cot, asin, acos, atan, \
         sinh, cosh, tanh, asinh, acosh, atanh", "number", Replaced(arithmetic::of_doubles)),

    Row("upper, lower, initcap, reverse, ascii, character_length, bit_length", "scalar", Right),
    Row("btrim, ltrim, rtrim", "scalar text?", Right),
    Row("starts_with, ends_with, contains, strpos, levenshtein, find_in_set", "scalar scalar", Right),
    Row("left, right, repeat", "scalar integer", Right),
    Row("lpad, rpad", "scalar integer scalar?", Right),
    Row("split_part, substr_index", "scalar text integer", Right),
    Row("translate", "scalar text text", Right),
    Row("overlay", "scalar text integer integer?", Right),
    Row("chr", "integer", Right),
    Row("substr", "scalar integer integer?", Replaced(text::substring)),
    Row("replace", "scalar text text", Replaced(text::replace)),
    Row("concat, concat_ws", "scalar scalar*", Replaced(text::of_texts)),
    Row("concat", "list list*", Refused("To join lists, write array_concat. For their text, write to_json.")),
    Row("regexp_like, regexp_match", "text text text?", Right),
    Row("regexp_count", "text text integer? text?", Replaced(regexes::count)),
    Row("regexp_instr", "text text integer? integer? text? integer?", Right),
    Row("regexp_replace", "text text text text?", Replaced(regexes::replace)),
    Row("to_hex", "integer", Replaced(bytes::to_hex)),
    Row("md5, sha224, sha256, sha384, sha512", "text|binary", Right),
    Row("digest, encode, decode", "text|binary text", Right),

    Row("now", "", Replaced(times::now)),
    Row("make_date, make_time", "integer|text integer|text integer|text", Right),
    Row("date_part", "text timestamp|date|time|interval|text", Replaced(times::part)),
    Row("date_trunc", "text time", Right),
    Row("date_trunc", "text timestamp|date|text", Replaced(times::truncate)),
    Row("date_bin", "interval|text time time?", Right),
    Row("date_bin", "interval|text timestamp|date|text timestamp|date|text?", Replaced(times::bin)),
    Row("to_local_time", "timestamp", Replaced(times::to_local)),
    Row("from_unixtime", "integer text?", Replaced(times::from_epoch)),
    Row("to_timestamp, to_timestamp_seconds, to_timestamp_millis, to_timestamp_micros, to_timestamp_nanos", "number", Replaced(times::from_epoch)),
    Row("to_timestamp, to_timestamp_seconds, to_timestamp_millis, to_timestamp_micros, to_timestamp_nanos, to_date, to_time, \
         to_unixtime", "text text*", Replaced(patterns::parse)),
    Row("to_timestamp, to_timestamp_seconds, to_timestamp_millis, to_timestamp_micros, to_timestamp_nanos, to_date, to_time, \
         to_unixtime", "timestamp|date|time", Replaced(patterns::parse)),
    Row("to_unixtime", "integer", Right),
    Row("to_date", "number", Refused("For days since 1970, write date_from_unix_date(n). For 20240131, write to_date(CAST(n AS STRING)).")),
    Row("to_char", "timestamp|date|time text", Replaced(patterns::format)),
    Row("to_char", "interval text", Right),

    Row("struct, named_struct", "any*", Right),
    Row("get_field", "struct|map|variant any any*", Replaced(lists::field)),
    Row("map", "list list", Replaced(lists::map)),
    Row("map_keys, map_values, map_entries", "map", Right),
    Row("map_extract", "map any", Right),
    Row("make_array", "any*", Replaced(lists::alike)),
    Row("array_append", "list any", Replaced(lists::add_element)),
    Row("array_prepend", "any list", Replaced(lists::add_element)),
    Row("array_resize", "list integer any?", Replaced(lists::add_element)),
    Row("array_has, array_positions, array_remove, array_remove_all", "list any", Replaced(lists::find_element)),
    Row("array_position, array_remove_n", "list any integer?", Replaced(lists::find_element)),
    Row("array_replace, array_replace_all, array_replace_n", "list any any integer?", Replaced(lists::find_element)),
    Row("array_concat", "list list*", Replaced(lists::alike)),
    Row("array_union, array_intersect, array_except", "list list", Replaced(lists::alike)),
    Row("array_has_all, array_has_any", "list list", Replaced(lists::has_items)),
    Row("array_any_value", "list", Replaced(lists::first_value)),
    Row("array_compact, array_dims, array_ndims, array_distinct, array_max, array_min, array_pop_back, \
         array_pop_front, array_reverse, empty, flatten", "list", Right),
    Row("cardinality", "list|map", Right),
    Row("array_length, array_element", "list integer?", Right),
    Row("array_slice", "list integer integer integer?", Right),
    Row("array_sort", "list text? text?", Right),
    Row("array_repeat", "any integer", Right),
    Row("arrays_zip", "list list*", Right),
    Row("array_distance, cosine_distance, inner_product, array_normalize", "list list?", Replaced(lists::of_doubles)),
    Row("array_to_string", "list text text?", Replaced(lists::join)),
    Row("string_to_array", "text text text?", Right),
    Row("range, generate_series", "integer integer? integer?", Right),
    Row("range, generate_series", "date|timestamp date|timestamp interval", Right),
    Row("array_transform, array_filter, array_any_match", "list any", Right),
];

/// The functions that we add, and those of DataFusion's that it refuses, or gives a wrong type, while it plans.
#[rustfmt::skip]
pub(super) const ADDED: &[Row] = &[
    Row("coalesce", "any any*", Replaced(choices::coalesce)),
    Row("nvl, ifnull", "any any", Replaced(choices::coalesce)),
    Row("nvl2", "any any any", Replaced(choices::nvl2)),
    Row("nanvl", "number number", Replaced(choices::nanvl)),
    Row("element_at", "map|list any", Replaced(lists::element)),
    Row("if", "boolean any any", Replaced(choices::if_else)),
    Row("mod", "number number", Replaced(arithmetic::modulo)),
    Row("pmod", "number number", Replaced(arithmetic::positive_modulo)),
    Row("try_divide", "number number", Replaced(arithmetic::try_divide)),
    Row("try_add, try_subtract, try_multiply", "number number", Replaced(arithmetic::try_operation)),

    Row("regexp_extract, regexp_extract_all", "text text integer?", Replaced(regexes::extract)),
    Row("split", "text text integer?", Replaced(regexes::split)),
    Row("sha1, sha, base64, hex, crc32", "text|binary", Replaced(bytes::encode)),
    Row("octet_length", "scalar|binary", Replaced(bytes::length)),
    Row("hex", "integer", Replaced(bytes::to_hex)),
    Row("sha2", "text|binary integer", Replaced(bytes::sha2)),
    Row("unbase64, unhex", "text", Replaced(bytes::decode)),

    Row("try_to_timestamp, try_to_date", "text text*", Replaced(patterns::parse)),
    Row("date_add, date_sub", "date|timestamp|text integer", Replaced(times::add_days)),
    Row("add_months", "date|timestamp|text integer", Replaced(times::add_months)),
    Row("last_day", "date|timestamp|text", Replaced(times::last_day)),
    Row("datediff, date_diff", "date|timestamp|text date|timestamp|text", Replaced(times::days_between)),
    Row("year, quarter, month, day, dayofmonth, dayofyear, hour, minute, second", "timestamp|date|time|text", Replaced(times::named_part)),
    Row("from_utc_timestamp, to_utc_timestamp", "timestamp|date|text text", Replaced(times::shift_zone)),
    Row("unix_seconds, unix_millis, unix_micros", "timestamp|date", Replaced(times::to_epoch)),
    Row("unix_date", "date", Replaced(times::to_epoch)),
    Row("timestamp_seconds, timestamp_millis, timestamp_micros", "number", Replaced(times::from_epoch)),
    Row("date_from_unix_date", "integer", Replaced(times::from_days)),

    Row("get_json_object", "text|variant text", Replaced(json::pick)),
    Row("->, ->>", "text|variant text|integer", Replaced(json::pick)),
    Row("to_json", "any", Replaced(json::to_text)),
    Row("parse_json, try_parse_json", "text", Replaced(json::parse)),
];

/// DataFusion's aggregate and window functions.
#[rustfmt::skip]
pub(super) const AGGREGATES: &[Row] = &[
    Row("count, approx_distinct, min, max, array_agg, grouping, first_value, last_value", "any*", Right),
    Row("nth_value", "any integer", Right),
    Row("sum", "exact", Replaced(aggregates::sum)),
    Row("avg", "decimal", Replaced(aggregates::average)),
    Row("median", "decimal", Replaced(aggregates::median)),
    Row("sum, avg", "interval", Right),
    Row("sum, avg, median, approx_median, stddev, stddev_pop, var, var_pop", "number", Replaced(arithmetic::of_doubles)),
    Row("percentile_cont, corr, covar_pop, covar_samp, regr_avgx, regr_avgy, regr_count, regr_intercept, regr_r2, regr_slope, \
         regr_sxx, regr_sxy, regr_syy", "number number", Replaced(arithmetic::of_doubles)),
    Row("approx_percentile_cont, approx_percentile_cont_with_weight", "number number number*", Replaced(aggregates::approximate)),
    Row("bit_and, bit_or, bit_xor", "integer", Right),
    Row("bool_and, bool_or", "boolean", Right),
    Row("string_agg", "scalar text", Replaced(text::of_texts)),
    Row("row_number, rank, dense_rank, percent_rank, cume_dist", "", Right),
    Row("ntile", "integer", Right),
    Row("lag, lead", "any integer? any?", Replaced(aggregates::shifted)),
];
