//! Fetches what the coming events will need from memory. It changes nothing but speed.
//!
//! In a large cluster an event mostly waits for memory, one pointer after another. So the next few events are gone
//! through several times, and each pass asks for what the one before has brought within reach. Their waits overlap.

use smallvec::SmallVec;

use super::World;
use crate::{
    model::{NodeId, WorkloadId},
    sim::{
        cluster::{Pod, PodId, SetId},
        controller::Write,
        kubelet::Outlook,
        prefetch::{prefetch, prefetch_start},
        queue::{Event, PREVIEW},
    },
};

type Few<T> = SmallVec<[T; PREVIEW]>;

/// The subjects of the coming events. Each pass sorts them further.
#[derive(Default)]
struct Coming<'c> {
    /// Pods that a kubelet will take on or work on.
    turns: Few<PodId>,
    replies: Few<SetId>,
    syncs: Few<WorkloadId>,
    placed: Few<&'c Pod>,
    /// Sets whose counts will change.
    counted: Few<SetId>,
    bindings: Few<(NodeId, SetId)>,
    ends: Few<PodId>,
    /// Sets whose creation or deletion of a pod will land.
    writing: Few<SetId>,
    /// The last two sets of each workload that will be synced.
    shrinking: Few<SetId>,
    growing: Few<SetId>,
    victims: Few<PodId>,
}

impl World<'_> {
    #[inline]
    pub(super) fn look_ahead(&mut self) {
        if self.cx.cluster.outgrows_cache()
            && let Some(events) = self.cx.queue.preview().map(Few::from_iter)
        {
            self.look_at(&events);
        }
    }

    #[inline(never)]
    fn look_at(&self, events: &[Event]) {
        let coming = &mut Coming::default();
        self.reach_subjects(events, coming);
        self.reach_from_pods(coming);
        self.reach_from_controllers(coming);
        self.reach_from_sets(coming);
        self.reach_victims(coming);
    }

    fn reach_subjects(&self, events: &[Event], coming: &mut Coming) {
        for event in events {
            match *event {
                Event::Kubelet(pod) | Event::Bind(pod) => coming.turns.push(pod),
                Event::SetReply(set) => coming.replies.push(set),
                Event::Sync(workload) => coming.syncs.push(workload),
                _ => (),
            }
        }
        coming.turns.iter().for_each(|pod| self.prefetch_pod(*pod));
        coming.replies.iter().for_each(|set| self.prefetch_set(*set));
        coming.syncs.iter().for_each(|workload| self.prefetch_workload(*workload));
    }

    fn reach_from_pods<'c>(&'c self, coming: &mut Coming<'c>) {
        let (cx, cluster) = (&self.cx, &self.cx.cluster);
        for &id in &coming.turns {
            let Some(pod @ &Pod { node: Some(node), .. }) = cluster.pods.get(id) else { continue };
            coming.placed.push(pod);
            prefetch_start::<2, _>(&cx.scenario.templates[pod.template]);
            self.kubelets.prefetch_host(node);
            cx.recorder.prefetch_record(pod);
            match self.kubelets.outlook(id) {
                Outlook::Quiet => (),
                Outlook::Memory => self.memory.prefetch(node),
                Outlook::Readiness => coming.counted.extend(pod.set),
                outlook @ (Outlook::Admission | Outlook::End) => {
                    coming.counted.extend(pod.set);
                    cluster.prefetch_places(id);
                    prefetch(&cluster.nodes[node]);
                    if outlook == Outlook::End {
                        coming.ends.push(id);
                        self.scheduler.prefetch_seat(id);
                        self.scheduler.prefetch_rules(pod.template);
                    } else {
                        coming.bindings.extend(pod.set.map(|set| (node, set)));
                    }
                }
            }
        }
        coming.counted.iter().for_each(|set| self.prefetch_set(*set));
    }

    fn reach_from_controllers(&self, coming: &mut Coming) {
        let (cx, cluster, sets) = (&self.cx, &self.cx.cluster, self.controllers.replica_sets());
        for &id in &coming.replies {
            let set = &cluster.sets[id];
            self.controllers.prefetch_watcher(set.workload);
            if sets.is_writing(id) {
                coming.writing.push(id);
                sets.prefetch_writes(id);
                prefetch_start::<4, _>(&cx.scenario.templates[set.template]);
                self.prefetch_workload(set.workload);
                self.scheduler.prefetch_rules(set.template);
            }
        }
        for &id in &coming.syncs {
            cx.version(id).into_iter().for_each(|version| prefetch(version));
            if let [.., old, new] = cluster.workloads[id].sets[..] {
                coming.shrinking.push(old);
                coming.growing.push(new);
                self.prefetch_set(old);
                self.prefetch_set(new);
            }
        }
    }

    fn reach_from_sets(&self, coming: &mut Coming) {
        let (cx, cluster, sets) = (&self.cx, &self.cx.cluster, self.controllers.replica_sets());
        coming.placed.iter().for_each(|pod| prefetch(cx.scenario.templates[pod.template].containers.as_ptr()));
        coming.placed.iter().for_each(|pod| cx.recorder.prefetch_activity(pod));
        coming.counted.iter().for_each(|set| self.prefetch_workload(cluster.sets[*set].workload));
        for &pod in &coming.ends {
            cluster.prefetch_listings(pod);
            self.scheduler.prefetch_room(pod);
        }
        for &set in &coming.writing {
            self.scheduler.prefetch_counters(cluster.sets[set].template);
            for write in sets.next_writes(set) {
                let Write::Delete(pod) = write else { break };
                coming.victims.push(pod);
                self.prefetch_pod(pod);
                self.scheduler.prefetch_seat(pod);
            }
        }
        coming.shrinking.iter().filter_map(|set| sets.ranking(*set)).for_each(|ranking| prefetch(ranking));
        coming.shrinking.iter().chain(&coming.growing).for_each(|set| sets.prefetch_writes(*set));
    }

    fn reach_victims(&self, coming: &Coming) {
        let (cluster, sets) = (&self.cx.cluster, self.controllers.replica_sets());
        let rankings = || coming.shrinking.iter().filter_map(|set| sets.ranking(*set));
        let older = |set: SetId| cluster.workloads[cluster.sets[set].workload].sets.iter().rev().nth(1).copied();
        let rivals = || coming.bindings.iter().filter_map(|&(node, set)| Some((node, sets.ranking(older(set)?)?)));
        rankings().for_each(|ranking| ranking.prefetch_first());
        coming.victims.iter().for_each(|pod| self.scheduler.prefetch_domains(*pod));
        rivals().for_each(|(node, ranking)| ranking.prefetch_node(node));
        rankings().filter_map(|ranking| ranking.first()).for_each(|pod| cluster.pods.prefetch(pod));
    }

    #[inline(always)]
    fn prefetch_pod(&self, id: PodId) {
        self.cx.cluster.prefetch_pod(id);
        self.kubelets.prefetch_worker(id);
    }

    #[inline(always)]
    fn prefetch_set(&self, set: SetId) {
        prefetch(&self.cx.cluster.sets[set]);
        self.controllers.replica_sets().prefetch(set);
    }

    #[inline(always)]
    fn prefetch_workload(&self, id: WorkloadId) {
        prefetch(&self.cx.cluster.workloads[id]);
        self.controllers.prefetch_watcher(id);
        self.cx.recorder.prefetch(id);
    }
}
