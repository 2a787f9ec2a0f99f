//! The steps of a run that rewrite files: conversions, fills and purges, with late writers and undoing.

use std::sync::Arc;

use iceberg::arrow::schema_to_arrow_schema;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::Value;

use super::filter::Filter;
use super::run::{Audience, Run};
use super::table::{Cell, Field};
use crate::lake::batch_of;
use crate::reading::forge::Forge;

/// An expression, whose routes are those of the table before the statement.
enum Using {
    Field(Vec<usize>),
    /// The values for where the filter is true, false and unknown.
    Case(Filter, [Cell; 3]),
}

impl Using {
    fn random(rng: &mut StdRng, root: &Field, target: &Field) -> Self {
        let filter = Filter::random(rng, root, &root.single_routes(), 1);
        Self::Case(filter, [(); 3].map(|()| target.random_cell(rng, 0.2)))
    }

    fn sql(&self, root: &Field, target: &Field) -> String {
        match self {
            Self::Field(route) => root.path(route),
            Self::Case(filter, cells) => {
                let ([yes, no, unknown], filter) =
                    (cells.each_ref().map(|cell| target.sql(cell)), filter.sql(root, ""));
                format!("CASE WHEN {filter} THEN {yes} WHEN NOT ({filter}) THEN {no} ELSE {unknown} END")
            }
        }
    }

    fn value(&self, row: &Cell) -> Cell {
        match self {
            Self::Field(route) => row.at(route).clone(),
            Self::Case(filter, cells) => cells[filter.test(row).map_or(2, |passes| usize::from(!passes))].clone(),
        }
    }
}

impl Run {
    /// To any primitive type, or to the type that it has, which gives each field below it a new ID.
    pub async fn convert(&mut self) {
        let route = self.root.single_routes().choose(&mut self.rng).unwrap().clone();
        let (before, old) = (self.root.clone(), self.root.at(&route).clone());
        let (new, using) = if self.rng.random_bool(0.3) {
            (old.clone(), Using::Field(route.clone()))
        } else {
            let new = Field { required: old.required, ..Field::primitive(&mut self.rng, &old.name) };
            let using = Using::random(&mut self.rng, &before, &new);
            (new, using)
        };
        let (path, schema) = (before.path(&route), Forge::new(&self.lake, &self.name).current_schema());
        let ty = new.type_sql();
        let step = format!("ALTER COLUMN {path} TYPE {ty} USING {}", using.sql(&before, &new));
        let undo = self.undo_of(&step).await;
        if !self.rewrite(step).await {
            return;
        }
        let mut old_rows = self.rows.clone();
        *self.root.at_mut(&route) = new.derived();
        self.assign(0, &route, |row, _| using.value(row));
        if !old.required && self.rng.random_bool(0.4) {
            let first = self.rows.len();
            old_rows.extend(self.write_late(&before, schema).await);
            self.catch_up(first, &route, &using).await;
        }
        if self.rng.random_bool(0.4) {
            self.undo(&undo, &route, old, old_rows, &using).await;
        }
    }

    /// Adds a field that has values from the start.
    pub async fn add_filled(&mut self, parent: &[usize]) {
        let Some(name) = self.free_name(parent) else { return };
        let (before, schema) = (self.root.clone(), Forge::new(&self.lake, &self.name).current_schema());
        let new = Field::primitive(&mut self.rng, name);
        let (using, path) = (Using::random(&mut self.rng, &before, &new), self.child_path(parent, name));
        let not_null = if new.required { " NOT NULL" } else { "" };
        let step = format!("ADD COLUMN {path} {}{not_null} USING {}", new.type_sql(), using.sql(&before, &new));
        self.must_alter(step).await;
        let (route, is_required) = ([parent, &[before.at(parent).children.len()]].concat(), new.required);
        self.edit_structs(parent, |cells| cells.push(Cell::Null));
        self.root.at_mut(parent).children.push(new.derived());
        self.assign(0, &route, |row, _| using.value(row));
        if !is_required && self.rng.random() {
            let first = self.rows.len();
            self.write_late(&before, schema).await;
            self.edit_structs(parent, |cells| cells.resize(route[parent.len()] + 1, Cell::Null));
            self.catch_up(first, &route, &using).await;
        }
    }

    pub async fn fill(&mut self) {
        let routes = self.root.single_routes().into_iter().filter(|route| self.root.at(route).is_primitive());
        let Some(route) = routes.choose(&mut self.rng) else { return };
        let field = self.root.at(&route);
        let using = Using::random(&mut self.rng, &self.root, field);
        self.must_alter(format!("FILL COLUMN {} USING {}", self.root.path(&route), using.sql(&self.root, field))).await;
        self.assign(0, &route, |row, old| if *old == Cell::Null { using.value(row) } else { old.clone() });
    }

