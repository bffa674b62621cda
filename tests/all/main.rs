//! Tests of the command and the library, a file for each behaviour.

mod autoscaling;
mod bad_input;
mod calibrate;
mod corpus;
mod dumps;
mod files;
mod findings;
mod fuzz;
mod invariants;
mod jobs;
mod manual;
mod pending;
mod placement;
mod queueing;
mod recordings;
mod steps;
mod studies;
mod support;
mod verdicts;
