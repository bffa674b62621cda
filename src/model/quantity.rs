//! Kubernetes' quantities, and amounts of CPU and memory.

use std::ops::{Add, AddAssign, Sub, SubAssign};

pub const MEBIBYTE: i64 = 1 << 20;
pub const GIBIBYTE: i64 = 1 << 30;
/// Larger amounts are capped, so that scores and sums over a cluster cannot overflow.
const LARGEST: i128 = 1 << 50;

/// A quantity in thousandths, rounded up as the API server stores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    pub fn millis(self) -> i64 {
        self.0.clamp(-LARGEST, LARGEST) as i64
    }

    pub fn whole(self) -> i64 {
        (self.0.saturating_add(999).div_euclid(1000)).clamp(-LARGEST, LARGEST) as i64
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1e3
    }

    /// As the API server spells it, with suffixes of 1,024 or of 1,000.
    pub fn canonical(self, binary: bool) -> String {
        let binary = binary && self.0 % 1_024_000 == 0;
        let (mut size, base, suffixes) = match binary {
            true => (self.0 / 1000, 1024, ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
            false => (self.0, 1000, ["m", "", "k", "M", "G", "T", "P"]),
        };
        let mut step = 0;
        while size != 0 && size % base == 0 && step + 1 < suffixes.len() {
            (size, step) = (size / base, step + 1);
        }
        format!("{size}{}", if size == 0 { "" } else { suffixes[step] })
    }

    /// In the unit that the scheduler counts this resource in.
    pub fn of(self, resource: &str) -> i64 {
        if resource.ends_with("cpu") { self.millis() } else { self.whole() }
    }
}

impl std::str::FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal =
            || format!("{text:?} is not a quantity; write one such as 250m, 2, 512Mi or 1.5Gi (case matters)");
        let signed = text.trim();
        let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c| !matches!(c, '0'..='9' | '.')).unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = if fraction.is_empty() { whole.parse() } else { [whole, fraction].concat().parse() };
        let digits: u128 = digits.map_err(|_| refusal())?;
        let step =
            |letters: &[u8], letter: &u8| letters.iter().position(|known| known == letter).map(|at| at as i64 + 1);
        let powers = match suffix.as_bytes() {
            [] => Some((0, 0)),
            [letter] => step(b"kMGTPE", letter).or_else(|| Some(-step(b"mun", letter)?)).map(|step| (3 * step, 0)),
            [letter, b'i'] => step(b"KMGTPE", letter).map(|step| (0, 10 * step)),
            [b'e' | b'E', ..] => suffix[1..].parse::<i32>().ok().map(|exponent| (exponent.into(), 0)),
            _ => None,
        };
        let (power_of_ten, power_of_two) = powers.ok_or_else(refusal)?;
        let exponent = power_of_ten + 3 - fraction.len() as i64;
        let scale = 10_u128.saturating_pow(exponent.unsigned_abs().min(40) as u32);
        let scaled = digits.saturating_mul(1 << power_of_two);
        let size = if exponent >= 0 { scaled.saturating_mul(scale) } else { scaled.div_ceil(scale) };
        let size = size.min(i128::MAX as u128) as i128;
        Ok(Self(if signed.starts_with('-') { -size } else { size }))
    }
}

pub fn cpu_text(millis: i64) -> String {
    if millis % 1000 == 0 { (millis / 1000).to_string() } else { format!("{millis}m") }
}

/// Rounded up to a whole unit that Kubernetes takes.
pub fn memory_text(bytes: i64) -> String {
    match bytes {
        ..MEBIBYTE => bytes.to_string(),
        _ if bytes % GIBIBYTE == 0 => format!("{}Gi", bytes / GIBIBYTE),
        _ => format!("{}Mi", (bytes + MEBIBYTE - 1) / MEBIBYTE),
    }
}

/// Millicores and bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
}

impl Resources {
    pub fn fits_in(self, room: Self) -> bool {
        self.cpu <= room.cpu && self.memory <= room.memory
    }

    pub fn times(self, count: i32) -> Self {
        Self { cpu: self.cpu * i64::from(count), memory: self.memory * i64::from(count) }
    }

    pub fn min(self, other: Self) -> Self {
        Self { cpu: self.cpu.min(other.cpu), memory: self.memory.min(other.memory) }
    }

    pub fn max(self, other: Self) -> Self {
        Self { cpu: self.cpu.max(other.cpu), memory: self.memory.max(other.memory) }
    }
}

impl Add for Resources {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu.saturating_add(other.cpu), memory: self.memory.saturating_add(other.memory) }
    }
}

impl Sub for Resources {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { cpu: self.cpu - other.cpu, memory: self.memory - other.memory }
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

/// A number of pods, or a percentage of some total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Portion {
    Count(u32),
    Percent(u32),
}

impl Portion {
    pub fn rounded_up(self, total: u32) -> u32 {
        self.of(total, 99)
    }

    pub fn rounded_down(self, total: u32) -> u32 {
        self.of(total, 0)
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }

    fn of(self, total: u32, rounding: u64) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => ((u64::from(total) * u64::from(percent) + rounding) / 100).min(1 << 30) as u32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_api_servers_grammar() {
        let cases = [
            ("0.5", 500),
            ("7000000n", 7),
            ("7000u", 7),
            ("7m", 7),
            ("7k", 7_000_000),
            ("1M", 1_000_000_000),
            ("1Mi", 1_048_576_000),
            ("1e-1", 100),
            ("0.0001", 1),
            ("1E3", 1_000_000),
            ("1.5Ki", 1_536_000),
            ("-2", -2_000),
        ];
        for (text, millis) in cases {
            assert_eq!(text.parse().map(Quantity::millis), Ok(millis), "{text}");
        }
        assert_eq!("128m".parse().map(Quantity::whole), Ok(1));
        for text in ["", "100K", "512MB", "512mi", "1.2.3", "Mi", "1e"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
