//! One random run: each step is done to a real table and to the model.

use datafusion::prelude::SessionConfig;
use datafusion_evolve::Error;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::Value;

use super::table::{Cell, Field, Kind};
use crate::lake::Lake;
use crate::reading::forge::{Forge, with_ids};

const STEPS: usize = 28;
/// Few, so that names are often reused.
const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];

/// Who must be able to read the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Ours,
    /// Rules out the changes that are known to break it.
    Java,
}

pub struct Run {
    pub lake: Lake,
    pub name: String,
    pub rng: StdRng,
    pub audience: Audience,
    pub format_version: u8,
    pub root: Field,
    pub rows: Vec<Cell>,
    partition_names: Vec<String>,
    /// The statements so far.
    pub log: Vec<String>,
}

impl Run {
    pub async fn play(lake: &Lake, seed: u64, audience: Audience) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        // Small batches make many row groups and pages.
        let config = SessionConfig::new().with_batch_size(*[1, 3, 8192].choose(&mut rng).unwrap());
        let config = config.with_target_partitions(rng.random_range(1..=3)).with_repartition_file_min_size(1);
        let children = NAMES[..4].iter().map(|name| Field::random(&mut rng, name, 0)).collect();
        let mut run = Self {
            lake: lake.clone().with_config(config),
            name: format!("t{seed}"),
            format_version: rng.random_range(1..=3),
            root: Field {
                name: String::new(),
                kind: Kind::Struct,
                required: true,
                default: None,
                is_derived: false,
                children,
            },
            rows: vec![],
            partition_names: vec![],
            log: vec![],
            rng,
            audience,
        };
        run.create().await;
        for _ in 0..STEPS {
            run.step().await;
            let (sql, expected) = run.query(true);
            run.check(&sql, &expected).await;
        }
        run.check_all().await;
        run
    }

    async fn create(&mut self) {
        let columns = self.root.type_sql();
        let sql = format!(
            "CREATE TABLE {} ({}) TBLPROPERTIES ('format-version' = '{}', 'write.metadata.metrics.default' = '{}',
             'write.parquet.row-group-size-bytes' = '{}', 'write.parquet.page-row-limit' = '2')",
            self.name,
            &columns["STRUCT<".len()..columns.len() - 1],
            self.format_version,
            ["none", "counts", "truncate(2)", "truncate(16)", "full"].choose(&mut self.rng).unwrap(),
            [1, 1 << 20].choose(&mut self.rng).unwrap(),
        );
        self.lake.run(&sql).await;
        self.log.push(sql);
    }

    async fn step(&mut self) {
        let route = self.root.routes().choose(&mut self.rng).unwrap().clone();
        let (position, parent) = route.split_last().map(|(position, parent)| (*position, parent.to_vec())).unwrap();
        let is_named = self.root.at(&parent).kind == Kind::Struct;
        match self.rng.random_range(0..29) {
            0..=2 if is_named => self.add(&parent).await,
            3..=4 if is_named && self.root.at(&parent).children.len() > 1 => self.drop(&parent, position).await,
            5..=6 if is_named => self.rename(&parent, position).await,
            7 if is_named => self.move_first(&parent, position).await,
            8..=9 => self.widen().await,
            10..=11 => self.toggle_required(&route).await,
            12..=13 => self.change_layout().await,
            14 if self.format_version < 3 => {
                self.format_version += 1;
                self.must_alter(format!("SET TBLPROPERTIES ('format-version' = '{}')", self.format_version)).await;
            }
            15 if self.format_version > 1 && !self.rows.is_empty() => self.delete().await,
            16..=17 if is_named && self.root.at(&parent).children.len() > 1 => self.restore(&parent, position).await,
            18..=20 => self.convert().await,
            21 if is_named && self.root.is_single(&route) => self.add_filled(&parent).await,
            22 => self.fill().await,
            23..=24 if is_named && self.root.at(&parent).children.len() > 1 => self.purge(&parent, position).await,
            _ => self.insert().await,
        }
    }

    /// The refusal, if the change is blocked.
    pub async fn alter(&mut self, steps: String) -> Result<(), String> {
        let allow = if self.audience == Audience::Ours { "breaks_readers, " } else { "" };
        let sql = format!("ALTER TABLE {} {steps} ALLOW ({allow}loses_values)", self.name);
        match self.lake.try_run(&sql).await {
            Ok(_) => self.log.push(sql),
            Err(error @ Error::Blocked(_)) => return Err(error.to_string()),
            Err(error) => panic!("{};\n{sql}\n{error}", self.log.join(";\n")),
        }
        Ok(())
    }

    pub async fn must_alter(&mut self, steps: String) {
        self.alter(steps).await.unwrap_or_else(|refusal| panic!("{};\n{refusal}", self.log.join(";\n")));
    }

    /// Edits the fields of each non-null value of the struct at `route`.
    pub fn edit_structs(&mut self, route: &[usize], edit: impl Fn(&mut Vec<Cell>)) {
        for cell in self.rows.iter_mut().flat_map(|row| self.root.cells(row, route)) {
            if let Cell::Many(fields) = cell {
                edit(fields);
            }
        }
    }

    pub fn child_path(&self, parent: &[usize], name: &str) -> String {
        if parent.is_empty() { name.into() } else { format!("{}.{name}", self.root.path(parent)) }
    }

    pub async fn insert(&mut self) {
        let nulls = *[0.0, 0.0, 0.2, 0.7].choose(&mut self.rng).unwrap();
        let rows = (0..self.rng.random_range(1..8)).map(|_| self.root.random_cell(&mut self.rng, nulls)).collect_vec();
        let json = rows.iter().map(|row| self.root.json(row)).collect_vec();
        self.log.push(format!("-- insert {}", Value::from(json.clone())));
        self.lake.insert(&self.name, &json).await;
        self.rows.extend(rows);
    }

    /// Deletes by equality, as a streaming writer would.
    async fn delete(&mut self) {
        let columns = self.root.children.iter().enumerate();
        let keys =
            columns.filter(|(_, field)| matches!(field.kind, Kind::Int | Kind::Long | Kind::Date | Kind::Decimal(_)));
        let Some((position, field)) = keys.choose(&mut self.rng) else { return };
        let key = self.rows.choose(&mut self.rng).unwrap().at(&[position]).clone();
        let literal = if let Cell::Rank(rank) = key { field.literal(rank) } else { "NULL".into() };
        let value =
            self.lake.run(&format!("SELECT CAST({literal} AS {})", field.type_sql())).await[0].column(0).clone();
        let forge = Forge::new(&self.lake, &self.name);
        let id = forge.current_schema()["fields"][position]["id"].as_i64().unwrap() as i32;
        forge.commit(&forge.equality_deletes(&[id], &with_ids([(id, &*field.name, value)]))).await;
        self.log.push(format!("-- delete {} = {literal}", field.name));
        self.rows.retain(|row| *row.at(&[position]) != key);
    }

    pub fn free_name(&self, parent: &[usize]) -> Option<&'static str> {
        NAMES.into_iter().find(|name| self.root.at(parent).children.iter().all(|field| field.name != *name))
    }

    async fn add(&mut self, parent: &[usize]) {
        let Some(name) = self.free_name(parent) else { return };
        let field = Field { required: false, ..Field::random(&mut self.rng, name, parent.len() as u32 + 1) };
        let has_default = self.format_version == 3 && field.is_primitive() && self.rng.random();
        let default = has_default.then(|| field.random_rank(&mut self.rng));
        let clause = default.map(|rank| format!(" DEFAULT {}", field.literal(rank))).unwrap_or_default();
        self.must_alter(format!("ADD COLUMN {} {}{clause}", self.child_path(parent, name), field.type_sql())).await;
        self.edit_structs(parent, |cells| cells.push(default.map_or(Cell::Null, Cell::Rank)));
        self.root.at_mut(parent).children.push(Field { default, ..field });
    }

    /// A column that the layout uses cannot be dropped, so the layout may go with it.
    async fn drop(&mut self, parent: &[usize], position: usize) {
        let drop = format!("DROP COLUMN {}", self.root.path(&[parent, &[position]].concat()));
        if self.alter(drop.clone()).await.is_err() {
            let unpartition = self.partition_names.iter().map(|name| format!("DROP PARTITION FIELD {name}, ")).join("");
            if self.alter(format!("{unpartition}WRITE UNORDERED, {drop}")).await.is_err() {
                return;
            }
            self.partition_names.clear();
        }
        self.edit_structs(parent, |cells| std::mem::drop(cells.remove(position)));
        self.root.at_mut(parent).children.remove(position);
    }

    /// Drops an optional field, inserts rows without it, and brings it back.
    async fn restore(&mut self, parent: &[usize], position: usize) {
        let route = [parent, &[position]].concat();
        let (path, &Field { required, default, .. }) = (self.root.path(&route), self.root.at(&route));
        if required || self.root.at(&route).has_derived() || self.alter(format!("DROP COLUMN {path}")).await.is_err() {
            return;
        }
        let old_rows = self.rows.len();
        self.insert().await;
        for cell in self.rows[old_rows..].iter_mut().flat_map(|row| self.root.cells(row, &route)) {
            *cell = default.map_or(Cell::Null, Cell::Rank);
        }
        self.must_alter(format!("RESTORE COLUMN {path}")).await;
        self.move_first(parent, position).await;
    }

    /// Takes a random name, and hands the old one to the sibling that had it.
    async fn rename(&mut self, parent: &[usize], position: usize) {
        let old = self.root.at(parent).children[position].name.clone();
        let new = *NAMES.iter().filter(|name| **name != old).choose(&mut self.rng).unwrap();
        let holder = self.root.at(parent).children.iter().position(|field| field.name == new);
        let rename = |from: &str, to: &str| format!("RENAME COLUMN {} TO {to}", self.child_path(parent, from));
        let steps = match holder {
            Some(_) => [rename(new, "spare"), rename(&old, new), rename("spare", &old)].join(", "),
            None => rename(&old, new),
        };
        self.must_alter(steps).await;
        let siblings = &mut self.root.at_mut(parent).children;
        siblings[position].name = new.into();
        holder.into_iter().for_each(|holder| siblings[holder].name = old.clone());
    }

    pub async fn move_first(&mut self, parent: &[usize], position: usize) {
        self.must_alter(format!("ALTER COLUMN {} FIRST", self.root.path(&[parent, &[position]].concat()))).await;
        self.edit_structs(parent, |cells| cells[..=position].rotate_right(1));
        self.root.at_mut(parent).children[..=position].rotate_right(1);
    }

    async fn widen(&mut self) {
        let wider = |route: Vec<usize>| match self.root.at(&route).kind {
            Kind::Int => Some((route, Kind::Long)),
            Kind::Float => Some((route, Kind::Double)),
            Kind::Decimal(digits @ ..30) => Some((route, Kind::Decimal(digits + 8))),
            _ => None,
        };
        let Some((route, kind)) = self.root.routes().into_iter().filter_map(wider).choose(&mut self.rng) else {
            return;
        };
        self.root.at_mut(&route).kind = kind;
        self.must_alter(format!("ALTER COLUMN {} TYPE {}", self.root.path(&route), self.root.at(&route).type_sql()))
            .await;
    }

    async fn toggle_required(&mut self, route: &[usize]) {
        let (path, was_required) = (self.root.path(route), self.root.at(route).required);
        let cells = self.rows.iter_mut().flat_map(|row| self.root.cells(row, route));
        let nulls = cells.filter(|cell| **cell == Cell::Null).count();
        match self.alter(format!("ALTER COLUMN {path} {} NOT NULL", if was_required { "DROP" } else { "SET" })).await {
            Ok(()) if nulls == 0 => self.root.at_mut(route).required = !was_required,
            Err(refusal)
                if refusal.contains(&if nulls > 0 { format!("has {nulls} null") } else { "missing from".into() }) => {}
            outcome => panic!("{};\n{path} has {nulls} nulls, but: {outcome:?}", self.log.join(";\n")),
        }
    }

    async fn change_layout(&mut self) {
        let sources = self.root.routes().into_iter();
        let sources = sources.filter(|route| self.root.is_single(route) && self.root.at(route).is_primitive());
        let Some(route) = sources.choose(&mut self.rng) else { return };
        let transforms: &[&str] = match self.root.at(&route).kind {
            Kind::Int | Kind::Long => &["@", "bucket(3, @)", "truncate(1500, @)"],
            Kind::Decimal(_) => &["@", "bucket(3, @)", "truncate(100, @)"],
            Kind::Text => &["@", "bucket(3, @)", "truncate(1, @)"],
            Kind::Date => &["@", "bucket(3, @)", "year(@)", "month(@)", "day(@)"],
            Kind::Timestamp => &["@", "bucket(3, @)", "year(@)", "month(@)", "day(@)", "hour(@)"],
            _ => &["@"],
        };
        let term = transforms.choose(&mut self.rng).unwrap().replace('@', &self.root.path(&route));
        if self.rng.random_bool(0.25) {
            return self.must_alter(format!("WRITE ORDERED BY ({term} DESC)")).await;
        }
        // Dropping all old fields first keeps the new one from repeating any.
        let name = format!("p{}", self.log.len());
        let drops =
            std::mem::take(&mut self.partition_names).into_iter().map(|name| format!("DROP PARTITION FIELD {name}"));
        self.must_alter(drops.chain([format!("ADD PARTITION FIELD {term} AS {name}")]).join(", ")).await;
        self.partition_names.push(name);
    }
}
