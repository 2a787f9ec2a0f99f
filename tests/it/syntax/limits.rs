//! Input at and past the limits, on the small stack of a test's thread.

use datafusion_evolve::{Step, Target};

fn nested(open: &str, close: &str, depth: usize) -> String {
    format!("c {}INT{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn types_nest_a_hundred_deep_and_no_deeper() {
    for (open, close) in [("STRUCT<s ", ">"), ("ARRAY<", ">"), ("MAP<INT, ", ">"), ("", "[]")] {
        let deepest = Target::parse(&nested(open, close, 100)).unwrap();
        assert_eq!(Target::parse(&deepest.to_sql("t")).unwrap().columns(), deepest.columns());
        for depth in [101, 50_000] {
            let error = Target::parse(&nested(open, close, depth)).unwrap_err().to_string();
            assert!(error.contains("more than 100 levels deep"), "{error}");
        }
    }
    let mixed = Target::parse(&nested("ARRAY<", ">[]", 51)).unwrap_err().to_string();
    assert!(mixed.contains("more than 100 levels deep"), "{mixed}");
    let path = Step::parse(&format!("DROP COLUMN {}a", "a.".repeat(50_000))).unwrap_err().to_string();
    assert!(path.contains("more than 100 levels deep"), "{path}");
}

#[test]
fn a_list_has_a_hundred_thousand_fields_and_no_more() {
    let widest: String = (0..100_000).map(|number| format!("c{number} INT,")).collect();
    assert_eq!(Target::parse(&widest).unwrap().columns().len(), 100_000);
    let error = Target::parse(&format!("{widest} last INT")).unwrap_err().to_string();
    assert!(error.contains("more than 100000 fields"), "{error}");
}
