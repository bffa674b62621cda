//! The life of each pod and node, for the run that keeps its detail.

use super::Recorder;
use crate::{
    model::{Activity, NodeId, NodeRow, PodRecord, Scenario, Time, push},
    sim::{
        cluster::{Cluster, Fate, Pod, PodChange, PodId},
        prefetch::prefetch,
    },
};

fn activity(pod: &Pod) -> Activity {
    match pod.doing {
        _ if pod.ended => Activity::Over,
        _ if !pod.bound => Activity::Pending,
        Activity::PreStop | Activity::Stopping => pod.doing,
        _ if pod.deleted().is_some() => Activity::Stopping,
        _ if pod.available => Activity::Available,
        _ if pod.is_ready() => Activity::Ready,
        doing => doing,
    }
}

impl Recorder {
    pub fn open_record(&mut self, scenario: &Scenario, cluster: &mut Cluster, id: PodId) {
        let Some(detail) = &mut self.detail else { return };
        let pod = &mut cluster.pods[id];
        let record = PodRecord {
            name: pod.name(scenario),
            template: pod.template,
            revision: pod.set.map(|set| cluster.sets[set].revision),
            created: pod.created.max(Time::ZERO),
            ..PodRecord::default()
        };
        pod.record = push(&mut detail.pods, record);
    }

    pub fn record(&mut self, pod: &Pod) -> Option<&mut PodRecord> {
        self.detail.as_mut().map(|detail| &mut detail.pods[pod.record])
    }

    #[inline(always)]
    pub fn prefetch_record(&self, pod: &Pod) {
        self.detail.iter().for_each(|detail| prefetch(&detail.pods[pod.record]));
    }

    #[inline(always)]
    pub fn prefetch_activity(&self, pod: &Pod) {
        let last = self.detail.as_ref().and_then(|detail| detail.pods[pod.record].activities.last());
        last.into_iter().for_each(|last| prefetch(last));
    }

    #[inline]
    pub fn observe_pod(&mut self, cluster: &Cluster, id: PodId, change: PodChange, now: Time) {
        if self.detail.is_some() {
            self.write_pod(cluster, id, change, now);
        }
    }

    fn write_pod(&mut self, cluster: &Cluster, id: PodId, change: PodChange, now: Time) {
        let pod = &cluster.pods[id];
        let Some(record) = self.record(pod) else { return };
        record.workload = cluster.workload_of(id).or(record.workload);
        record.restarts = pod.restarts;
        record.deleted = pod.deleted();
        if pod.bound {
            (record.node, record.scheduled) = (pod.node, record.scheduled.or(Some(now)));
        }
        if pod.is_ready() {
            record.ready.get_or_insert(now);
        }
        if let PodChange::Ended(fate) = change {
            record.gone = pod.deleted().map(|_| now);
            record.evicted = fate == Fate::Evicted;
        }
        record.activities.pop_if(|(since, _)| *since == now);
        if record.activities.last().is_none_or(|(_, last)| *last != activity(pod)) {
            record.activities.push((now, activity(pod)));
        }
        if let (Some(node), PodChange::Bound | PodChange::Edited | PodChange::Ended(_)) = (record.node, change) {
            self.observe_node(cluster, node, now);
        }
    }

    pub fn observe_node(&mut self, cluster: &Cluster, node: NodeId, now: Time) {
        if let Some(detail) = &mut self.detail {
            let object = &cluster.nodes[node];
            let row = NodeRow {
                time: now,
                node,
                state: object.state(),
                pods: object.pods.len() as u32,
                requested: object.requested,
            };
            if detail.nodes.last() != Some(&row) {
                detail.nodes.push(row);
            }
        }
    }
}
