//! Casts a literal where it stands, before it has been a double or a time in nanoseconds.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Cast, Expr, ExprSchemable, Filter, Limit, LogicalPlan, LogicalPlanBuilder, Projection, Sort, SubqueryAlias,
    TryCast, Union, cast, lit,
};

use super::decimals::{DOUBLE_DIGITS, as_decimal, is_double_literal, long_literal, significant_digits};
use super::timestamps::{is_coarse, is_nanoseconds, without_nanoseconds};

/// A `CAST` or `TRY_CAST`, with exact literals.
pub(crate) fn exact(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::Cast(Cast { expr, field }) => {
            Some(Expr::Cast(Cast::new_from_field(for_type(expr, field.data_type(), schema)?.into(), field.clone())))
        }
        Expr::TryCast(TryCast { expr, field }) if is_worth_it(expr, field.data_type()) => {
            let value = scalar(expr, field.data_type(), schema).filter(|value| value != &**expr)?;
            Some(Expr::TryCast(TryCast::new_from_field(value.into(), field.clone())))
        }
        _ => None,
    }
}

/// The expression with its literals made exact for a cast to `ty`, if it has any that are not.
pub(crate) fn for_type(expr: &Expr, ty: &DataType, schema: &DFSchema) -> Option<Expr> {
    if ty.is_integer() || ty.is_string() {
        return with_all_digits(expr, ty, schema);
    }
    is_worth_it(expr, ty).then(|| pushed(expr, ty, schema))?.filter(|new| new != expr)
}

/// A number that is too long for a double, as a decimal for an integer, and as it was typed for a string.
fn with_all_digits(expr: &Expr, ty: &DataType, schema: &DFSchema) -> Option<Expr> {
    let long = |part: &Expr| long_literal(part).filter(|it| significant_digits(it) > Some(DOUBLE_DIGITS)).map(lit);
    match expr {
        Expr::Alias(alias) => with_all_digits(&alias.expr, ty, schema),
        _ if ty.is_string() => long(expr),
        _ if expr.exists(|part| Ok(long(part).is_some())).ok()? && expr.get_type(schema).ok()?.is_floating() => {
            as_decimal(expr, schema).filter(|exact| exact.get_type(schema).is_ok())
        }
        _ => None,
    }
}

fn is_worth_it(expr: &Expr, ty: &DataType) -> bool {
    let is_inexact = |part: &Expr| {
        is_double_literal(part) || matches!(part, Expr::Cast(cast) if is_nanoseconds(cast.field.data_type()))
    };
    needs_exact(ty) && expr.exists(|part| Ok(is_inexact(part))).unwrap_or(false)
}

pub(crate) fn needs_exact(ty: &DataType) -> bool {
    match ty {
        DataType::Struct(fields) => fields.iter().any(|field| needs_exact(field.data_type())),
        DataType::List(inner) | DataType::Map(inner, _) => needs_exact(inner.data_type()),
        _ => ty.is_decimal() || is_coarse(ty),
    }
}

fn scalar(expr: &Expr, ty: &DataType, schema: &DFSchema) -> Option<Expr> {
    let own = expr.get_type(schema).ok()?;
    match ty {
        _ if ty.is_decimal() && (own.is_decimal() || own.is_integer()) => Some(expr.clone()),
        _ if ty.is_decimal() => as_decimal(expr, schema).filter(|exact| exact.get_type(schema).is_ok()),
        _ if is_coarse(ty) => without_nanoseconds(expr, schema),
        _ => None,
    }
}

