//! The kubelet's own delays, fitted once to all the node recordings (see `docs/model.md`).

use crate::{
    model::{Distribution, Scenario, Time},
    sim::context::Context,
};

/// From a deletion until the kubelet acts on it.
pub const WATCH: Time = Time::millis(50);
/// The volume wait polls every 300 ms, and even the service account's token is a volume.
pub const VOLUME_WAIT: Time = Time::millis(300);
/// The share of the stop delay after which the pod's address stops answering.
pub const SANDBOX_SHARE: f64 = 0.3;
/// How often a third sync follows a container's start, and so a third readiness probe.
pub const THIRD_SYNC: f32 = 0.12;

fn log_normal(cx: &mut Context, median: Time, sigma: f64, most: Time) -> Time {
    Distribution::LogNormal { median: median.0 as f64, sigma }.time(&mut cx.noise).min(most)
}

/// A relist starts one period after the last one ended.
pub fn relist_period(scenario: &Scenario) -> Time {
    scenario.delays.relist + scenario.delays.relist / 50
}

/// From a relist until the sync that it caused has stored the status.
pub fn sync_lag(cx: &mut Context) -> Time {
    cx.within(cx.scenario.delays.relist / 10)
}

/// Making the sandbox and the first container, while `starting` pods do so on `cores` millicores.
pub fn sandbox(cx: &mut Context, starting: u32, cores: i64) -> Time {
    let crowding = (f64::from(starting) * 1_500.0 / cores.max(1_000) as f64).max(1.0);
    Time::millis(190).scaled(crowding) + log_normal(cx, Time::millis(90), 1.2, Time::millis(1_200))
}

/// Making and starting one more container in a sandbox that is up.
pub fn container_start(cx: &mut Context) -> Time {
    log_normal(cx, Time::millis(190), 0.5, Time::SECOND)
}

/// From the last container's exit until the pod object is gone.
pub fn pod_stop(cx: &mut Context) -> Time {
    match &cx.scenario.delays.pod_stop {
        Some(given) => given.time(&mut cx.noise),
        None => Time::millis(600) + cx.within(Time::millis(780)),
    }
}

/// A failed sync is tried again after 10 to 15 s, at the next tick of a second.
pub fn failed_sync(cx: &mut Context) -> Time {
    Time::seconds(10) + cx.within(Time::seconds(5)) + cx.within(Time::SECOND)
}

pub fn periodic_sync(cx: &mut Context) -> Time {
    Time::seconds(60) + cx.within(Time::seconds(30))
}
