//! The fields that expressions name, so that the other fields of a struct need not be read.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::{Column as ColumnExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use crate::evolve::model::{Column, Type};

/// The field that `expr` names, as `a` or `a.b.c`.
pub(super) fn named_field<'a>(expr: &Arc<dyn PhysicalExpr>, columns: &'a [Column]) -> Option<&'a Column> {
    if let Some(column) = expr.downcast_ref::<ColumnExpr>() {
        let at_index = columns.get(column.index()).into_iter();
        return at_index.chain(columns).find(|candidate| candidate.name == column.name());
    }
    let call = expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "get_field")?;
    let (base, names) = call.args().split_first()?;
    names.iter().try_fold(named_field(base, columns)?, |parent, name| {
        let name = name.downcast_ref::<Literal>()?.value().try_as_str()??;
        let Type::Struct(fields) = &parent.ty else { return None };
        fields.iter().find(|field| field.name == name)
    })
}

/// `columns`, each in its place, without the fields of structs that `exprs` do not use.
pub(super) fn narrow(columns: &[Column], exprs: impl Iterator<Item = Arc<dyn PhysicalExpr>>) -> Result<Vec<Column>> {
    let mut used = HashSet::new();
    for expr in exprs {
        expr.apply(|expr| {
            let Some(field) = named_field(expr, columns) else { return Ok(TreeNodeRecursion::Continue) };
            used.insert(field.id);
            Ok(TreeNodeRecursion::Jump)
        })?;
    }
    Ok(columns.iter().map(|column| used_part(column, &used).unwrap_or_else(|| column.clone())).collect())
}

fn used_part(column: &Column, used: &HashSet<i32>) -> Option<Column> {
    match &column.ty {
        _ if used.contains(&column.id) => Some(column.clone()),
        Type::Struct(fields) => {
            let fields: Vec<_> = fields.iter().filter_map(|field| used_part(field, used)).collect();
            (!fields.is_empty()).then(|| Column { ty: Type::Struct(fields), ..column.clone() })
        }
        _ => None,
    }
}
