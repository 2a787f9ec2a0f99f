//! For random tables and changes: a saved plan leads to the schema file, and its undo leads back.

use datafusion_evolve::{Definition, Hazard, Session, Target, Transform};

use super::{apply, plan, session_with, steps};
use crate::evolving::random::Random;
use crate::lake::Lake;

const SEEDS: u64 = 25;

async fn state(session: &Session, table: &str) -> Definition {
    let mut definition = session.definition(table).await.unwrap();
    definition.properties.retain(|key, _| !key.starts_with("evolve."));
    // Format 1 keeps a removed partition field as a void one, and gives one that comes back a new ID.
    definition.partitioning.retain(|field| field.transform != Transform::Void);
    definition.partitioning.sort_by_key(|field| (field.source_id, format!("{:?}", field.transform)));
    if definition.format_version == 1 {
        definition.partitioning.iter_mut().for_each(|field| (field.field_id, field.name) = (0, String::new()));
    }
    definition
}

#[tokio::test]
async fn a_saved_plan_reaches_its_schema_file_and_its_undo_the_old_definition() {
    let lake = Lake::disk();
    let session = session_with(&lake, "").await;
    for seed in 0..SEEDS {
        let (mut random, table) = (Random::new(seed), format!("t{seed}"));
        random.reversible = seed % 3 > 0;
        apply(&session, &plan(&session, &Target::from(&random.table()).to_sql(&table)).await.to_sql().unwrap()).await;
        for _ in 0..2 {
            let before = state(&session, &table).await;
            let target = random.change(&before).allow(Hazard::DropColumn, []).allow(Hazard::BreaksReaders, []);
            let (schema, context) = (target.to_sql(&table), format!("seed {seed}"));
            let planned = plan(&session, &schema).await;
            let (saved, undo) = (planned.to_sql().unwrap(), planned.undo_sql().unwrap());
            assert_eq!(steps(&apply(&session, &saved).await), steps(&planned), "{context}");
            assert_eq!(steps(&plan(&session, &schema).await), [""; 0], "{context}");
            apply(&session, &undo).await;
            let is_whole = !undo.contains("Cannot be undone");
            assert!(is_whole || !random.reversible, "{context}\n{undo}");
            assert_eq!(state(&session, &table).await == before, is_whole, "{context}\n{saved}\n{undo}");
        }
    }
}
