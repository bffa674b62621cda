//! The small values of a scenario: durations, amounts, rates and distributions of them.

use std::{borrow::Cow, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    input::{field::Field, strict::decode_exactly},
    model::{Distribution, Quantity, Time},
};

/// A value that is written as a string or a number.
macro_rules! scalar {
    ($name:ident($inner:ty), $description:literal, $parse:expr) => {
        #[derive(Clone, Debug, Deserialize)]
        #[serde(try_from = "Value")]
        pub struct $name(pub $inner);

        impl TryFrom<Value> for $name {
            type Error = String;
            fn try_from(value: Value) -> Result<Self, String> {
                let parse: fn(&str) -> Result<$inner, String> = $parse;
                parse(value.spelling().trim()).map(Self)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": ["string", "number"], "description": $description})
            }
        }
    };
}

scalar!(Span(Time), "Such as 250ms, 5s or 1m30s, or a number of seconds.", str::parse);
scalar!(Amount(Quantity), "A Kubernetes quantity, such as 250m or 512Mi.", amount);
scalar!(Word(String), "A name.", |text| Ok(text.into()));
scalar!(Share(f64), "Such as 5% or 0.05.", share);
scalar!(Frequency(f64), "Such as 50/s or 300/m.", |text| per_second(text, Time::SECOND, number));
scalar!(Growth(f64), "Such as 1Mi/s or 50Mi/h.", |text| per_second(text, Time::SECOND, |text| amount(text)
    .map(Quantity::as_f64)));
scalar!(Price(f64), "Such as 0.31/h.", |text| per_second(text, Time::seconds(3_600), number)
    .map(|price| price * 3_600.0));

fn amount(text: &str) -> Result<Quantity, String> {
    text.parse().and_then(|amount| {
        if amount < Quantity::default() { Err(format!("{text} may not be negative")) } else { Ok(amount) }
    })
}

fn number(text: &str) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| format!("{text:?} is not a number of 0 or more"))
}

pub fn share(text: &str) -> Result<f64, String> {
    let share =
        text.strip_suffix('%').map_or_else(|| number(text), |percent| number(percent).map(|percent| percent / 100.0));
    share
        .ok()
        .filter(|share| *share <= 1.0)
        .ok_or_else(|| format!("{text:?} is not a share; write one such as 5% or 0.05"))
}

fn per_second(text: &str, default: Time, top: fn(&str) -> Result<f64, String>) -> Result<f64, String> {
    let Some((count, unit)) = text.split_once('/') else { return Ok(top(text)? / default.as_seconds()) };
    let span =
        unit.parse().or_else(|_| format!("1{}", unit.trim()).parse()).ok().filter(|span: &Time| *span > Time::ZERO);
    Ok(top(count)? / span.ok_or_else(|| format!("{text:?} is not a rate; end it with /s, /m or /h"))?.as_seconds())
}

/// A value that a distribution can be of, in the model's unit.
pub trait Measured: TryFrom<Value, Error = String> + JsonSchema {
    fn size(self) -> f64;
}

impl Measured for Span {
    fn size(self) -> f64 {
        self.0.0 as f64
    }
}

impl Measured for Amount {
    fn size(self) -> f64 {
        self.0.whole() as f64
    }
}

impl Measured for Growth {
    fn size(self) -> f64 {
        self.0
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value", bound = "")]
pub struct Varying<T: Measured>(pub Distribution, PhantomData<T>);

impl<T: Measured> TryFrom<Value> for Varying<T> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let size = |value: &Value| T::try_from(value.clone()).map(T::size);
        let ordered = |low: &str, high: &str| match (size(&value[low])?, size(&value[high])?) {
            (first, second) if first > second => Err(format!("{high} is below {low}")),
            pair => Ok(pair),
        };
        let mut keys: Vec<_> = value.entries().map(|(key, _)| key).collect();
        keys.sort_unstable();
        let distribution = match keys[..] {
            [] if !value.is_object() => Distribution::Fixed(size(&value)?),
            ["max", "min"] => ordered("min", "max").map(|(min, max)| Distribution::Uniform { min, max })?,
            ["mean"] => Distribution::Exponential { mean: size(&value["mean"])? },
            ["median", "p99"] => match ordered("median", "p99")? {
                (median, p99) if median == p99 => Distribution::Fixed(median),
                (0.0, _) => return Err("the median must be above 0".into()),
                (median, p99) => Distribution::log_normal(median, p99),
            },
            ["samples"] if !value["samples"].items().is_empty() => {
                Distribution::Samples(value["samples"].items().iter().map(size).collect::<Result<_, _>>()?)
            }
            _ => return Err("a distribution is {min, max}, {mean}, {median, p99} or {samples: [...]}".into()),
        };
        Ok(Self(distribution, PhantomData))
    }
}

impl<T: Measured> JsonSchema for Varying<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Varying{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<T>();
        let shape = |properties: Value| {
            let keys: Vec<_> = properties.entries().map(|(key, _)| key.to_owned()).collect();
            json_schema!({"type": "object", "properties": properties, "required": keys, "additionalProperties": false})
        };
        let samples = serde_json::json!({"samples": {"type": "array", "items": one}});
        let shapes = [
            serde_json::json!({"min": one, "max": one}),
            serde_json::json!({"mean": one}),
            serde_json::json!({"median": one, "p99": one}),
            samples,
        ];
        json_schema!({"anyOf": std::iter::once(one.clone()).chain(shapes.map(shape)).collect::<Vec<_>>()})
    }
}

/// A time, or `never`.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Varying<Span>")]
pub struct OrNever(pub Option<Distribution>);

impl TryFrom<Value> for OrNever {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        Ok(Self(if value == "never" { None } else { Some(Varying::<Span>::try_from(value)?.0) }))
    }
}

/// Poisson arrivals: a rate such as 50/s, a ramp through points, or a trace in a file.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum RateSpec {
    Steady(Frequency),
    Ramp(Vec<RampPoint>),
    Trace(Trace),
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct RampPoint {
    pub at: Span,
    pub rate: Frequency,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Trace {
    /// A CSV file with a row for each request, or with a count for each interval.
    pub file: String,
    /// The column of counts, where its name does not say so.
    pub column: Option<String>,
}

impl<'de> Deserialize<'de> for RateSpec {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let rate = match Value::deserialize(input)? {
            ramp @ Value::Array(_) => decode_exactly(&ramp).map(Self::Ramp),
            trace @ Value::Object(_) => decode_exactly(&trace).map(Self::Trace),
            steady => decode_exactly(&steady).map(Self::Steady),
        };
        rate.map_err(serde::de::Error::custom)
    }
}
