//! Fitting the structs of an `INSERT` to the table's, by name.
//!
//! DataFusion's own cast drops a field whose name is mistyped, ignores defaults, and inside a map goes by position.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::{DFSchema, Result as DataFusionResult};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Projection, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, WriteOp,
};

use super::provider::IcebergTable;
use crate::error::{Result, invalid, suggestion};
use crate::model::{Column, Name, Type};
use crate::scan::{Part, Reshape, arrow_type, default_value};

/// Replaces the casts that DataFusion plans for the nested columns of an `INSERT` into an Iceberg table.
/// Any other plan comes back as it is.
pub(crate) fn match_nested_fields(plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Dml(mut insert) = plan else { return Ok(plan) };
    if let (WriteOp::Insert(_), LogicalPlan::Projection(projection)) = (&insert.op, &*insert.input)
        && let Ok(provider) = source_as_provider(&insert.target)
        && let Some(IcebergTable { table, .. }) = provider.downcast_ref()
    {
        let (mut exprs, mut source) = (projection.expr.clone(), projection.input.as_ref().clone());
        let source_schema = source.schema().clone();
        let columns = exprs.iter_mut().zip(&table.document.definition().schema.columns);
        for (expr, column) in columns.filter(|(_, column)| column.ty.is_nested()) {
            let Expr::Alias(alias) = expr else { continue };
            match (&mut *alias.expr, &mut source) {
                // The rows of VALUES are cast one by one.
                (Expr::Column(name), LogicalPlan::Values(values)) => {
                    let position = source_schema.index_of_column(name)?;
                    for row in &mut values.values {
                        replace_cast(&mut row[position], column, &DFSchema::empty())?;
                    }
                }
                (expr, _) => replace_cast(expr, column, &source_schema)?,
            }
        }
        insert.input = LogicalPlan::Projection(Projection::try_new(exprs, source.into())?).into();
    }
    Ok(LogicalPlan::Dml(insert))
}

fn replace_cast(expr: &mut Expr, column: &Column, schema: &DFSchema) -> Result<()> {
    if let Expr::Cast(cast) = expr {
        // Finds a misfit before any row is read.
        fit(&cast.expr.get_type(schema)?, column, &Name::exact(&column.name).to_string())?;
        let function = Fit { column: column.clone().into(), signature: Signature::any(1, Volatility::Immutable) };
        *expr = ScalarUDF::from(function).call(vec![*cast.expr.clone()]);
    }
    Ok(())
}

/// How to make `column`, which is at `path`, of values of type `given`.
fn fit(given: &DataType, column: &Column, path: &str) -> Result<Reshape> {
    use DataType::*;
    Ok(match (given, &column.ty, arrow_type(&column.ty)) {
        (Struct(given), Type::Struct(fields), Struct(wanted)) => Reshape::Struct(wanted, parts(given, fields, path)?),
        (
            List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item),
            Type::List(element),
            List(wanted),
        ) => Reshape::List(wanted, fit(item.data_type(), element, &format!("{path}.element"))?.into()),
        (Map(given, _), Type::Map(entry), Map(ref wanted, _))
            if let (Struct(given), Struct(fields)) = (given.data_type(), wanted.data_type()) =>
        {
            let part = |(position, (given, field)): (usize, (&FieldRef, &Column))| {
                Ok(Part::Input(position, fit(given.data_type(), field, &format!("{path}.{}", field.name))?))
            };
            let parts = given.iter().zip(entry.iter()).enumerate().map(part).collect::<Result<_>>()?;
            Reshape::Map(wanted.clone(), Reshape::Struct(fields.clone(), parts).into())
        }
        (_, _, wanted) => Reshape::Cast(wanted),
    })
}

fn parts(given: &Fields, fields: &[Column], path: &str) -> Result<Vec<Part>> {
    let exact: HashMap<_, _> = fields.iter().enumerate().map(|(at, field)| (field.name.clone(), at)).collect();
    let folded: HashMap<_, _> = exact.iter().map(|(name, at)| (name.to_lowercase(), *at)).collect();
    let find = |name: &String| exact.get(name).or_else(|| folded.get(&name.to_lowercase())).copied();
    // `struct(1, 2)` names its fields c0 and c1.
    let is_unnamed =
        given.iter().enumerate().all(|(at, field)| *field.name() == format!("c{at}") && find(field.name()).is_none());
    if is_unnamed && given.len() != fields.len() {
        invalid!("{path} has {} fields, but is given {}. Name them, as in {{a: 1}}.", fields.len(), given.len());
    }
    let mut sources = vec![None; fields.len()];
    for (position, field) in given.iter().enumerate() {
        let name = Name::exact(field.name());
        let Some(target) = (if is_unnamed { Some(position) } else { find(field.name()) }) else {
            let nearest = suggestion(field.name(), fields.iter().map(|field| field.name.as_str()));
            invalid!(
                "{path} has no field {name}, so its values would be lost. Add the field, or leave it out.{nearest}"
            );
        };
        if sources[target].replace(position).is_some() {
            invalid!("{path} is given its field {name} twice.");
        }
    }
    let part = |(field, source): (&Column, Option<usize>)| {
        let path = format!("{path}.{}", Name::exact(&field.name));
        Ok(match source {
            Some(position) => Part::Input(position, fit(given[position].data_type(), field, &path)?),
            None => Part::Constant(default_value(field, |field| &field.write_default)?),
        })
    };
    fields.iter().zip(sources).map(part).collect()
}

/// The function that stands in for the cast.
#[derive(Debug, PartialEq)]
struct Fit {
    column: Arc<Column>,
    signature: Signature,
}

impl Eq for Fit {}

impl Hash for Fit {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.column.id.hash(state);
    }
}

impl ScalarUDFImpl for Fit {
    fn name(&self) -> &str {
        "match_fields"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(arrow_type(&self.column.ty))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let given = arguments.args[0].to_array(arguments.number_rows)?;
        Ok(fit(given.data_type(), &self.column, &self.column.name)?.apply(&given)?.into())
    }
}
