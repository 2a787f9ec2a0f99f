//! Deciding from bounds alone that a filter can match no row.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Int32Type, Schema as ArrowSchema};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column as ColumnName, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column as ColumnExpr, Literal, TryCastExpr};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_optimizer::pruning::PruningPredicate;

use super::bounds::Bounds;
use super::narrow::named_field;
use super::reader::TableReader;
use crate::evolve::model::{Schema, Transform};
use crate::table::format::{ContentFile, FieldIndex, FieldPath, apply_transform, arrow_type};

/// A primitive field that the filter compares.
#[derive(Debug)]
pub(super) struct Operand {
    pub path: FieldPath,
    pub ty: DataType,
}

impl Operand {
    pub fn id(&self) -> i32 {
        self.path.field().id
    }

    /// Whether the file's bounds cover all its values. They leave out NaN, which DataFusion orders beyond infinity.
    pub fn is_ordered_in(&self, reader: &TableReader, file: &ContentFile) -> bool {
        !self.ty.is_floating() || reader.stats(file, self.id()).is_some_and(|stats| stats.nans == Some(0))
    }
}

/// A filter, restated on bounds. The columns of its predicate are named by their position in `operands`.
#[derive(Debug)]
pub(super) struct Pruner {
    predicate: PruningPredicate,
    /// The operands, with `None` for an expression of which bounds say nothing.
    operands: Vec<Option<Operand>>,
}

impl Pruner {
    /// The pruner for `filter`, or `None` if no bounds could rule it out.
    pub fn new(filter: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Option<Self> {
        let index = FieldIndex::of(schema);
        let mut operands = Vec::<Option<Operand>>::new();
        let mut fields = vec![];
        let restate = |expr: Arc<dyn PhysicalExpr>| {
            let (ty, field) = match (named_field(&expr, &schema.columns), unordered_cast(&expr)) {
                (Some(field), _) => (arrow_type(&field.ty), Some(field)),
                (None, Some(ty)) => (ty.clone(), None),
                (None, None) => return Ok(without_view(expr)),
            };
            let id = field.filter(|field| Transform::Identity.accepts(&field.ty)).map(|field| field.id);
            let seen = operands.iter().position(|seen| id.is_some() && seen.as_ref().map(Operand::id) == id);
            let position = seen.unwrap_or_else(|| {
                fields.push(Field::new(operands.len().to_string(), ty.clone(), true));
                operands.push(id.and_then(|id| index.get(id)).map(|path| Operand { path, ty }));
                operands.len() - 1
            });
            let column = Arc::new(ColumnExpr::new(&position.to_string(), position));
            Ok(Transformed::new(column as _, true, TreeNodeRecursion::Jump))
        };
        let filter = snapshot_physical_expr(filter.clone()).ok()?.transform_down(restate).ok()?.data;
        let predicate = PruningPredicate::try_new(filter, ArrowSchema::new(fields).into()).ok()?;
        (!predicate.always_true()).then_some(Self { predicate, operands })
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().flatten()
    }

    pub fn field_ids(&self) -> BTreeSet<i32> {
        self.operands().map(Operand::id).collect()
    }

    /// For each of some manifests, files, row groups or pages, whether it may hold a match.
    pub fn may_match<T>(
        &self,
        items: &[T],
        rows: impl Fn(&T) -> Option<u64>,
        bounds: impl Fn(&T, &Operand) -> Bounds,
    ) -> Vec<bool> {
        let of_all = |operand: &Operand| items.iter().map(|item| bounds(item, operand)).collect();
        let statistics = Statistics {
            pruner: self,
            rows: items.iter().map(rows).collect(),
            bounds: self.operands.iter().map(|operand| operand.as_ref().map_or(vec![], of_all)).collect(),
        };
        // A bound can fail a cast that no real value does.
        self.predicate.prune(&statistics).unwrap_or_else(|_| vec![true; items.len()])
    }
}

/// Turns a string view literal into a plain string, as DataFusion can compare no other bounds with the prefix of a
/// `LIKE`.
fn without_view(expr: Arc<dyn PhysicalExpr>) -> Transformed<Arc<dyn PhysicalExpr>> {
    match expr.downcast_ref::<Literal>().map(Literal::value) {
        Some(ScalarValue::Utf8View(text)) => Transformed::yes(Arc::new(Literal::new(ScalarValue::Utf8(text.clone())))),
        _ => Transformed::no(expr),
    }
}

/// The type of a cast that does not keep the order of values. DataFusion would cast the bounds all the same.
fn unordered_cast(expr: &Arc<dyn PhysicalExpr>) -> Option<&DataType> {
    let cast = expr.downcast_ref::<CastExpr>().map(CastExpr::cast_type);
    let ty = cast.or(expr.downcast_ref::<TryCastExpr>().map(TryCastExpr::cast_type))?;
    matches!(ty, DataType::Boolean | DataType::Time32(_) | DataType::Time64(_)).then_some(ty)
}

struct Statistics<'a> {
    pruner: &'a Pruner,
    rows: UInt64Array,
    /// The bounds of each operand in each item.
    bounds: Vec<Vec<Bounds>>,
}

