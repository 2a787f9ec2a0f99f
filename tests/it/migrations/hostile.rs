//! No name, value or description becomes a statement or a marker.

use datafusion_evolve::{Definition, Migration, Statement, Status, Step, Target};
use proptest::prelude::*;

use super::Repo;
use crate::syntax::arbitrary::{self, check};

/// The steps of a section, whether or not they are commented out, and whether it raises.
fn read(section: &str) -> (Vec<Step>, bool) {
    let statements = Statement::split(section).unwrap();
    assert_eq!(statements.len(), 1, "{section}");
    if !statements[0].text().starts_with("RAISE ") {
        return (Step::parse(section).unwrap(), false);
    }
    let uncommented: Vec<_> = section.lines().skip(1).map(|line| line.strip_prefix("-- ").unwrap()).collect();
    (Step::parse(&uncommented.join("\n")).unwrap(), true)
}

#[test]
fn a_file_parses_back_to_exactly_its_steps() {
    let definition = Definition::create(&Target::parse("a INT, b INT").unwrap()).unwrap();
    let mut plan = definition.plan(&[Step::DeleteColumn("a".into())]).unwrap();
    let row = plan.steps.remove(0);
    let files = (arbitrary::name(), arbitrary::text(), arbitrary::steps(), arbitrary::steps(), any::<bool>());
    check(500, files, |(table, text, up, down, blocked)| {
        let mut plan = plan.clone();
        for step in &up {
            let mut row = row.clone();
            (row.step, row.name, row.note) = (step.clone(), Some(text.clone()), Some(text.clone()));
            row.status = if blocked { Status::Blocked } else { Status::Ok };
            plan.steps.push(row);
        }
        let migration = Migration::from_plan("0001", &text, &table.to_string(), &plan).unwrap();
        let file = migration.with_down(down.clone()).unwrap().to_string();
        let (heading, rest) = file.split_once("\n-- migrate:up\n").unwrap();
        let (up_text, down_text) = rest.split_once("\n-- migrate:down\n").unwrap();
        assert!(Statement::split(heading).unwrap().is_empty() && !file.contains('\r'), "{file}");
        let (steps, raises) = read(up_text);
        assert!(steps == up && raises >= blocked, "{file}");
        assert_eq!(read(down_text).0, down, "{file}");
    });
}

#[test]
fn a_folder_gives_back_the_description_and_the_hostile_change_runs() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    check(30, (arbitrary::text(), arbitrary::text(), arbitrary::text()), |(description, name, value)| {
        let steps = [
            Step::RenameColumn { path: "a".into(), to: format!("c{name}").as_str().into() },
            Step::SetComment { path: "b".into(), comment: Some(format!("c{value}")) },
            Step::SetProperty { key: format!("k{name}"), value },
        ];
        let plan = Definition::create(&Target::parse("a INT, b INT").unwrap()).unwrap().plan(&steps).unwrap();
        let migration = Migration::from_plan("0001", &description, "t", &plan).unwrap();
        let repo = Repo::new();
        repo.write(&migration.file_name(), migration.to_string());
        runtime.block_on(async {
            let before = repo.run("CREATE TABLE t (a INT, b INT); SHOW CREATE TABLE t").await;
            let direct =
                repo.pick(&["name", "new_value"], &format!("EXPLAIN MIGRATION {}", Step::to_sql("t", &steps))).await;
            assert_eq!(repo.pick(&["name", "new_value"], "MIGRATE UP FROM 'm/'").await, direct);
            assert_eq!(repo.run("SHOW MIGRATIONS FROM 'm/'").await, [format!("0001|{description}|default.t|applied")]);
            assert_eq!(repo.run("MIGRATE DOWN FROM 'm/' TO '0000'; SHOW CREATE TABLE t").await, before);
        });
    });
}
