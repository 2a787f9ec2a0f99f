//! The differ alone: two definitions in, typed steps out. No session and no I/O.

use datafusion_evolve::{Definition, Result, Step, Target, Type, diff};

fn main() -> Result<()> {
    let current = Definition::create(&Target::parse("id INT NOT NULL, address STRUCT<city STRING>")?)?;
    let wanted = Definition::create(&Target::parse("id BIGINT NOT NULL, address STRUCT<city STRING, zip STRING>")?)?;

    let target = Target::from(&wanted);
    let steps = diff(&current, &target)?;
    println!("{};", Step::to_sql("customers", &steps));
    assert_eq!(steps[0], Step::ChangeType { path: "id".into(), to: Type::Long });
    assert_eq!(steps[1].to_string(), "ADD COLUMN address.zip STRING");

    // A plan judges each step, and knows what undoes it.
    let plan = current.plan(&steps)?;
    assert_eq!(plan.steps[0].undo, None);
    assert_eq!(plan.steps[1].undo, Some(Step::parse("DROP COLUMN address.zip")?));

    assert_eq!(diff(&current.apply(&steps)?, &target)?, []);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