    /// A restore shows whether any value is left, in a file or in its partition.
    pub async fn purge(&mut self, parent: &[usize], position: usize) {
        let route = [parent, &[position]].concat();
        let (path, &Field { required, default, .. }) = (self.root.path(&route), self.root.at(&route));
        let is_at_once = self.rng.random();
        let drop = format!("DROP COLUMN {path}{}", if is_at_once { " PURGE" } else { "" });
        if required || self.root.at(&route).has_derived() || !self.rewrite(drop).await {
            return;
        }
        if !is_at_once {
            self.must_alter(format!("PURGE COLUMN {path}")).await;
        }
        self.must_alter(format!("RESTORE COLUMN {path}")).await;
        self.assign(0, &route, |_, _| default.map_or(Cell::Null, Cell::Rank));
        self.move_first(parent, position).await;
    }

    /// False if the layout, or the audience, stands in its way.
    async fn rewrite(&mut self, step: String) -> bool {
        let Err(refusal) = self.alter(step.clone()).await else { return true };
        let is_for_java = self.audience == Audience::Java && refusal.contains("breaks_readers");
        let is_for_layout =
            ["is not defined for", "It is used by", "In format 1"].iter().any(|cause| refusal.contains(cause));
        assert!(is_for_java || is_for_layout, "{};\n{step}\n{refusal}", self.log.join(";\n"));
        false
    }

    /// Gives the field at `route` new values, from the row `first` on. `value` gets the row and the old value.
    fn assign(&mut self, first: usize, route: &[usize], value: impl Fn(&Cell, &Cell) -> Cell) {
        for row in &mut self.rows[first..] {
            let old = row.clone();
            self.root.cells(row, route).into_iter().for_each(|cell| *cell = value(&old, cell));
        }
    }

    /// Appends rows as a writer does that still has the schema `before`, and gives them.
    async fn write_late(&mut self, before: &Field, schema: Value) -> Vec<Cell> {
        if self.format_version == 1 {
            return vec![];
        }
        let rows = (0..3).map(|_| before.random_cell(&mut self.rng, 0.2)).collect_vec();
        let json = rows.iter().map(|row| before.json(row)).collect_vec();
        let schema = Arc::new(schema_to_arrow_schema(&serde_json::from_value(schema).unwrap()).unwrap());
        let forge = Forge::new(&self.lake, &self.name);
        forge.commit(&forge.data(&batch_of(schema, &json))).await;
        self.log.push(format!("-- insert late {}", Value::from(json)));
        self.rows.extend(rows.clone());
        rows
    }

    /// The rows from `first` on are late: they read NULL, and then what `using` gives.
    async fn catch_up(&mut self, first: usize, route: &[usize], using: &Using) {
        let late = self.rows.clone();
        self.assign(first, route, |_, _| Cell::Null);
        self.check_all().await;
        self.rows = late;
        self.must_alter("CATCH UP".into()).await;
        self.assign(first, route, |row, _| using.value(row));
        let again = self.lake.rows(&format!("EXPLAIN MIGRATION ALTER TABLE {} CATCH UP", self.name)).await;
        assert_eq!(again, "", "{}", self.log.join(";\n"));
    }

    /// The steps that the plan itself gives to take `step` back.
    async fn undo_of(&self, step: &str) -> String {
        let plan = self.lake.json(&format!("EXPLAIN MIGRATION VERBOSE ALTER TABLE {} {step}", self.name)).await;
        let prefix = format!("ALTER TABLE default.{} ", self.name);
        plan.iter().rev().filter_map(|row| row["undo_sql"].as_str()?.strip_prefix(&prefix)).join(", ")
    }

    /// The rows of before the conversion come back exactly. Those written since keep their values if a cast leads back.
    async fn undo(&mut self, steps: &str, route: &[usize], old: Field, old_rows: Vec<Cell>, using: &Using) {
        self.check_all().await;
        if !old.required && !old.has_derived() && self.rng.random() {
            self.insert().await;
            if let Using::Case(..) = using {
                self.assign(old_rows.len(), route, |_, _| Cell::Null);
            }
        }
        self.must_alter(steps.into()).await;
        self.rows.splice(..old_rows.len(), old_rows);
        *self.root.at_mut(route) = old;
    }
}
