//! Plain values that every other layer shares: a [`Scenario`] goes into the simulator and a [`Run`] comes out.

mod autoscaler;
mod cause;
mod detail;
mod distribution;
mod event;
mod expectation;
mod figure;
mod id;
mod labels;
pub mod limits;
mod node;
mod placement;
mod policy;
mod program;
mod quantity;
mod run;
mod scenario;
mod step;
mod template;
mod template_index;
mod text;
mod time;
mod traffic;
mod workload;

pub use self::{
    autoscaler::*, cause::*, detail::*, distribution::*, event::*, expectation::*, figure::*, id::*, labels::*,
    node::*, placement::*, policy::*, program::*, quantity::*, run::*, scenario::*, step::*, template::*,
    template_index::*, text::*, time::*, traffic::*, workload::*,
};
