//! The attributes that a source of a schema leaves open, so that a table need not change for them.

use std::mem::discriminant;

use super::{Column, Type};

/// The attributes that a source leaves open for one column of a target. The column itself says what a new one gets.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unstated {
    /// Types that an existing column may keep, whatever its length or its children.
    pub types: Vec<Type>,
    /// The digits, before and after the point, that an existing decimal needs room for to keep its type.
    pub digits: Option<(u8, u8)>,
    /// Whether an existing column may keep any type.
    pub any_type: bool,
    pub nullability: bool,
    pub default: bool,
    /// The error for a new column, if the source gives no type that it could have.
    pub refusal: Option<String>,
    /// A sentence for the note of the step that adds the column.
    pub remark: Option<String>,
}

impl Unstated {
    pub fn accepts(&self, ty: &Type) -> bool {
        match (ty, self.digits) {
            _ if self.any_type => true,
            (Type::Decimal { precision, scale }, Some((whole, fraction))) => {
                fraction <= *scale && whole <= precision.saturating_sub(*scale)
            }
            _ => self.types.iter().any(|other| discriminant(other) == discriminant(ty)),
        }
    }
}

impl Column {
    pub(crate) fn unstated(&self) -> &Unstated {
        static NONE: Unstated = Unstated {
            types: vec![],
            digits: None,
            any_type: false,
            nullability: false,
            default: false,
            refusal: None,
            remark: None,
        };
        self.unstated.as_deref().unwrap_or(&NONE)
    }

    pub(crate) fn unstated_mut(&mut self) -> &mut Unstated {
        self.unstated.get_or_insert_default()
    }

    /// Also accepts an existing column of one of these types.
    pub(crate) fn or_types(mut self, types: impl IntoIterator<Item = Type>) -> Self {
        self.unstated_mut().types.extend(types);
        self
    }

    /// Also accepts an existing decimal with room for these digits.
    pub(crate) fn or_decimal(mut self, whole: u8, fraction: u8) -> Self {
        self.unstated_mut().digits = Some((whole, fraction));
        self
    }

    /// Also accepts an existing column that is `NOT NULL`.
    pub(crate) fn or_required(mut self) -> Self {
        self.unstated_mut().nullability = true;
        self
    }

    pub(crate) fn with_remark(mut self, remark: impl Into<String>) -> Self {
        self.unstated_mut().remark = Some(remark.into());
        self
    }
}

/// An engine whose `SHOW CREATE TABLE` leaves out a part of a table's layout, or spells it otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Engine {
    Spark,
    Trino,
    Athena,
    Flink,
}

/// The text that Spark prints in place of a property whose key or value looks like a secret or a URL.
pub(crate) const REDACTED: &str = "*********(redacted)";
