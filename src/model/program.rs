//! How the program in an image behaves: what a manifest cannot say.

use super::{Distribution, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnSigterm {
    #[default]
    Drain,
    Exit,
    Ignore,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// `None` can never be pulled.
    pub pull: Option<Distribution>,
    pub startup: Distribution,
    pub startup_cpu: Distribution,
    pub threads: u32,
    pub workers: u32,
    pub backlog: u32,
    pub request_cpu: Distribution,
    pub request_wait: Distribution,
    pub error_rate: f64,
    pub warmup: Distribution,
    pub warmup_factor: f64,
    /// In cores.
    pub idle_cpu: f64,
    pub base_memory: Distribution,
    pub startup_peak: Distribution,
    /// Bytes per second.
    pub leak: Distribution,
    pub memory_per_request: Distribution,
    pub probes_share_workers: bool,
    pub proxy: bool,
    pub on_sigterm: OnSigterm,
    pub serve_after_sigterm: Distribution,
    pub shutdown: Distribution,
    pub hook: Option<Distribution>,
    pub crash_after: Option<Distribution>,
    pub finish_after: Option<Distribution>,
    pub unready_after: Option<Distribution>,
    pub hang_after: Option<Distribution>,
}

impl Program {
    pub const ASSUMED_INIT_TIME: Time = Time::seconds(1);
    pub const ASSUMED_JOB_TIME: Time = Time::seconds(10);
    /// Or half of the grace period, if that is less.
    pub const ASSUMED_HOOK_TIME: Time = Time::seconds(5);

    pub fn uses_cpu(&self) -> bool {
        !self.startup_cpu.is_zero() || !self.request_cpu.is_zero() || self.idle_cpu > 0.0
    }

    pub fn uses_memory(&self) -> bool {
        [&self.base_memory, &self.startup_peak, &self.leak, &self.memory_per_request].iter().any(|part| !part.is_zero())
    }
}
