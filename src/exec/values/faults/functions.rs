//! The wrong values for which the table replaces one of DataFusion's casts, operators or functions.

#[test]
fn datafusion_still_has_the_faults() {
    let faults = [
        ("CAST('' AS DECIMAL(9, 2))", "0.00"),
        ("CAST(1e39 AS FLOAT)", "inf"),
        ("CAST(1.1 AS DECIMAL(38, 18))", "1.100000000000000128"),
        ("9223372036854775807 + 1", "-9223372036854775808"),
        ("ceil(CAST(5 AS DECIMAL(9, 0)) / CAST(1048576 AS DECIMAL(9, 0)))", "0.0000"),
        ("trunc(1.15, 2)", "1.14"),
        ("substr('4111111111111234', -4)", "4111111111111234"),
        ("replace('ab', '', '-')", "-a-b-"),
        ("regexp_replace('ab', '(a)', '$1_')", "b"),
        ("DATE '2024-01-31' + INTERVAL '12 hours'", "2024-01-31"),
        ("to_date('31/01/24', '%d/%m/%Y')", "0024-01-31"),
    ];
    let found = faults.map(|(expression, _)| (expression, super::by_datafusion(&format!("SELECT {expression}"))));
    assert_eq!(found, faults.map(|(expression, wrong)| (expression, wrong.to_owned())));
}
