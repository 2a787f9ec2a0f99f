//! Fractions of whole numbers. Each operation gives `None` if the numbers' type overflows.

use std::cmp::Ordering;
use std::sync::LazyLock;

use bigdecimal::num_bigint::BigInt;
use datafusion::arrow::datatypes::i256;

/// The type of a numerator. A formula tries the smallest first.
pub(super) trait Whole: Clone + Ord {
    fn of(value: i256) -> Option<Self>;
    fn small(value: i64) -> Self;
    fn to_i256(&self) -> Option<i256>;
    fn plus(&self, other: &Self) -> Option<Self>;
    fn minus(&self, other: &Self) -> Option<Self>;
    fn times(&self, other: &Self) -> Option<Self>;
    /// Toward zero, by a positive number.
    fn over(&self, other: &Self) -> Self;

    fn sign(&self) -> i64 {
        self.cmp(&Self::small(0)) as i64
    }

    fn power_of_ten(exponent: usize) -> Option<Self> {
        static POWERS: LazyLock<Vec<i256>> =
            LazyLock::new(|| std::iter::successors(Some(i256::ONE), |n| n.checked_mul(i256::from(10))).collect());
        match POWERS.get(exponent) {
            Some(power) => Self::of(*power),
            None => Self::power_of_ten(exponent / 2)?.times(&Self::power_of_ten(exponent.div_ceil(2))?),
        }
    }
}

macro_rules! whole {
    ($ty:ty, $of:expr, $to:expr) => {
        impl Whole for $ty {
            fn of(value: i256) -> Option<Self> {
                $of(value)
            }
            fn small(value: i64) -> Self {
                value.into()
            }
            fn to_i256(&self) -> Option<i256> {
                Some($to(*self))
            }
            fn plus(&self, other: &Self) -> Option<Self> {
                self.checked_add(*other)
            }
            fn minus(&self, other: &Self) -> Option<Self> {
                self.checked_sub(*other)
            }
            fn times(&self, other: &Self) -> Option<Self> {
                self.checked_mul(*other)
            }
            fn over(&self, other: &Self) -> Self {
                *self / *other
            }
        }
    };
}
whole!(i128, i256::to_i128, i256::from_i128);
whole!(i256, Some, std::convert::identity);

impl Whole for BigInt {
    fn of(value: i256) -> Option<Self> {
        Some(Self::from_signed_bytes_le(&value.to_le_bytes()))
    }
    fn small(value: i64) -> Self {
        value.into()
    }
    fn to_i256(&self) -> Option<i256> {
        let own = self.to_signed_bytes_le();
        let mut bytes = [if Whole::sign(self) < 0 { u8::MAX } else { 0 }; 32];
        bytes.get_mut(..own.len())?.copy_from_slice(&own);
        Some(i256::from_le_bytes(bytes))
    }
    fn plus(&self, other: &Self) -> Option<Self> {
        Some(self + other)
    }
    fn minus(&self, other: &Self) -> Option<Self> {
        Some(self - other)
    }
    fn times(&self, other: &Self) -> Option<Self> {
        Some(self * other)
    }
    fn over(&self, other: &Self) -> Self {
        self / other
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::exec::values) enum Rounding {
    /// Halves go away from zero.
    HalfUp,
    TowardZero,
    Floor,
    Ceiling,
    /// Cuts off, but never to a last digit of 0 or 5. Any later rounding to fewer digits is then still right.
    Sticky,
}

/// It is not reduced. The denominator is positive.
#[derive(Clone, Debug)]
pub(super) struct Fraction<T> {
    pub numerator: T,
    pub denominator: T,
}

impl<T: Whole> Fraction<T> {
    pub fn whole(numerator: T) -> Self {
        Self { numerator, denominator: T::small(1) }
    }

    /// `unscaled` times 10^-`scale`.
    pub fn decimal(unscaled: T, scale: i64) -> Option<Self> {
        let power = T::power_of_ten(scale.unsigned_abs() as usize)?;
        Some(if scale < 0 {
            Self::whole(unscaled.times(&power)?)
        } else {
            Self { numerator: unscaled, denominator: power }
        })
    }

    pub fn sign(&self) -> i64 {
        self.numerator.sign()
    }

    pub fn negated(&self) -> Option<Self> {
        Some(Self { numerator: T::small(0).minus(&self.numerator)?, denominator: self.denominator.clone() })
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        if self.denominator == other.denominator {
            return Some(Self { numerator: self.numerator.plus(&other.numerator)?, ..self.clone() });
        }
        let numerator = self.numerator.times(&other.denominator)?.plus(&other.numerator.times(&self.denominator)?)?;
        Some(Self { numerator, denominator: self.denominator.times(&other.denominator)? })
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let numerator = self.numerator.times(&other.numerator)?;
        Some(Self { numerator, denominator: self.denominator.times(&other.denominator)? })
    }

    /// `other` is not zero.
    pub fn over(&self, other: &Self) -> Option<Self> {
        let sign = T::small(other.sign());
        self.times(&Self { numerator: other.denominator.times(&sign)?, denominator: other.numerator.times(&sign)? })
    }

    /// The fraction times 10^`scale` as a whole number, and whether that is exact.
    pub fn scaled(&self, scale: i64, rounding: Rounding) -> Option<(T, bool)> {
        let power = T::power_of_ten(scale.unsigned_abs() as usize)?;
        let (numerator, denominator) = match scale {
            0.. if power == self.denominator => return Some((self.numerator.clone(), true)),
            0.. => (self.numerator.times(&power)?, self.denominator.clone()),
            _ => (self.numerator.clone(), self.denominator.times(&power)?),
        };
        let cut = numerator.over(&denominator);
        let sign = T::small(self.sign());
        let rest = numerator.minus(&cut.times(&denominator)?)?.times(&sign)?;
        if rest.sign() == 0 {
            return Some((cut, true));
        }
        let goes_away_from_zero = match rounding {
            Rounding::HalfUp => rest.cmp(&denominator.minus(&rest)?) != Ordering::Less,
            Rounding::TowardZero => false,
            Rounding::Floor => self.sign() < 0,
            Rounding::Ceiling => self.sign() > 0,
            Rounding::Sticky => cut.over(&T::small(5)).times(&T::small(5))? == cut,
        };
        Some((if goes_away_from_zero { cut.plus(&sign)? } else { cut }, false))
    }

    pub fn rounded(&self, places: i64, rounding: Rounding) -> Option<Self> {
        Self::decimal(self.scaled(places, rounding)?.0, places)
    }
}
