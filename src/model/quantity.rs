//! Reads sizes, as Kubernetes stores them and as people type them. No floating point: `1.5Gi`
//! and `0.1Ti` must be exact.

use std::str::FromStr;

use super::Bytes;

/// Longer text is refused unread.
const MAX_LENGTH: usize = 64;

/// Why text is not a size.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SizeError {
    /// Not a number with a known unit.
    #[error("{0:?} is not a size; write a number and a unit, such as 20Gi, 1.5Ti or 500M")]
    Malformed(String),
    /// Below zero.
    #[error("{0:?} is negative; a size cannot be")]
    Negative(String),
    /// More than 64 bits of bytes.
    #[error("{0:?} is too large; the limit is just under 16Ei")]
    TooLarge(String),
    /// More characters than any size needs.
    #[error("a size has at most {MAX_LENGTH} characters")]
    TooLong,
    /// A bare small number, which Kubernetes would read as bytes.
    #[error("{0:?} has no unit and would mean {0} bytes; did you mean {0}Gi?")]
    NoUnit(String),
    /// A lower-case `m`, which Kubernetes would read as thousandths of a byte.
    #[error("\"{0}m\" means thousandths of a byte to Kubernetes; write {0}Mi or {0}M")]
    Millibytes(String),
    /// A leading `+`, which is a step to lvextend and nothing to Kubernetes.
    #[error("{0:?} starts with +, but the whole size is wanted here; to add to a size, use --by")]
    Signed(String),
    /// A comma, which separates thousands for some people and decimals for others.
    #[error("{0:?} has a comma, which is ambiguous; write 1.5Ti or 1500Gi")]
    Comma(String),
}

impl Bytes {
    /// Reads a quantity in any spelling that Kubernetes allows. A fraction of a byte rounds up,
    /// as it does there.
    pub fn from_quantity(text: &str) -> Result<Self, SizeError> {
        let (number, suffix) = split(text)?;
        scale(text, number, suffix)
    }
}

/// Reads a size as people type it: `20Gi`, `20GiB`, `20 gi`, `1.5t`. What is surely a slip, such
/// as `20`, `500m` or `+5Gi`, is refused.
impl FromStr for Bytes {
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Self, SizeError> {
        let text = text.trim();
        let (number, suffix) = split(text)?;
        if text.starts_with('+') {
            return Err(SizeError::Signed(text.into()));
        }
        if suffix.contains(',') {
            return Err(SizeError::Comma(text.into()));
        }
        let suffix = suffix.trim_start();
        let lower = suffix.to_ascii_lowercase();
        let canonical = match lower.strip_suffix('b').unwrap_or(&lower).as_bytes() {
            [] => String::new(),
            [b'k'] => "k".into(),
            [letter] => char::from(letter.to_ascii_uppercase()).into(),
            [letter, b'i'] => format!("{}i", char::from(letter.to_ascii_uppercase())),
            _ => suffix.into(),
        };
        let size = scale(text, number, &canonical)?;
        match suffix {
            "m" => Err(SizeError::Millibytes(number.into())),
            "" if size > Self::ZERO && size < Self::mib(1) => Err(SizeError::NoUnit(text.into())),
            _ => Ok(size),
        }
    }
}

