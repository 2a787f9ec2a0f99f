//! An expression that has been through the rules, with its type.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Expr, cast, lit};
use itertools::Itertools;

use super::cast::{CastKind, Destination};
use super::exact::{FRACTION, Formula, Operation, Output, QUOTIENT, Rounding};
use super::family::{Family, digits, plain};
use super::kernel::Kernel;

#[derive(Clone, Debug)]
pub(super) struct Typed {
    value: Value,
    ty: DataType,
    /// How many calls it has, one inside another.
    depth: usize,
}

#[derive(Clone, Debug)]
enum Value {
    Expr(Expr),
    /// Arithmetic that stays open to more, so that nothing is rounded or overflows on the way.
    Pending(Formula, Vec<Typed>),
}

impl Typed {
    /// An expression with no call in it.
    pub fn leaf(expr: Expr, ty: DataType) -> Self {
        Self { value: Value::Expr(expr), ty, depth: 0 }
    }

    pub fn constant(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self::leaf(lit(value.clone()), value.data_type())
    }

    pub fn null(ty: &DataType) -> Self {
        match ScalarValue::try_new_null(ty) {
            Ok(null) => Self::leaf(lit(null), ty.clone()),
            Err(_) => Self::leaf(cast(lit(ScalarValue::Null), ty.clone()), ty.clone()),
        }
    }

    /// Stands for any value of the type.
    pub fn variable(name: String, ty: DataType) -> Self {
        let field = Field::new("", ty.clone(), true).into();
        Self::leaf(Expr::Placeholder(Placeholder::new_with_field(name, Some(field))), ty)
    }

    /// The operator that `build` makes of the operands.
    pub fn node(operands: Vec<Self>, ty: DataType, build: impl FnOnce(Vec<Expr>) -> Expr) -> Self {
        let operands = operands.into_iter().map(Self::finished).collect_vec();
        let depth = operands.iter().map(Self::depth).max().unwrap_or_default();
        Self { value: Value::Expr(build(operands.into_iter().map(Self::into_expr).collect())), ty, depth }
    }

    /// As [`Self::node`], for a call.
    pub fn call(arguments: Vec<Self>, ty: DataType, build: impl FnOnce(Vec<Expr>) -> Expr) -> Self {
        Self::node(arguments, ty, build).deeper()
    }

    /// The operator that `build` makes of this one operand.
    pub fn map(self, ty: DataType, build: impl FnOnce(Expr) -> Expr) -> Self {
        Self::node(vec![self], ty, |mut operands| build(operands.remove(0)))
    }

    pub fn deeper(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    /// `operation` on integers and decimals. `ty` is [`QUOTIENT`] if the result may have no end.
    pub fn arithmetic(operands: impl IntoIterator<Item = Self>, operation: Operation, ty: DataType) -> Self {
        let mut parts = operands.into_iter().map(Self::into_formula);
        let (mut formula, mut operands) = parts.next().expect("an operation has an operand");
        for (next, more) in parts {
            formula.0.extend(next.0);
            operands.extend(more);
        }
        formula.0.push(operation);
        let pending = Self { value: Value::Pending(formula, operands), ty, depth: 0 };
        // A constant is worked out at once, so that it can prune files. One that overflows may yet be brought back.
        let is_constant = matches!(&pending.value, Value::Pending(_, all) if all.len() < 8 && all.iter().all(|it| it.literal().is_some()));
        let constant = (is_constant && !pending.is_quotient()).then(|| pending.clone().finished());
        constant.filter(|constant| constant.literal().is_some()).unwrap_or(pending)
    }

    fn into_formula(self) -> (Formula, Vec<Self>) {
        match self.value {
            Value::Pending(formula, operands) => (formula, operands),
            Value::Expr(_) => (Formula::identity(), vec![self.plain()]),
        }
    }

    pub fn ty(&self) -> &DataType {
        &self.ty
    }

    pub fn field(&self) -> FieldRef {
        Field::new("", self.ty.clone(), true).into()
    }

    pub fn family(&self) -> Family {
        Family::of(&self.ty)
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    /// `None` for arithmetic that is still open.
    pub fn expr(&self) -> Option<&Expr> {
        if let Value::Expr(expr) = &self.value { Some(expr) } else { None }
    }

    pub fn literal(&self) -> Option<&ScalarValue> {
        self.expr()?.as_literal()
    }

    pub fn literal_text(&self) -> Option<&str> {
        self.literal()?.try_as_str()?
    }

    pub fn literal_integer(&self) -> Option<i64> {
        self.literal().filter(|_| self.ty.is_integer())?.cast_to(&DataType::Int64).ok()?.try_into().ok()
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.value, Value::Pending(..))
    }

    pub fn is_quotient(&self) -> bool {
        self.ty == QUOTIENT
    }

    /// The digits before and after the point of an integer or decimal. A literal has just its own.
    pub fn digits(&self) -> (i64, i64) {
        match self.literal_integer() {
            Some(integer) => (integer.unsigned_abs().checked_ilog10().map_or(1, |log| i64::from(log) + 1), 0),
            None => digits(&self.ty).unwrap_or_default(),
        }
    }

    /// The same values in their [`plain`] type.
    pub fn plain(self) -> Self {
        let ty = plain(&self.ty);
        match self.literal().and_then(|value| value.cast_to(&ty).ok()) {
            _ if ty == self.ty => self,
            Some(value) => Self::constant(value),
            None => self.map(ty.clone(), |expr| cast(expr, ty)),
        }
    }

    /// Closes the arithmetic, in its own type.
    pub fn finished(self) -> Self {
        if !self.is_pending() {
            return self;
        }
        let rounding = if self.is_quotient() { Rounding::Sticky } else { Rounding::HalfUp };
        let to = Destination::of_type(self.ty.clone(), CastKind::Arithmetic);
        self.finished_as(Output::Exact(to.ty.clone(), rounding), &to)
    }

    /// Closes the arithmetic, and rounds its result just once, to the destination's type.
    pub fn finished_as(self, output: Output, to: &Destination) -> Self {
        let (formula, operands) = self.into_formula();
        let name = format!("exact[{formula} as {}, {:?}]", to.ty, to.kind);
        let to = Destination {
            column: None,
            ty: to.ty.clone(),
            path: to.path.clone(),
            ..Destination::of_type(DataType::Null, to.kind)
        };
        let may_give_null = to.kind == CastKind::Try;
        let kernel = Kernel::new(name, to.ty.clone(), move |operands, outcomes| {
            formula.evaluate(operands, &output, &mut to.report(outcomes))
        });
        kernel.may_give_null(may_give_null).call(operands)
    }

    /// An exact number as its numerator and denominator, which a `CASE` can choose among.
    pub fn into_fraction(self) -> Self {
        match &self.value {
            _ if self.ty.is_null() => Self::null(&FRACTION),
            Value::Pending(_, operands)
                if let [only] = &operands[..]
                    && self.is_bare_fraction() =>
            {
                only.clone()
            }
            _ => self.finished_as(Output::Fraction, &Destination::of_type(FRACTION, CastKind::Arithmetic)),
        }
    }

    /// Undoes [`Self::into_fraction`].
    pub fn into_quotient(self) -> Self {
        Self { value: Value::Pending(Formula::identity(), vec![self]), ty: QUOTIENT, depth: 0 }
    }

    fn is_bare_fraction(&self) -> bool {
        matches!(&self.value, Value::Pending(formula, _) if formula.0.len() == 1)
    }

    pub fn into_expr(self) -> Expr {
        match self.finished().value {
            Value::Expr(expr) => expr,
            Value::Pending(..) => unreachable!("it is finished"),
        }
    }
}
