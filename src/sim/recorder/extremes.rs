//! The figures that follow from the workloads' counts over time.

use crate::{
    model::{
        Counts, Figure, Figures, Kind, Outcome, Resources, Scenario, Scope, Time, VersionId, Workload, WorkloadId,
        with_ids,
    },
    sim::{
        cluster::{Cluster, Standing},
        prefetch::prefetch,
    },
};

#[derive(Default)]
pub struct Progress {
    /// Workloads that are not complete, and those of them past their deadline.
    pub unsettled: i32,
    pub overdue: i32,
    /// When a rollout last got further than it had been. A pod that flaps is no progress.
    pub last: Time,
}

/// Of one workload, or of all together.
#[derive(Clone)]
struct Track {
    min_available: i32,
    min_ready: i32,
    max_current: i32,
    max_pods: i32,
    peak: Resources,
    max_skew: i32,
    skew: i32,
    /// How many of its workloads have no Ready pod, and are not rolled out.
    down: i32,
    rolling: i32,
    down_since: Time,
    downtime: Time,
    first_complete: Option<Time>,
    last_complete: Time,
    longest_pending: Time,
}

impl Track {
    const NEW: Self = Self {
        min_available: i32::MAX,
        min_ready: i32::MAX,
        max_current: 0,
        max_pods: 0,
        peak: Resources { cpu: 0, memory: 0 },
        max_skew: 0,
        skew: 0,
        down: 0,
        rolling: 0,
        down_since: Time::ZERO,
        downtime: Time::ZERO,
        first_complete: None,
        last_complete: Time::ZERO,
        longest_pending: Time::ZERO,
    };

    #[inline]
    fn see(&mut self, counts: &Counts, requested: Resources) {
        self.min_available = self.min_available.min(counts.available);
        self.min_ready = self.min_ready.min(counts.ready);
        self.max_current = self.max_current.max(counts.current);
        self.max_pods = self.max_pods.max(counts.current + counts.terminating);
        self.peak = self.peak.max(requested);
    }

    fn shift(&mut self, down: i32, rolling: i32, now: Time, first_step: Time) {
        if self.down > 0 {
            self.downtime += now - self.down_since;
        }
        (self.down, self.down_since) = (self.down + down, now);
        self.rolling += rolling;
        if rolling < 0 && self.rolling == 0 {
            self.last_complete = now;
            self.first_complete = self.first_complete.or((now >= first_step).then_some(now));
        }
    }

    fn write(&mut self, figures: &mut Figures, scope: Scope, outcome: Outcome, first_step: Time, end: Time) {
        self.shift(0, 0, end, first_step);
        let since_step = |time: Time| (time - first_step).max(Time::ZERO).as_seconds();
        let rollout = if outcome == Outcome::Complete { since_step(self.last_complete) } else { f64::NAN };
        let lowest = |count: i32| if count == i32::MAX { 0.0 } else { count.into() };
        for (figure, value) in [
            (Figure::Outcome, outcome.code()),
            (Figure::RolloutSeconds, rollout),
            (Figure::FirstCompleteSeconds, self.first_complete.map_or(rollout, since_step)),
            (Figure::MinAvailable, lowest(self.min_available)),
            (Figure::MinReady, lowest(self.min_ready)),
            (Figure::MaxCurrent, self.max_current.into()),
            (Figure::MaxPods, self.max_pods.into()),
            (Figure::DowntimeSeconds, self.downtime.as_seconds()),
            (Figure::MaxPendingSeconds, self.longest_pending.as_seconds()),
            (Figure::PeakCpuRequests, self.peak.cpu as f64 / 1e3),
            (Figure::PeakMemoryRequests, self.peak.memory as f64),
            (Figure::MaxZoneSkew, self.max_skew.into()),
            (Figure::FinalZoneSkew, self.skew.into()),
        ] {
            figures.set(scope, figure, value);
        }
    }
}

