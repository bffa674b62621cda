//! Fetches what the coming events will need from memory. It changes nothing but speed.
//!
//! In a large cluster an event mostly waits for memory, one pointer after another. So each event is looked at three
//! times on its way to the front, and each look fetches what the one before has brought within reach.

use super::World;
use crate::sim::{
    cluster::{PodId, SetId},
    prefetch::prefetch,
    queue::Event,
};

impl World<'_> {
    #[inline]
    pub(super) fn look_ahead(&self) {
        let queue = &self.cx.queue;
        let Some(far) = queue.ahead(5) else { return };
        match far {
            Event::Kubelet(pod) | Event::Bind(pod) => self.fetch_pod(pod),
            Event::SetReply(set) => self.fetch_set(set),
            Event::Sync(workload) => self.fetch_workload(workload),
            _ => (),
        }
        match queue.ahead(3) {
            Some(Event::Kubelet(pod) | Event::Bind(pod)) => self.fetch_surroundings(pod),
            Some(Event::SetReply(set)) => {
                self.controllers.prefetch_writes(set);
                self.fetch_workload(self.cx.cluster.sets[set].workload);
            }
            Some(Event::Sync(workload)) => {
                self.cx.cluster.workloads[workload].sets.iter().for_each(|set| self.fetch_set(*set));
            }
            _ => (),
        }
        match queue.ahead(1) {
            Some(Event::Kubelet(pod)) if self.cx.cluster.pods.contains(pod) => {
                prefetch(&self.cx.template(pod).containers, 0_usize)
            }
            Some(Event::SetReply(set)) => self.controllers.next_victims(set).for_each(|pod| {
                self.fetch_pod(pod);
                self.scheduler.prefetch(pod);
            }),
            _ => (),
        }
    }

    #[inline(always)]
    fn fetch_pod(&self, pod: PodId) {
        self.cx.cluster.pods.prefetch(pod);
        self.cx.cluster.processes.prefetch(pod);
        self.kubelets.prefetch(pod);
    }

    #[inline(always)]
    fn fetch_surroundings(&self, id: PodId) {
        let Some(pod) = self.cx.cluster.pods.get(id) else { return };
        crate::sim::prefetch::prefetch_one(&self.cx.scenario.templates[pod.template].containers);
        if let Some(node) = pod.node {
            prefetch(&self.cx.cluster.nodes, node.0 as usize);
            self.memory.prefetch(node);
            self.kubelets.prefetch_host(node);
        }
        self.scheduler.prefetch(id);
    }

    #[inline(always)]
    fn fetch_set(&self, set: SetId) {
        prefetch(&self.cx.cluster.sets, set.0 as usize);
        self.controllers.prefetch_set(set);
    }

    #[inline(always)]
    fn fetch_workload(&self, id: crate::model::WorkloadId) {
        prefetch(&self.cx.cluster.workloads, id.0 as usize);
        self.controllers.prefetch(id);
    }
}
