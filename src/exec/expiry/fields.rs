//! The fields that a Parquet file has values of, by its own footer.

use datafusion::parquet::schema::types::Type as ParquetType;

use crate::table::format::ParquetFile;

pub(super) struct StoredField {
    pub id: Option<i32>,
    /// The ID of the field that holds it.
    pub parent_id: Option<i32>,
    /// The IDs of the fields below it.
    pub below: Vec<i32>,
    pub name: String,
    /// `false` if the statistics prove that it is NULL in every row.
    pub has_values: bool,
}

pub(super) fn stored_fields(parquet: &ParquetFile) -> Vec<StoredField> {
    fn add(
        field: &ParquetType,
        parent_id: Option<i32>,
        leaves: &mut impl Iterator<Item = bool>,
        all: &mut Vec<StoredField>,
    ) -> bool {
        let info = field.get_basic_info();
        let id = info.has_id().then(|| info.id());
        let first_below = all.len();
        let has_values = match field {
            ParquetType::GroupType { fields, .. } => {
                fields.iter().filter(|child| add(child, id.or(parent_id), leaves, all)).count() > 0
            }
            ParquetType::PrimitiveType { .. } => leaves.next().unwrap_or(true),
        };
        let below = all[first_below..].iter().filter_map(|field| field.id).collect();
        all.push(StoredField { id, parent_id, below, name: info.name().into(), has_values });
        has_values
    }
    let footer = parquet.metadata();
    let schema = footer.file_metadata().schema_descr();
    let mut leaves = (0..schema.num_columns()).map(|leaf| {
        let mut chunks = footer.row_groups().iter().map(|group| group.column(leaf));
        chunks.any(|chunk| {
            chunk.statistics().and_then(|it| it.null_count_opt()) != Some(chunk.num_values().unsigned_abs())
        })
    });
    let mut all = vec![];
    for column in schema.root_schema().get_fields() {
        add(column, None, &mut leaves, &mut all);
    }
    all
}