/// Splits into the unsigned decimal number and what follows it.
fn split(text: &str) -> Result<(&str, &str), SizeError> {
    if text.len() > MAX_LENGTH {
        return Err(SizeError::TooLong);
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
    if text.starts_with('-') && number.contains(|c| matches!(c, '1'..='9')) {
        return Err(SizeError::Negative(text.into()));
    }
    Ok((number, suffix))
}

/// A suffix as a power of two and a power of ten.
fn exponents(suffix: &str) -> Option<(u32, i32)> {
    Some(match suffix {
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "" => (0, 0),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    })
}

fn scale(text: &str, number: &str, suffix: &str) -> Result<Bytes, SizeError> {
    let malformed = || SizeError::Malformed(text.into());
    let (binary, decimal) = exponents(suffix).ok_or_else(malformed)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if number.is_empty() || number == "." || fraction.contains('.') {
        return Err(malformed());
    }
    let digits = whole.chars().chain(fraction.chars());
    let digits: Vec<u32> = digits.filter_map(|digit| digit.to_digit(10)).collect();
    let places = i32::try_from(fraction.len()).map_err(|_| SizeError::TooLong)?;
    multiply(&digits, binary, decimal.saturating_sub(places))
        .map(Bytes)
        .ok_or_else(|| SizeError::TooLarge(text.into()))
}

/// `digits × 2^binary × 10^decimal`, rounded up, or `None` past 64 bits.
fn multiply(digits: &[u32], binary: u32, decimal: i32) -> Option<u64> {
    if digits.iter().all(|&digit| digit == 0) {
        return Some(0);
    }
    let unit = 1u128.checked_shl(binary)?;
    // This many places reduce any number that fits `MAX_LENGTH` to less than a byte.
    let places = usize::try_from(decimal.clamp(-100, 0).unsigned_abs()).ok()?;
    let mut from_the_right = digits.iter().rev().map(|&digit| u128::from(digit));

    // Rounding up at each place equals rounding up once, and keeps the numbers small.
    let mut fraction = 0u128;
    for _ in 0..places {
        let digit = from_the_right.next().unwrap_or(0);
        fraction = digit.checked_mul(unit)?.checked_add(fraction)?.div_ceil(10);
    }
    let whole = from_the_right
        .rev()
        .try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    let total = whole.checked_mul(unit)?.checked_add(fraction)?;
    let power = 10u128.checked_pow(decimal.max(0).unsigned_abs())?;
    total.checked_mul(power)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kubernetes_spelling_is_exact() {
        for (text, bytes) in [
            ("0", 0),
            ("-0", 0),
            ("+1Ki", 1024),
            ("1.5Gi", 3 << 29),
            (".5Gi", 1 << 29),
            ("5.G", 5_000_000_000),
            ("0.1Ti", 109_951_162_778),
            ("1073741824000m", 1 << 30),
            ("1181116006400m", 1_181_116_007),
            ("1n", 1),
            ("2500000u", 3),
            ("12e6", 12_000_000),
            ("12E+6", 12_000_000),
            ("1.25e1", 13),
            ("1500e-3", 2),
            ("1e-2000000000", 1),
            ("0e2000000000", 0),
            ("1E", 1_000_000_000_000_000_000),
            ("7.999999999999999999Ei", (1 << 63) - 1),
            ("9007199254740993", 9_007_199_254_740_993),
            ("1.000000000000000000000000000000000000000000000001Ki", 1025),
        ] {
            assert_eq!(Bytes::from_quantity(text), Ok(Bytes(bytes)), "{text}");
        }
    }

    #[test]
    fn what_kubernetes_refuses_is_refused() {
        for text in [
            "", "Gi", ".", "1.2.3", "1gi", "1K", "1 Gi", "1GiB", "1e", "1e1.5", "--1",
        ] {
            let expected = SizeError::Malformed(text.into());
            assert_eq!(Bytes::from_quantity(text), Err(expected));
        }
        assert_eq!(
            Bytes::from_quantity("-1Gi"),
            Err(SizeError::Negative("-1Gi".into()))
        );
        for text in ["16Ei", "1e20", "1e2000000000"] {
            assert_eq!(
                Bytes::from_quantity(text),
                Err(SizeError::TooLarge(text.into()))
            );
        }
        assert_eq!(
            Bytes::from_quantity(&"1".repeat(65)),
            Err(SizeError::TooLong)
        );
    }

    #[test]
    fn typed_sizes_equal_clean_ones() {
        for text in [
            "20Gi",
            "20GiB",
            "20 gi",
            " 20 GIB\n",
            "20\u{a0}Gi",
            "21474836480",
        ] {
            assert_eq!(text.parse(), Ok(Bytes::gib(20)), "{text}");
        }
        for text in [
            "20G",
            "20g",
            "20 GB",
            "20000MB",
            "20000mb",
            "2e10",
            "20000000K",
        ] {
            assert_eq!(text.parse(), Ok(Bytes(20_000_000_000)), "{text}");
        }
        assert_eq!("512B".parse(), Ok(Bytes(512)));
    }

    #[test]
    fn slips_are_named() {
        assert_eq!(
            " +20Mi".parse::<Bytes>(),
            Err(SizeError::Signed("+20Mi".into()))
        );
        assert_eq!("20".parse::<Bytes>(), Err(SizeError::NoUnit("20".into())));
        assert_eq!(
            "500m".parse::<Bytes>(),
            Err(SizeError::Millibytes("500".into()))
        );
        assert_eq!(
            "1,5Ti".parse::<Bytes>(),
            Err(SizeError::Comma("1,5Ti".into()))
        );
        assert_eq!(
            "20 gigs".parse::<Bytes>(),
            Err(SizeError::Malformed("20 gigs".into()))
        );
    }
}
