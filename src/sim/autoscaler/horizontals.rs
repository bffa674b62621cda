//! All HorizontalPodAutoscalers. One that measures nothing only keeps a count within bounds, so it sleeps until
//! it or its target changes.

use rustc_hash::FxHashMap;

use super::hpa::Horizontal;
use crate::{
    model::{SwitchId, WorkloadId},
    sim::context::Context,
};

#[derive(Default)]
pub struct Horizontals<'a> {
    pub all: Vec<Horizontal<'a>>,
    sleepers_by_target: FxHashMap<WorkloadId, Vec<usize>>,
    sleepers_by_switch: FxHashMap<SwitchId, usize>,
}

impl<'a> Horizontals<'a> {
    pub fn new(cx: &mut Context<'a>) -> Self {
        let mut horizontals = Self::default();
        for (index, spec) in cx.scenario.hpas.iter().enumerate() {
            horizontals.all.push(Horizontal::new(cx, index as u32));
            if !spec.measures() {
                horizontals.sleepers_by_target.entry(spec.target).or_default().push(index);
                horizontals.sleepers_by_switch.insert(spec.exists, index);
            }
        }
        horizontals
    }

    pub fn spec_changed(&self, cx: &mut Context, workload: WorkloadId) {
        self.sleepers_by_target.get(&workload).into_iter().flatten().for_each(|index| self.all[*index].wake(cx));
    }

    pub fn switched(&self, cx: &mut Context, switch: SwitchId) {
        self.sleepers_by_switch.get(&switch).into_iter().for_each(|index| self.all[*index].wake(cx));
    }
}
