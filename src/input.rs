//! Documents in, a [`Project`] out. It compiles, with any settings, to a checked [`Scenario`](crate::model::Scenario).
//!
//! Every object goes from text to a JSON value, as in kubectl. Steps and settings edit those values, and only
//! [`compile`] turns them into the model. All input errors arise here.

mod api;
mod assume;
mod calibrate;
mod compile;
mod document;
mod editor;
mod error;
mod expectation;
mod field;
mod hook;
mod init;
mod inventory;
mod kubectl;
mod live;
mod merge;
mod object;
mod plan;
mod project;
mod setting;
mod shelf;
mod source;
mod spec;
mod strict;
mod table;

pub use self::{
    calibrate::calibrate,
    document::{read_json, to_yaml},
    error::InputError,
    expectation::{parse as expectation, reading, statistic},
    inventory::holds_scenario,
    project::{Inputs, Project},
    setting::{Axis, STRATEGIES, Setting},
};

/// The JSON Schema of a scenario.
pub fn schema() -> String {
    format!("{:#}", schemars::schema_for!(spec::Spec).as_value())
}
