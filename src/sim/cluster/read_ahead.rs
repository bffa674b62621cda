//! Fetching pods from memory ahead of their use.

use super::{Cluster, PodId};
use crate::sim::prefetch::prefetch;

const PODS_IN_CACHE: usize = 2_000;
const PODS_AHEAD: usize = 8;

impl Cluster<'_> {
    #[inline(always)]
    pub fn prefetch_places(&self, id: PodId) {
        prefetch(&self.places[id.slot()]);
    }

    /// What its end will change in the lists of its set and its node.
    #[inline(always)]
    pub fn prefetch_listings(&self, id: PodId) {
        let (pod, places) = (&self.pods[id], self.places[id.slot()]);
        let in_set = pod.set.map(|set| (&self.sets[set].pods, places.in_set));
        for (pods, place) in in_set.into_iter().chain(pod.node.map(|node| (&self.nodes[node].pods, places.on_node))) {
            prefetch(pods.as_ptr().wrapping_add(place as usize));
            pods.last().into_iter().for_each(|last| prefetch(last));
        }
    }

    /// Only then does it pay to fetch memory ahead of its use.
    pub fn outgrows_cache(&self) -> bool {
        self.pods.len() >= PODS_IN_CACHE
    }

    /// The same pods, each of which is fetched from memory with its processes a little before its turn.
    #[inline]
    pub fn read_ahead(&self, pods: impl Iterator<Item = PodId> + Clone) -> impl Iterator<Item = PodId> {
        let mut ahead = pods.clone().take(if self.outgrows_cache() { usize::MAX } else { 0 });
        ahead.by_ref().take(PODS_AHEAD).for_each(|id| self.prefetch_pod(id));
        pods.inspect(move |_| ahead.next().into_iter().for_each(|id| self.prefetch_pod(id)))
    }

    #[inline(always)]
    pub fn prefetch_pod(&self, id: PodId) {
        self.pods.prefetch(id);
        self.processes.prefetch(id);
    }
}
