//! What the kubelet, autoscalers and analyses can see of requests.

use crate::{
    model::{TemplateId, Time},
    sim::cluster::PodId,
};

/// What requests have made of a pod's main container since it started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu: Time,
    /// Requests that want a core now.
    pub runnable: u32,
    /// Requests in service now.
    pub open: u32,
    pub requests: u64,
    pub active_periods: u64,
    pub throttled_periods: u64,
}

/// Replies and failures of one template's pods so far.
#[derive(Clone, Debug, Default)]
pub struct Served {
    pub succeeded: u64,
    pub failed: u64,
    /// In microseconds; kept only where an analysis reads it.
    pub latency: Option<hdrhistogram::Histogram<u64>>,
}

pub trait Load {
    fn reaches(&self, template: TemplateId) -> bool;
    fn usage(&mut self, pod: PodId, now: Time) -> Usage;
    /// When the open requests will all be answered, if no more come.
    fn drained_at(&mut self, pod: PodId, now: Time) -> Time;
    /// Whether a probe sent now would wait longer than `timeout`.
    fn delays_probe(&mut self, pod: PodId, now: Time, timeout: Time) -> bool;
    fn served(&mut self, template: TemplateId, now: Time) -> Served;
}
