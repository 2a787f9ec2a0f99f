//! What a cast does about a value that it has to round, or cannot convert.

use datafusion::arrow::datatypes::{DataType, TimeUnit};

use crate::exec::values::family::sql_name;
use crate::exec::values::outcome::{Outcome, Outcomes};

/// Why a value is cast.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CastKind {
    /// `CAST`.
    Written,
    /// `TRY_CAST`.
    Try,
    /// An operand gets the type of its operation, or the result of a `USING` that of its column.
    Implicit,
    /// A number goes into a function of doubles, whose result is near and not exact in any case.
    Approximate,
    /// The result of arithmetic gets its type.
    Arithmetic,
    /// No value may change.
    Lossless,
    /// An `INSERT`, which has no `ALLOW` with which to lose a value.
    Insert,
    /// `COPY .. FROM`. Only a fraction that goes into a float may be rounded, and a blank is NULL.
    Load,
}

impl CastKind {
    pub(in crate::exec::values) fn is_written(self) -> bool {
        matches!(self, Self::Written | Self::Try)
    }
}

/// Takes the outcomes of a cast to one type. Each `shown` gives the row's value for a message.
pub(in crate::exec::values) struct Report<'a> {
    pub kind: CastKind,
    pub to: &'a DataType,
    /// The type's name, if its Arrow type does not tell it.
    pub name: Option<&'a str>,
    /// The column or field that gets the values.
    pub path: &'a str,
    pub outcomes: &'a mut Outcomes,
    /// Whether fractions go into a float, which no load can expect to hold them exactly.
    pub is_of_fractions: bool,
}

impl Report<'_> {
    pub fn on_fractions(&mut self) -> Report<'_> {
        Report { is_of_fractions: true, outcomes: self.outcomes, ..*self }
    }

    /// Whether it matters which rows are rounded.
    pub fn asks_rounding(&self) -> bool {
        self.refuses_rounding() || (self.outcomes.counts_rounding() && self.kind != CastKind::Approximate)
    }

    /// Whether a value that may have been rounded stands.
    #[inline]
    pub fn keeps(&mut self, row: usize, is_exact: bool, shown: impl FnOnce() -> String) -> bool {
        if !is_exact && self.refuses_rounding() {
            let why = match self.to {
                DataType::Timestamp(TimeUnit::Microsecond, _) => {
                    "it would be rounded, unlike in format 3's nanosecond types"
                }
                _ => "it would be rounded",
            };
            return self.refuse::<()>(row, shown, why).is_some();
        }
        if !is_exact && self.kind != CastKind::Approximate {
            self.outcomes.mark(row, Outcome::Rounded);
        }
        true
    }

    pub fn overflow<T>(&mut self, row: usize, shown: impl FnOnce() -> String) -> Option<T> {
        let (CastKind::Arithmetic, ty) = (self.kind, self.to) else {
            return self.misfit(row, shown, "it is out of range");
        };
        let wider = match ty {
            DataType::Int64 => "DECIMAL(38, 0)",
            DataType::Decimal128(..) | DataType::Decimal256(..) => "DOUBLE",
            _ => "BIGINT",
        };
        self.fail(row, || format!("The result {} overflows {}. Cast a number in it to {wider}", shown(), sql_name(ty)))
    }

    /// The type has no such value. `why` may be empty.
    #[cold]
    pub fn misfit<T>(&mut self, row: usize, shown: impl FnOnce() -> String, why: &str) -> Option<T> {
        if self.kind == CastKind::Try {
            self.outcomes.mark(row, Outcome::Nulled);
            return None;
        }
        self.refuse(row, shown, why)
    }

    /// Fails a `TRY_CAST` too, as the value could mean several things.
    #[cold]
    pub fn refuse<T>(&mut self, row: usize, shown: impl FnOnce() -> String, why: &str) -> Option<T> {
        let (name, to, kind) = (self.name, self.to, self.kind);
        let colon = if why.is_empty() { "" } else { ": " };
        let fix = match kind {
            CastKind::Insert => ". Change the value or the column",
            CastKind::Load => ". Change the value or the column, or convert it in an INSERT .. BY NAME from the file",
            _ => "",
        };
        let name = || name.map_or_else(|| sql_name(to), str::to_owned);
        self.fail(row, || format!("Cannot cast {} to {}{colon}{why}{fix}", shown(), name()))
    }

    /// The value has a field with this name, and the type has none.
    pub fn leave_out(&mut self, row: usize, name: impl FnOnce() -> String) {
        if matches!(self.kind, CastKind::Insert | CastKind::Load | CastKind::Lossless) {
            self.fail::<()>(row, || format!("It has no field {}, so that value would be lost. Add the field", name()));
        } else {
            self.outcomes.leave_out(row, || name().into());
        }
    }

    pub fn fail<T>(&mut self, row: usize, error: impl FnOnce() -> String) -> Option<T> {
        match self.kind {
            CastKind::Insert | CastKind::Load => {
                self.outcomes.fail(row, || format!("In column {}: {}", self.path, error()))
            }
            _ => self.outcomes.fail(row, error),
        }
        None
    }

    fn refuses_rounding(&self) -> bool {
        self.kind == CastKind::Lossless || self.kind == CastKind::Load && !self.is_of_fractions
    }
}
