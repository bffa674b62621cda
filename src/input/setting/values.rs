//! `NAME=VALUES`: a list such as `1,25%,50%`, or an inclusive range such as `3..12` or `100m..1000m:100m`.

use super::Setting;
use crate::{
    input::error::InputError,
    model::{Quantity, Time, limits, rounded},
};

/// The values that one setting takes in a study.
#[derive(Clone, Debug)]
pub struct Axis {
    pub name: String,
    pub values: Vec<Setting>,
}

impl std::str::FromStr for Axis {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let refuse = |cause: String| InputError::new(format!("{text}: {cause}"));
        let (name, list) = text.split_once('=').ok_or_else(|| refuse("it is not NAME=VALUES".into()))?;
        let (mut depth, mut values) = (0_i32, Vec::new());
        let ends_item = |c: char| {
            depth += i32::from("[{".contains(c)) - i32::from("]}".contains(c));
            c == ',' && depth == 0
        };
        for item in list.split(ends_item).map(str::trim) {
            match item.split_once("..") {
                _ if item.is_empty() => return Err(refuse("a value is empty".into())),
                Some((first, rest)) => values.extend(range(first, rest, name).map_err(refuse)?),
                None => values.push(item.to_owned()),
            }
        }
        Ok(Self {
            name: name.trim().into(),
            values: values.iter().map(|value| Setting::new(name, value)).collect::<Result<_, _>>()?,
        })
    }
}

fn split_unit(text: &str) -> Result<(f64, &str), String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Ok((number.parse().map_err(|_| format!("{text:?} does not start with a number"))?, unit))
}

fn range(first: &str, rest: &str, name: &str) -> Result<Vec<String>, String> {
    let (last, step) = rest.split_once(':').map_or((rest, None), |(last, step)| (last, Some(step)));
    let written = [Some(first), Some(last), step].map(|part| part.map(|part| split_unit(part.trim())).transpose());
    let [Some(first), Some(last), step] = [written[0].clone()?, written[1].clone()?, written[2].clone()?] else {
        return Ok(Vec::new());
    };
    // `m` is a thousandth of a core, and otherwise a minute.
    let is_amount = ["cpu", "memory"].iter().any(|resource| name.to_lowercase().contains(resource))
        && !name.starts_with("scenario:apps");
    let size = |unit: &str| {
        let (amount, time) = (
            format!("1{unit}").parse().map(Quantity::as_f64).ok(),
            format!("1{unit}").parse().map(Time::as_seconds).ok(),
        );
        if is_amount { amount } else { time.or(amount) }
    };
    let unit = if first.1.is_empty() && size(last.1).is_none() { last.1 } else { first.1 };
    let convert = |(number, own): (f64, &str)| match size(own).zip(size(unit)) {
        Some((own, common)) => Ok(number * own / common),
        None if own == unit || own.is_empty() => Ok(number),
        None => Err(format!("the units {own:?} and {unit:?} do not go together")),
    };
    let (first, last, step) = (first.0, convert(last)?, step.map_or(Ok(1.0), convert)?);
    let count = ((last - first) / step + 1e-9).floor() + 1.0;
    if step <= 0.0 || count < 1.0 {
        return Err("a range goes upwards, in steps above 0".into());
    } else if count > limits::GRID_POINTS as f64 {
        return Err(format!(
            "the range has {} values, and the limit is {} points",
            rounded(count),
            rounded(limits::GRID_POINTS as f64)
        ));
    }
    Ok((0..count as u32)
        .map(|index| format!("{}{unit}", ((first + step * f64::from(index)) * 1e9).round() / 1e9))
        .collect())
}

#[cfg(test)]
mod tests {
    fn values(text: &str) -> String {
        text.parse::<super::Axis>()
            .unwrap()
            .values
            .iter()
            .map(|value| value.text.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn lists_and_ranges_keep_their_units() {
        assert_eq!(values("maxSurge=1,25%..75%:25%"), "1 25% 50% 75%");
        assert_eq!(values("cpuLimit=500m..1:250m"), "500m 750m 1000m");
        assert_eq!(values("startup=30s..1m:15s"), "30s 45s 60s");
        assert_eq!(values("rate=0.1..0.3/s:0.1"), "0.1/s 0.2/s 0.3/s");
        assert_eq!(values("startup={min: 1s, max: 2s},3s"), "{min: 1s, max: 2s} 3s");
    }
}
