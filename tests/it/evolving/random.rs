//! Random nested tables, and random changes to them.

use datafusion_evolve::{Column, Constant, Definition, PartitionTerm, Path, SortTerm, Target, Term, Transform, Type};
use rand::prelude::*;

pub struct Random {
    rng: StdRng,
    names: usize,
    /// Leaves out widening and upgrades, which cannot be undone.
    pub reversible: bool,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), names: 0, reversible: false }
    }

    pub fn table(&mut self) -> Definition {
        let format = self.rng.random_range(if self.reversible { 2 } else { 1 }..=3);
        let columns = self.columns(3, format);
        Definition::create(&self.with_layout(columns, format)).unwrap()
    }

    /// A target with `table`'s columns changed at random. Those that are to stay keep their `id`.
    pub fn change(&mut self, table: &Definition) -> Target {
        let upgrade = !self.reversible && self.one_in(5);
        let format = if upgrade { self.rng.random_range(table.format_version..=3) } else { table.format_version };
        let columns = self.changed(&table.schema.columns, 3, format);
        self.with_layout(columns, format)
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.rng.random_ratio(1, chances)
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("{}{}", ["c", "Col", "a b", "é", "q\"", "x.y"].choose(&mut self.rng).unwrap(), self.names)
    }

    fn columns(&mut self, depth: u32, format: u8) -> Vec<Column> {
        (0..self.rng.random_range(1..5)).map(|_| self.column(depth, format)).collect()
    }

    fn column(&mut self, depth: u32, format: u8) -> Column {
        let column = Column::new(self.name(), self.ty(depth, format)).with_required(self.one_in(3));
        self.annotate(column, format)
    }

    fn annotate(&mut self, mut column: Column, format: u8) -> Column {
        column.comment = self.one_in(3).then(|| self.name());
        if format == 3 && matches!(column.ty, Type::Int | Type::Long) && self.one_in(2) {
            return column.with_default(&Constant::Number(self.rng.random_range(-9..9).to_string())).unwrap();
        }
        column
    }

    fn ty(&mut self, depth: u32, format: u8) -> Type {
        use Type::*;
        let leaves = [Int, Long, Float, String, Date, Timestamptz, Decimal { precision: 9, scale: 2 }];
        match self.rng.random_range(0..if depth == 0 { 5 } else { 9 }) {
            5 | 6 => Struct(self.columns(depth - 1, format)),
            7 => Type::list(self.ty(depth - 1, format), self.one_in(2)),
            8 => Type::map(self.ty(0, format), self.ty(depth - 1, format), self.one_in(2)),
            _ => leaves.choose(&mut self.rng).unwrap().clone(),
        }
    }

    fn changed(&mut self, columns: &[Column], depth: u32, format: u8) -> Vec<Column> {
        let mut changed = vec![];
        for old in columns {
            let mut column = self.retyped(old, depth, format);
            if self.one_in(4) {
                column = self.annotate(column, format);
            }
            if self.one_in(5) {
                column.name = self.name();
                column = column.renamed_from(old.name.as_str());
            }
            changed.extend((!self.one_in(6)).then_some(column));
        }
        if self.one_in(3) {
            changed.shuffle(&mut self.rng);
        }
        while changed.is_empty() || self.one_in(3) {
            changed.insert(self.rng.random_range(0..=changed.len()), self.column(depth, format));
        }
        changed
    }

    fn retyped(&mut self, old: &Column, depth: u32, format: u8) -> Column {
        let (mut column, widens) = (old.clone(), !self.reversible && self.one_in(3));
        column.required ^= self.one_in(6);
        match &mut column.ty {
            Type::Struct(fields) => *fields = self.changed(fields, depth.saturating_sub(1), format),
            Type::List(element) => **element = self.retyped(element, depth.saturating_sub(1), format),
            Type::Map(entry) => entry[1] = self.retyped(&entry[1], depth.saturating_sub(1), format),
            ty @ Type::Int if widens => *ty = Type::Long,
            ty @ Type::Float if widens => *ty = Type::Double,
            Type::Decimal { precision, .. } if widens => *precision += 1,
            _ => {}
        }
        column
    }

    fn with_layout(&mut self, columns: Vec<Column>, format: u8) -> Target {
        let (mut partitioning, mut order, mut key) = (vec![], vec![], vec![]);
        for (names, column, required) in leaves(&columns, &[], true) {
            let transform = match column.ty {
                Type::Float | Type::Double => continue,
                _ if self.one_in(3) => Transform::Identity,
                Type::Date | Type::Timestamptz => Transform::Month,
                _ if self.one_in(2) => Transform::Truncate(4),
                _ => Transform::Bucket(self.rng.random_range(2..4)),
            };
            let term = Term { transform, source: Path::new(names) };
            key.extend((required && self.one_in(2)).then(|| term.source.clone()));
            if self.one_in(3) {
                order.push(SortTerm { term: term.clone(), descending: self.one_in(2), nulls_first: self.one_in(2) });
            }
            if self.one_in(2) {
                partitioning.push(PartitionTerm { term, name: self.one_in(4).then(|| self.name().as_str().into()) });
            }
        }
        let mut target = Target::new(columns).partitioned_by(partitioning).sorted_by(order).primary_key(key);
        for key in ["owner", "tier", "comment"] {
            if self.one_in(2) {
                target = target.property(key, self.rng.random_range(0..3).to_string());
            }
        }
        target.property("format-version", format.to_string()).drop_other_properties(true)
    }
}

/// The primitive fields outside lists and maps, each with its path and whether all on the path is required.
fn leaves<'a>(columns: &'a [Column], parent: &[String], required: bool) -> Vec<(Vec<String>, &'a Column, bool)> {
    let each = columns.iter().flat_map(|column| {
        let (path, required) = ([parent, std::slice::from_ref(&column.name)].concat(), required && column.required);
        match &column.ty {
            Type::Struct(fields) => leaves(fields, &path, required),
            Type::List(_) | Type::Map(_) => vec![],
            _ => vec![(path, column, required)],
        }
    });
    each.collect()
}
