//! The columns that hold every row of some CSV and JSON files, found in one pass and without keeping the rows.

use datafusion::arrow::array::{Array, StringArray};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::value::RawValue;

use super::json::{self, Object, is_null, parse, rows_in, text_of};
use super::texts::Texts;
use super::{blocking, csv};
use crate::error::Result;
use crate::evolve::model::{Column, Fit, MAX_DEPTH, MAX_FIELDS, Target, Type};
use crate::sources::file::{File, Format};
use crate::sources::walk::{Walk, typed};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// To compare the columns with a table's, which may have any type that holds the values.
    Target,
    /// To read the rows. What has no other type is text.
    Query,
}

pub(crate) struct Survey {
    rows: Seen,
    limits: Limits,
}

struct Limits {
    purpose: Purpose,
    /// The fields so far, at any depth.
    fields: usize,
}

/// The values at one place in the rows, without the nulls.
struct Seen {
    scalars: usize,
    texts: Texts,
    objects: usize,
    fields: IndexMap<String, Seen>,
    /// Whether some keys were left out of `fields`, as those of a map can be any number.
    has_more_fields: bool,
    lists: usize,
    /// The values in the lists, and their number with the nulls.
    items: Option<(Box<Seen>, usize)>,
}

impl Survey {
    pub fn new(purpose: Purpose) -> Self {
        Self { rows: Seen::new(purpose), limits: Limits { purpose, fields: 0 } }
    }

    /// Adds all the rows of a CSV or JSON file.
    pub async fn with_file(self, file: File, format: Format) -> Result<Self> {
        if format == Format::Csv {
            self.with_batches(move || csv::Rows::open(&file), Self::add_csv).await
        } else {
            let add = |survey: &mut Self, values: &mut json::Values| {
                values.next_batch()?.map_or(Ok(false), |values| survey.add_json(&values).map(|()| true))
            };
            self.with_batches(move || json::Values::open(&file), add).await
        }
    }

    /// Each batch is a task of its own, so that the work ends when nobody waits for it.
    async fn with_batches<R: Send + 'static>(
        mut self,
        open: impl FnOnce() -> Result<R> + Send + 'static,
        add_batch: fn(&mut Self, &mut R) -> Result<bool>,
    ) -> Result<Self> {
        let (mut reader, mut has_more) = (blocking(open).await?, true);
        while has_more {
            (has_more, self, reader) = blocking(move || Ok((add_batch(&mut self, &mut reader)?, self, reader))).await?;
        }
        Ok(self)
    }

    pub fn add_json(&mut self, values: &[Box<RawValue>]) -> Result<()> {
        self.rows.add(&rows_in(values)?, 0, &mut self.limits)
    }

    fn add_csv(&mut self, reader: &mut csv::Rows) -> Result<bool> {
        Walk::default().check_names(reader.header.iter().map(String::as_str))?;
        let batch = reader.next_batch()?;
        for (index, name) in reader.header.iter().enumerate() {
            let column = self.column(name);
            if let Some(cells) = batch.as_ref().map(|batch| &batch[index]) {
                column.scalars += cells.len() - cells.null_count();
                column.texts.add_cells(cells);
            }
        }
        match &batch {
            Some(batch) => self.rows.objects += batch.first().map_or(0, Array::len),
            None => reader.ambiguous_numbers().for_each(|(name, number)| self.column(name).texts.doubt(number)),
        }
        Ok(batch.is_some())
    }

    fn column(&mut self, name: &str) -> &mut Seen {
        self.rows.fields.entry(name.into()).or_insert_with(|| Seen::new(self.limits.purpose))
    }

    pub fn target(&self) -> Result<Target> {
        Ok(Target { fit: Fit::Data, ..Target::new(self.rows.columns(&mut Walk::default(), self.limits.purpose)?) })
    }
}

impl Seen {
    fn new(purpose: Purpose) -> Self {
        let (texts, fields) = (Texts::new(purpose), IndexMap::new());
        Self { scalars: 0, texts, objects: 0, fields, has_more_fields: false, lists: 0, items: None }
    }

    #[recursive::recursive]
    fn add(&mut self, values: &[&RawValue], depth: usize, limits: &mut Limits) -> Result<()> {
        // The walk that makes the columns refuses this depth.
        if depth > MAX_DEPTH + 1 {
            return Ok(());
        }
        let (mut scalars, mut items) = (vec![], vec![]);
        let mut fields: IndexMap<String, Vec<&RawValue>> = IndexMap::new();
        for value in values.iter().copied().filter(|value| !is_null(value)) {
            if value.get().starts_with('{') {
                self.objects += 1;
                parse::<Object>(value)?.0.into_iter().for_each(|(name, it)| fields.entry(name).or_default().push(it));
            } else if value.get().starts_with('[') {
                self.lists += 1;
                items.extend(parse::<Vec<&RawValue>>(value)?);
            } else {
                scalars.push(value);
            }
        }
        if !scalars.is_empty() {
            self.scalars += scalars.len();
            let texts: StringArray = scalars.iter().map(|value| text_of(value).map(Some)).try_collect()?;
            self.texts.add_json(scalars.iter().map(|value| value.get()), &texts);
        }
        for (name, values) in fields {
            if !self.fields.contains_key(&name) {
                // A column is never left out for the sake of a map's keys.
                let count = if depth == 0 { self.fields.len() } else { limits.fields };
                if count > MAX_FIELDS {
                    self.has_more_fields = true;
                    continue;
                }
                limits.fields += 1;
            }
            self.fields.entry(name).or_insert_with(|| Self::new(limits.purpose)).add(&values, depth + 1, limits)?;
        }
        if self.lists > 0 {
            let (seen, count) = self.items.get_or_insert_with(|| (Self::new(limits.purpose).into(), 0));
            *count += items.len();
            seen.add(&items, depth + 1, limits)?;
        }
        Ok(())
    }

    #[recursive::recursive]
    fn columns(&self, walk: &mut Walk, purpose: Purpose) -> Result<Vec<Column>> {
        walk.check_names(self.fields.keys().map(String::as_str))?;
        self.fields.iter().map(|(name, field)| field.column(walk, name, self.objects, purpose)).collect()
    }

    /// The column that holds these values. `places` is how many there would be if none were missing.
    fn column(&self, walk: &mut Walk, name: &str, places: usize, purpose: Purpose) -> Result<Column> {
        let values = self.scalars + self.objects + self.lists;
        let map = || Type::map(Type::String, Type::String, false);
        let column = walk.field(name, |walk| {
            let column = if values == self.objects && self.has_more_fields {
                walk.untyped(format_args!("has keys past the limit of {MAX_FIELDS} fields.")).or_types([map()])
            } else if values == self.objects && self.fields.is_empty() {
                let mut column = typed(Type::Unknown);
                column.unstated_mut().any_type = true;
                column
            } else if values == self.objects {
                typed(Type::Struct(self.columns(walk, purpose)?)).or_types([Type::String, map()])
            } else if let Some((items, count)) = self.items.as_ref().filter(|_| values == self.lists) {
                typed(Type::List(items.column(walk, "element", *count, purpose)?.into())).or_types([Type::String])
            } else if values == self.scalars {
                self.texts.column(name)
            } else {
                walk.untyped("has values of several kinds, which no Iceberg type holds.")
            };
            let is_text =
                purpose == Purpose::Query && column.ty == Type::Unknown && (values > 0 || walk.path().0.len() > 1);
            Ok(if is_text { typed(Type::String) } else { column })
        })?;
        Ok(if values == places { column.or_required() } else { column })
    }
}
