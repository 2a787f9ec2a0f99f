//! Numbers and truth values as text spells them. Defaults, casts and loads all read them here.

/// An exponent beyond this makes any number zero or too large.
const LARGEST_EXPONENT: i64 = 1 << 40;

/// A number in decimal digits, such as `-12.50` or `1e2`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Numeral<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Numeral<'a> {
    /// Blanks may stand around it.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (is_negative, rest) = sign(without_blanks(text).as_bytes());
        let (whole, rest) = leading_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), leading_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                let (is_negative, digits) = sign(rest);
                if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
                    return None;
                }
                let size = digits.iter().fold(0, |n, digit| LARGEST_EXPONENT.min(n * 10 + i64::from(digit - b'0')));
                if is_negative { -size } else { size }
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { is_negative, whole, fraction, exponent })
    }

    /// The number times 10^`scale`, rounded half away from zero, and whether that is exact. `None` if it overflows.
    pub fn scaled(&self, scale: i8) -> Option<(i128, bool)> {
        let kept = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let mut size = 0i128;
        let mut rounds_up = false;
        let mut is_exact = true;
        for (place, digit) in (0..).zip(self.digits()) {
            if place < kept {
                size = size.checked_mul(10)?.checked_add(digit.into())?;
            } else {
                rounds_up |= place == kept && digit >= 5;
                is_exact &= digit == 0;
            }
        }
        let zeros = kept - (self.whole.len() + self.fraction.len()) as i64;
        if size != 0 && zeros > 0 {
            size = size.checked_mul(10i128.checked_pow(zeros.try_into().ok()?)?)?;
        }
        size = size.checked_add(rounds_up.into())?;
        Some((if self.is_negative { -size } else { size }, is_exact))
    }

    /// The fewest digits that it needs before and after the point.
    pub fn size(&self) -> (i64, i64) {
        let (count, point) = self.significant();
        if count == 0 { (0, 0) } else { (point.max(0), (count as i64 - point).max(0)) }
    }

    /// The number of its digits, without the zeros at either end.
    pub fn significant_digits(&self) -> usize {
        self.significant().0
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.iter().chain(self.fraction).map(|digit| digit - b'0')
    }

    /// The number of significant digits, and how far after the first of them the point is.
    fn significant(&self) -> (usize, i64) {
        let leading = self.digits().take_while(|digit| *digit == 0).count();
        let trailing = self.digits().rev().take_while(|digit| *digit == 0).count();
        let count = (self.whole.len() + self.fraction.len()).saturating_sub(leading + trailing);
        (count, self.whole.len() as i64 - leading as i64 + self.exponent)
    }
}

/// Whether both are the same number, however they are spelt.
impl PartialEq for Numeral<'_> {
    fn eq(&self, other: &Self) -> bool {
        let count = self.significant_digits();
        let ours = self.digits().skip_while(|digit| *digit == 0).take(count);
        let theirs = other.digits().skip_while(|digit| *digit == 0).take(count);
        count == other.significant_digits()
            && (count == 0
                || (self.is_negative == other.is_negative
                    && self.significant() == other.significant()
                    && ours.eq(theirs)))
    }
}

/// The quick way to [`Numeral::scaled`], for a short number that has no blank, no exponent and no digit to round.
#[inline]
pub(crate) fn plain_number(text: &str, scale: i8) -> Option<i128> {
    const POWERS: [i64; 19] = {
        let mut powers = [1; 19];
        let mut at = 1;
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    let (is_negative, digits) = sign(text.as_bytes());
    if digits.is_empty() || digits.len() >= POWERS.len() {
        return None;
    }
    let mut size = 0i64;
    let mut places = 0;
    for (at, byte) in digits.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..=9 => size = size * 10 + i64::from(digit),
            _ if *byte == b'.' && places == 0 && at + 1 < digits.len() => places = digits.len() - at - 1,
            _ => return None,
        }
    }
    let power = POWERS.get(usize::try_from(scale).ok()?.checked_sub(places)?)?;
    Some(i128::from(if is_negative { -size } else { size }) * i128::from(*power))
}

pub(crate) fn parse_boolean(text: &str) -> Option<bool> {
    let text = without_blanks(text);
    let is_any = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_any(["true", "t", "yes", "y", "1", "on"]);
    (is_true || is_any(["false", "f", "no", "n", "0", "off"])).then_some(is_true)
}

/// The text without the blanks that Spark and DuckDB both pass over.
pub(crate) fn without_blanks(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r'])
}

fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

fn leading_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

#[cfg(test)]
mod tests {
    use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
    use proptest::prelude::*;

    use super::{Numeral, plain_number};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(5_000) })]

        #[test]
        fn both_ways_read_what_a_big_decimal_does(text in "[-+]?[059]{0,22}(\\.[0459]{0,22})?(e-?[0-9]{1,2})?", scale in 0..20i8) {
            let found = Numeral::parse(&text).map(|numeral| numeral.scaled(scale));
            let wanted = text.parse::<f64>().ok().map(|_| {
                let number: BigDecimal = text.parse().unwrap();
                let rounded = number.with_scale_round(scale.into(), RoundingMode::HalfUp);
                Some((rounded.as_bigint_and_scale().0.to_i128()?, rounded == number))
            });
            prop_assert_eq!(found, wanted);
            if let Some(plain) = plain_number(&text, scale) {
                prop_assert_eq!(Some(Some((plain, true))), wanted);
            }
        }
    }

    #[test]
    fn other_text_is_no_number() {
        for text in ["", "-", ".", "1_0", ".-5", "1e", "--5", "5-", "1.2.3", "1 2", "NaN", "1,5", "e5", "\u{a0}7"] {
            assert!(Numeral::parse(text).is_none() && plain_number(text, 2).is_none(), "{text}");
        }
    }
}
