//! What holds for every table and every change. The law of parsing and rendering is with the syntax tests.

use datafusion_evolve::{Column, Definition, Step, Target, Transform, diff};
use itertools::Itertools;

use super::random::Random;

const SEEDS: u64 = 150;
/// Later changes meet the history that earlier ones left.
const CHANGES: usize = 4;

/// All that a definition says, without IDs and the names and order of partition fields.
fn meaning(table: &Definition) -> impl PartialEq + std::fmt::Debug + use<> {
    let path = |id| table.schema.path(id).unwrap().to_string();
    let partitioning = table.partitioning.iter().filter(|field| field.transform != Transform::Void);
    let order =
        table.sort_order.iter().map(|by| (path(by.source_id), by.transform.clone(), by.descending, by.nulls_first));
    (
        table.format_version,
        Target::from(table).columns().to_vec(),
        table.schema.identifier_ids.iter().map(|id| path(*id)).sorted().collect_vec(),
        partitioning.map(|field| format!("{:?} {}", field.transform, path(field.source_id))).sorted().collect_vec(),
        order.collect_vec(),
        table.properties.clone().into_iter().filter(|(key, _)| !key.starts_with("evolve.")).collect_vec(),
    )
}

fn assert_ids(wanted: &[Column], found: &[Column], highest_before: i32) {
    for (wanted, found) in wanted.iter().zip_eq(found) {
        assert!(found.id == wanted.id || (wanted.id == 0 && found.id > highest_before), "{wanted:?} is {found:?}");
        assert_ids(wanted.ty.children(), found.ty.children(), highest_before);
    }
}

#[test]
fn a_diff_leads_to_its_target_and_leaves_no_difference() {
    for seed in 0..SEEDS {
        let mut random = Random::new(seed);
        let (mut table, mut highest_id) = (random.table(), 0);
        for _ in 0..CHANGES {
            highest_id = table.schema.fields().map(|field| field.id).fold(highest_id, i32::max);
            let target = random.change(&table);
            let steps = diff(&table, &target).unwrap();
            let context = format!("seed {seed}\n{}\n{}", Target::from(&table).to_sql("t"), Step::to_sql("t", &steps));
            table = table.apply(&steps).unwrap_or_else(|error| panic!("{context}\n{error}"));
            assert_eq!(meaning(&table), meaning(&Definition::create(&target).unwrap()), "{context}");
            assert_ids(target.columns(), &table.schema.columns, highest_id);
            assert_eq!(diff(&table, &target).unwrap(), [], "{context}");
            let shown = Target::parse(&Target::from(&table).to_sql("t")).unwrap();
            assert_eq!(diff(&table, &shown).unwrap(), [], "{context}");
        }
    }
}

#[test]
fn steps_and_their_undo_give_the_same_table_with_the_same_ids() {
    for seed in 0..SEEDS {
        let mut random = Random::new(seed);
        random.reversible = true;
        let mut table = random.table();
        for _ in 0..CHANGES {
            let steps = diff(&table, &random.change(&table)).unwrap();
            let plan = table.plan(&steps).unwrap();
            let undo = plan.steps.into_iter().rev().flat_map(|row| row.undo.unwrap()).collect_vec();
            let context = format!("seed {seed}\n{}\n{}", Step::to_sql("t", &steps), Step::to_sql("t", &undo));
            let mut back =
                table.apply(&steps).unwrap().apply(&undo).unwrap_or_else(|error| panic!("{context}\n{error}"));
            let next = back.apply(&diff(&back, &random.change(&back)).unwrap()).unwrap();
            for each in [&mut back, &mut table] {
                each.properties.retain(|key, _| !key.starts_with("evolve."));
            }
            assert_eq!(back, table, "{context}");
            table = next;
        }
    }
}