#[derive(Clone)]
struct Watched {
    track: Track,
    counts: Option<Counts>,
    outcome: Outcome,
    /// A CronJob never completes, and is idle by design.
    judged: bool,
    /// The version being rolled out, and the furthest that it has got.
    furthest: (Option<VersionId>, i32),
}

pub struct Extremes {
    pub progress: Progress,
    first_step: Time,
    total: Track,
    workloads: Vec<Watched>,
}

impl Extremes {
    pub fn new(scenario: &Scenario) -> Self {
        let watched = |workload: &Workload| Watched {
            track: Track::NEW,
            counts: None,
            outcome: Outcome::Complete,
            judged: workload.kind != Kind::CronJob,
            furthest: (None, 0),
        };
        let workloads = scenario.workloads.iter().map(watched).collect();
        Self { progress: Progress::default(), first_step: scenario.first_step(), total: Track::NEW, workloads }
    }

    #[inline(always)]
    pub fn prefetch(&self, id: WorkloadId) {
        prefetch(&self.workloads[id]);
    }

    pub fn observe_total(&mut self, cluster: &Cluster) {
        self.total.see(&cluster.total.counts, cluster.total.requested + cluster.ownerless.requested);
    }

    pub fn note_pending(&mut self, workload: Option<WorkloadId>, waited: Time) {
        for track in [&mut self.total].into_iter().chain(workload.map(|id| &mut self.workloads[id].track)) {
            track.longest_pending = track.longest_pending.max(waited);
        }
    }

    /// Tells whether the workload's counts have changed.
    pub fn observe(&mut self, cluster: &Cluster, id: WorkloadId, now: Time) -> bool {
        self.observe_total(cluster);
        let (state, watched) = (&cluster.workloads[id], &mut self.workloads[id]);
        let (counts, track) = (state.tally.counts, &mut watched.track);
        track.see(&counts, state.tally.requested);
        let (fewest, most) =
            state.by_zone.iter().fold((i32::MAX, 0), |(low, high), pods| (low.min(*pods), high.max(*pods)));
        track.skew = (most - fewest).max(0);
        track.max_skew = track.max_skew.max(track.skew);
        let changed = watched.counts.replace(counts) != Some(counts);
        if !watched.judged {
            return changed;
        }

        let down = i32::from(counts.desired > 0 && counts.ready == 0) - track.down;
        let rolling = i32::from(state.standing != Standing::RolledOut) - track.rolling;
        if (down, rolling) != (0, 0) {
            track.shift(down, rolling, now, self.first_step);
            self.total.shift(down, rolling, now, self.first_step);
        }
        let filled = [counts.current, counts.updated, counts.available] == [counts.desired; 3];
        let outcome = match state.standing {
            Standing::RolledOut if filled => Outcome::Complete,
            Standing::Overdue => Outcome::DeadlineExceeded,
            _ => Outcome::Incomplete,
        };
        let before = std::mem::replace(&mut watched.outcome, outcome);
        self.progress.unsettled += i32::from(outcome != Outcome::Complete) - i32::from(before != Outcome::Complete);
        self.progress.overdue +=
            i32::from(outcome == Outcome::DeadlineExceeded) - i32::from(before == Outcome::DeadlineExceeded);
        let reach = 2 * counts.updated - counts.current + counts.available.min(counts.updated);
        if state.version != watched.furthest.0 || reach > watched.furthest.1 {
            (watched.furthest, self.progress.last) = ((state.version, reach), self.progress.last.max(now));
        }
        changed
    }

    pub fn finish(&mut self, scenario: &Scenario, figures: &mut Figures, end: Time) {
        let mut worst = Outcome::Complete;
        for (id, _) in with_ids::<WorkloadId, _>(&scenario.workloads) {
            let Watched { track, outcome, .. } = &mut self.workloads[id];
            track.write(figures, Scope::Workload(id), *outcome, self.first_step, end);
            worst = worst.max(*outcome);
            self.total.max_skew = self.total.max_skew.max(track.max_skew);
            self.total.skew = self.total.skew.max(track.skew);
        }
        self.total.write(figures, Scope::Total, worst, self.first_step, end);
    }
}
