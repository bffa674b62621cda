//! Fetches what the coming events will need from memory. It changes nothing but speed.
//!
//! In a large cluster an event mostly waits for memory, one pointer after another. So a pod's event is looked at three
//! times on its way to the front, and each look fetches what the one before has brought within reach.

use super::World;
use crate::sim::{cluster::PodId, prefetch::prefetch, queue::Event};

impl World<'_> {
    #[inline]
    pub(super) fn look_ahead(&self) {
        let (cluster, templates) = (&self.cx.cluster, &self.cx.scenario.templates);
        match self.cx.queue.ahead(5) {
            Some(Event::Kubelet(id) | Event::Bind(id)) => {
                cluster.pods.prefetch(id);
                cluster.processes.prefetch(id);
                self.kubelets.prefetch_worker(id);
            }
            Some(Event::SetReply(set)) => {
                prefetch(&cluster.sets[set]);
                self.controllers.prefetch_set(set);
            }
            Some(Event::Sync(workload)) => {
                prefetch(&cluster.workloads[workload]);
                self.controllers.prefetch_watcher(workload);
            }
            Some(_) => (),
            None => return,
        }
        if let Some(id) = self.pod_ahead(3)
            && let Some(pod) = cluster.pods.get(id)
            && let Some(node) = pod.node
        {
            prefetch(&templates[pod.template].containers);
            prefetch(&cluster.nodes[node]);
            self.memory.prefetch(node);
            self.kubelets.prefetch_host(node);
            self.scheduler.prefetch(id);
        }
        if let Some(pod) = self.pod_ahead(1).and_then(|id| cluster.pods.get(id)) {
            prefetch(templates[pod.template].containers.as_ptr());
        }
    }

    #[inline(always)]
    fn pod_ahead(&self, distance: usize) -> Option<PodId> {
        match self.cx.queue.ahead(distance)? {
            Event::Kubelet(pod) | Event::Bind(pod) => Some(pod),
            _ => None,
        }
    }
}
