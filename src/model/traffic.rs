//! Services, and the load that reaches them.

use std::sync::Arc;

use super::{Distribution, Origin, Selector, ServiceId, SwitchId, TemplateId, Time, Ustr};

/// One version of a Service: a step that changes it switches another version on.
#[derive(Clone, Debug)]
pub struct Service {
    pub origin: Origin,
    pub exists: SwitchId,
    pub namespace: Ustr,
    pub name: Ustr,
    pub selector: Option<Selector>,
    pub publishes_unready: bool,
    pub templates: Vec<TemplateId>,
}

/// One entry of `traffic`.
#[derive(Clone, Debug)]
pub struct Route {
    /// An index into [`Scenario::served`](super::Scenario::served).
    pub served: usize,
    /// Every version of its Service.
    pub services: Vec<ServiceId>,
    pub rate: Rate,
    pub timeout: Time,
    pub connections: Option<u32>,
    pub multiplexed: bool,
    pub connection_age: Time,
    pub retries: u32,
    pub via: Via,
    /// `None` is the pacing of `via`.
    pub add_delay: Option<Distribution>,
    pub remove_delay: Option<Distribution>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Via {
    #[default]
    KubeProxy,
    IngressNginx,
    AwsAlb,
}

impl Via {
    /// The least time between two of its syncs.
    pub fn sync_period(self) -> Time {
        match self {
            Self::KubeProxy => Time::millis(1_030),
            Self::IngressNginx => Time::millis(3_333),
            Self::AwsAlb => Time::ZERO,
        }
    }

    /// From a sync's start until an added, or a removed, pod is routed accordingly.
    pub fn latency(self, adding: bool) -> Distribution {
        match self {
            Self::KubeProxy => Time::millis(40).into(),
            Self::IngressNginx => Distribution::between(Time::ZERO, Time::SECOND),
            Self::AwsAlb if adding => Distribution::between(Time::seconds(5), Time::seconds(20)),
            Self::AwsAlb => Distribution::between(Time::seconds(5), Time::seconds(15)),
        }
    }

    pub fn retries(self) -> u32 {
        if self == Self::IngressNginx { 2 } else { 0 }
    }
}

impl Route {
    /// About the longest that a deleted pod stays routed to.
    pub fn removal_lag(&self) -> Time {
        let paced = || self.via.sync_period() + self.via.latency(false).high_time();
        self.remove_delay.as_ref().map_or_else(paced, Distribution::high_time)
    }
}

#[derive(Clone, Debug)]
pub enum Rate {
    /// Requests per second at each moment: linear between, level outside. Two at one moment make a jump.
    Curve(Arc<[(Time, f64)]>),
    /// The moment of each request.
    Replay(Arc<[Time]>),
}

impl Rate {
    pub fn expected_requests(&self, until: Time) -> f64 {
        match self {
            Self::Replay(moments) => moments.partition_point(|moment| *moment < until) as f64,
            Self::Curve(points) => {
                let (first, last) = (points[0], points[points.len() - 1]);
                let area = |pair: &[(Time, f64)]| {
                    let (whole, part) =
                        ((pair[1].0 - pair[0].0).as_seconds(), (pair[1].0.min(until) - pair[0].0).as_seconds());
                    if part > 0.0 { part * (pair[0].1 + (pair[1].1 - pair[0].1) * part / whole / 2.0) } else { 0.0 }
                };
                let outside =
                    first.1 * first.0.min(until).as_seconds() + last.1 * (until - last.0).as_seconds().max(0.0);
                outside + points.windows(2).map(area).sum::<f64>()
            }
        }
    }

    /// When its last change comes.
    pub fn span(&self) -> Time {
        match self {
            Self::Replay(moments) => moments.last().copied().unwrap_or_default(),
            Self::Curve(points) => points[points.len() - 1].0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Refused,
    Reset,
    Timeout,
    ServerError,
}

impl Failure {
    /// No route here is unreachable: a request to a failed node times out.
    pub const NAMES: [&'static str; 5] = ["refused", "reset", "timeout", "5xx", "unreachable"];
}
