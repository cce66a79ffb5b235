//! Kubernetes quantities, such as `500m` and `16Gi`.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

const SUFFIXES: [(&str, i128); 12] = [
    ("Ei", 1 << 60),
    ("E", 10i128.pow(18)),
    ("Pi", 1 << 50),
    ("P", 10i128.pow(15)),
    ("Ti", 1 << 40),
    ("T", 10i128.pow(12)),
    ("Gi", 1 << 30),
    ("G", 10i128.pow(9)),
    ("Mi", 1 << 20),
    ("M", 10i128.pow(6)),
    ("Ki", 1 << 10),
    ("k", 1000),
];

/// A non-negative Kubernetes quantity, kept in thousandths and rounded up as the API server does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i64);

#[derive(Debug, thiserror::Error)]
pub enum QuantityError {
    #[error("`{0}` is not a quantity: write one like 4, 500m, 16Gi or 200G")]
    Malformed(String),
    #[error("`{0}` is more than the limit of 8Pi")]
    TooLarge(String),
}

impl Quantity {
    pub const ZERO: Self = Self(0);

    pub const fn whole(units: i64) -> Self {
        Self(units.saturating_mul(1000))
    }

    pub const fn from_milli(milli: i64) -> Self {
        Self(milli)
    }

    pub const fn mebi(mebibytes: i64) -> Self {
        Self::whole(mebibytes << 20)
    }

    pub const fn milli(self) -> i64 {
        self.0
    }

    /// Returns the number of whole units, rounded up.
    pub const fn whole_rounded_up(self) -> i64 {
        self.0.saturating_add(999) / 1000
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let malformed = || QuantityError::Malformed(text.into());
        let unsigned = text.strip_prefix('+').unwrap_or(text);
        let digits_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(digits_end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().map_err(|_| malformed())?;

        let (factor, exponent) = scale_of(suffix).ok_or_else(malformed)?;
        let shift: i64 = exponent + 3 - fraction.len() as i64;
        let scale = 10i128.saturating_pow(shift.unsigned_abs().min(99) as u32);
        let amount = digits.saturating_mul(factor);
        let milli = if shift >= 0 {
            amount.saturating_mul(scale)
        } else {
            amount / scale + i128::from(amount % scale != 0)
        };
        if amount == i128::MAX || milli > 1000 << 53 {
            return Err(QuantityError::TooLarge(text.into()));
        }
        Ok(Self(milli as i64))
    }
}

/// Returns the factor and the power of ten that a suffix multiplies by.
fn scale_of(suffix: &str) -> Option<(i128, i64)> {
    if let Some(&(_, factor)) = SUFFIXES.iter().find(|(name, _)| *name == suffix) {
        return Some((factor, 0));
    }
    let exponent: i8 = match suffix {
        "" => 0,
        "m" => -3,
        "u" => -6,
        "n" => -9,
        _ => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
    };
    Some((1, exponent.into()))
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let units = i128::from(self.0 / 1000);
        // Counts stay plain; only sizes of a million or more get a suffix.
        match SUFFIXES.iter().find(|(_, factor)| units >= 1_000_000 && units % factor == 0) {
            Some((suffix, factor)) => write!(f, "{}{suffix}", units / factor),
            None => write!(f, "{units}"),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.trim().parse(),
            other => other.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["number", "string"]})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quantities_are_read_in_all_their_spellings() {
        for (text, milli) in [
            ("4", 4000),
            ("+4.", 4000),
            (".5", 500),
            ("500m", 500),
            ("100u", 1),
            ("1.5Gi", 1_610_612_736_000),
            ("200G", 200_000_000_000_000),
            ("129e6", 129_000_000_000),
            ("1E-3", 1),
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().milli(), milli, "{text}");
        }
    }

    #[test]
    fn what_kubernetes_refuses_is_refused() {
        for text in ["", "-1", "16GB", "16gi", "1K", "1.2.3", "Gi", "4 Gi", "9Ei", "1e99"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn a_printed_quantity_reads_back(milli in 0..1i64 << 40, shift in 0..20) {
            let quantity = Quantity::from_milli(milli << shift);
            prop_assert_eq!(quantity.to_string().parse::<Quantity>().unwrap(), quantity);
        }

        #[test]
        fn any_text_is_refused_or_read_within_range(
            text in "[0-9.]{0,45}[eEKMGimn+-]{0,2}[0-9]{0,4}",
        ) {
            prop_assert!(text.parse::<Quantity>().map_or(true, |quantity| quantity.milli() >= 0));
        }
    }
}
