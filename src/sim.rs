//! The simulator: [`Simulator::run`] turns a seed into a [`Run`]. It does no I/O and starts no threads.
//!
//! As in Kubernetes, components do not call each other. Each changes the [`cluster`], which notes the change, and
//! [`world`] wakes whoever watches it. Events happen in order of time, and at one time in the order they were queued.

mod admission;
mod autoscaler;
mod chance;
mod client;
mod cluster;
mod context;
mod controller;
mod ending;
mod eviction;
mod few;
mod kubelet;
mod prefetch;
mod process;
mod queue;
mod recorder;
mod scheduler;
mod steps;
mod traffic;
mod world;

#[cfg(test)]
mod cases;

use crate::model::{Run, Runaway, Scenario};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Figures,
    Detail,
}

/// A scenario with what all its seeds share worked out once.
pub struct Simulator<'a> {
    scenario: &'a Scenario,
    rules: scheduler::Rules,
    groups: traffic::Groups,
}

impl<'a> Simulator<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        Self { scenario, rules: scheduler::Rules::new(scenario), groups: traffic::Groups::new(scenario) }
    }

    pub fn run(&self, seed: u64, keep: Keep) -> Result<Run, Runaway> {
        let mut world = world::World::new(self, seed, keep);
        world.construct();
        while world.step()? {}
        Ok(world.finish())
    }
}