impl Statistics<'_> {
    fn of(&self, column: &ColumnName) -> Option<(&Operand, &[Bounds])> {
        let position: usize = column.name.parse().ok()?;
        Some((self.pruner.operands.get(position)?.as_ref()?, &self.bounds[position]))
    }

    fn values(&self, column: &ColumnName, pick: fn(&Bounds) -> &Option<ScalarValue>) -> Option<ArrayRef> {
        let (operand, bounds) = self.of(column)?;
        let null = ScalarValue::try_new_null(&operand.ty).ok()?;
        ScalarValue::iter_to_array(bounds.iter().map(|bounds| pick(bounds).as_ref().unwrap_or(&null).clone())).ok()
    }
}

impl PruningStatistics for Statistics<'_> {
    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.rows.clone()))
    }

    fn min_values(&self, column: &ColumnName) -> Option<ArrayRef> {
        self.values(column, |bounds| &bounds.min)
    }

    fn max_values(&self, column: &ColumnName) -> Option<ArrayRef> {
        self.values(column, |bounds| &bounds.max)
    }

    fn null_counts(&self, column: &ColumnName) -> Option<ArrayRef> {
        Some(Arc::new(self.of(column)?.1.iter().map(|bounds| bounds.nulls).collect::<UInt64Array>()))
    }

    /// False where buckets or bounds rule out every one of `values`, however many they are.
    fn contained(&self, column: &ColumnName, values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        let (operand, bounds) = self.of(column)?;
        if values.iter().any(|value| value.is_null() || value.data_type() != operand.ty) {
            return None;
        }
        let mut sorted: Vec<&ScalarValue> = values.iter().collect();
        sorted.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        let array = ScalarValue::iter_to_array(values.iter().cloned()).ok()?;
        let mut buckets = HashMap::new();
        let mut may_hold = |bounds: &Bounds| {
            let first = sorted.partition_point(|value| bounds.min.as_ref().is_some_and(|min| *value < min));
            let in_range = sorted.get(first).is_some_and(|value| bounds.max.as_ref().is_none_or(|max| *value <= max));
            in_range
                && bounds.buckets.iter().all(|(transform, lowest, highest)| {
                    let buckets = buckets.entry(transform.clone()).or_insert_with(|| buckets_of(transform, &array));
                    buckets.as_ref().is_none_or(|all| all.range(lowest..).next().is_some_and(|first| first <= highest))
                })
        };
        Some(bounds.iter().map(|bounds| (!may_hold(bounds)).then_some(false)).collect())
    }
}

fn buckets_of(transform: &Transform, values: &ArrayRef) -> Option<BTreeSet<i64>> {
    let buckets = apply_transform(transform, values).ok()?;
    Some(buckets.as_primitive_opt::<Int32Type>()?.iter().flatten().map(i64::from).collect())
}