#[recursive::recursive]
fn pushed(expr: &Expr, ty: &DataType, schema: &DFSchema) -> Option<Expr> {
    // Alternatives need one type.
    let alike = |expr: &Expr, ty: &DataType| match pushed(expr, ty, schema) {
        _ if ty.is_nested() && expr.as_literal().is_some_and(|value| value.is_null()) => Some(expr.clone()),
        new if ty.is_nested() => new,
        new => new?.cast_to(ty, schema).ok(),
    };
    let field = |expr: &Expr, ty: Option<&DataType>| ty.and_then(|ty| alike(expr, ty)).unwrap_or_else(|| expr.clone());
    match expr {
        _ if !needs_exact(ty) => None,
        Expr::Alias(alias) => pushed(&alias.expr, ty, schema),
        Expr::Case(case) => {
            let mut case = case.clone();
            for branch in case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr) {
                **branch = alike(branch, ty)?;
            }
            Some(Expr::Case(case))
        }
        Expr::ScalarFunction(ScalarFunction { func, args }) => {
            let args = match (func.name(), ty, &args[..]) {
                ("coalesce" | "nvl", ..) => args.iter().map(|arg| alike(arg, ty)).collect::<Option<_>>()?,
                ("make_array", DataType::List(element), _) => {
                    args.iter().map(|arg| alike(arg, element.data_type())).collect::<Option<_>>()?
                }
                ("struct", DataType::Struct(fields), _) if fields.len() == args.len() => {
                    args.iter().zip(fields).map(|(arg, target)| field(arg, Some(target.data_type()))).collect()
                }
                ("named_struct", DataType::Struct(fields), _) => {
                    let named = |name: &Expr| {
                        let name = name.as_literal()?.try_as_str()??;
                        let folded = || fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase());
                        Some(fields.find(name).map(|(_, field)| field).or_else(folded)?.data_type())
                    };
                    args.chunks_exact(2).flat_map(|pair| [pair[0].clone(), field(&pair[1], named(&pair[0]))]).collect()
                }
                ("map", DataType::Map(entry, _), [_, _]) if let DataType::Struct(halves) = entry.data_type() => {
                    let lists = halves.iter().map(|half| DataType::List(half.clone()));
                    args.iter().zip(lists).map(|(arg, list)| field(arg, Some(&list))).collect()
                }
                _ => return scalar(expr, ty, schema),
            };
            Some(func.call(args))
        }
        _ => scalar(expr, ty, schema),
    }
}

/// The plan with the literals behind its column `at` made exact for a cast to `ty`, if nothing else uses them.
#[recursive::recursive]
pub(crate) fn column_for_type(plan: &LogicalPlan, at: usize, ty: &DataType) -> Option<LogicalPlan> {
    let below = |input: &LogicalPlan| column_for_type(input, at, ty).map(Arc::new);
    match plan {
        LogicalPlan::Projection(Projection { expr: exprs, input, .. }) => {
            if let Expr::Column(column) = exprs[at].clone().unalias() {
                let input = column_for_type(input, input.schema().maybe_index_of_column(&column)?, ty)?;
                let uses = exprs.iter().filter(|expr| expr.column_refs().contains(&column)).count();
                return Projection::try_new(exprs.clone(), input.into())
                    .ok()
                    .filter(|_| uses == 1)
                    .map(LogicalPlan::Projection);
            }
            let exact = for_type(&exprs[at], ty, input.schema())?;
            let mut exprs = exprs.clone();
            exprs[at] = NamePreserver::new_for_projection().save(&exprs[at]).restore(typed(exact, ty));
            Projection::try_new(exprs, input.clone()).ok().map(LogicalPlan::Projection)
        }
        LogicalPlan::SubqueryAlias(alias) => {
            SubqueryAlias::try_new(below(&alias.input)?, alias.alias.clone()).ok().map(LogicalPlan::SubqueryAlias)
        }
        LogicalPlan::Limit(limit) => Some(LogicalPlan::Limit(Limit { input: below(&limit.input)?, ..limit.clone() })),
        LogicalPlan::Sort(sort) if sort.expr.iter().all(|key| key.expr.try_as_col().is_some()) => {
            Some(LogicalPlan::Sort(Sort { input: below(&sort.input)?, ..sort.clone() }))
        }
        LogicalPlan::Filter(Filter { predicate, input, .. })
            if !predicate.column_refs().contains(&Column::from(plan.schema().qualified_field(at))) =>
        {
            Filter::try_new(predicate.clone(), below(input)?).ok().map(LogicalPlan::Filter)
        }
        LogicalPlan::Union(union) if !ty.is_nested() => {
            let exact: Vec<_> = union.inputs.iter().map(|input| below(input)).collect();
            let is_exact = |(new, old): (&Option<_>, &Arc<LogicalPlan>)| {
                new.is_some() || !old.schema().field(at).data_type().is_floating()
            };
            if exact.iter().all(Option::is_none) || !exact.iter().zip(&union.inputs).all(is_exact) {
                return None;
            }
            let inputs = exact.into_iter().zip(&union.inputs).map(|(new, old)| new.unwrap_or_else(|| old.clone()));
            Union::try_new_with_loose_types(inputs.collect()).ok().map(LogicalPlan::Union)
        }
        LogicalPlan::Values(values) if values.values.iter().any(|row| is_worth_it(&row[at], ty)) => {
            let mut rows = values.values.clone();
            for row in &mut rows {
                row[at] = typed(pushed(&row[at], ty, &DFSchema::empty())?, ty);
            }
            LogicalPlanBuilder::values(rows).and_then(LogicalPlanBuilder::build).ok()
        }
        _ => None,
    }
}

/// Nested values are left for `INSERT` to match by name.
fn typed(expr: Expr, ty: &DataType) -> Expr {
    if ty.is_nested() { expr } else { cast(expr, ty.clone()) }
}
