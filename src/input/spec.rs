//! The scenario document, as users write it. The comments here are the descriptions in `rollsim schema`.

mod app;
mod values;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::{app::*, values::*};
use crate::model::{Signal, Via};

pub const API_VERSION: &str = "rollsim/v1";

/// What manifests cannot say: the nodes, how programs behave, the traffic and the steps.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "rollsim Scenario", deny_unknown_fields)]
pub struct Spec {
    #[serde(rename = "apiVersion")]
    #[schemars(extend("const" = API_VERSION))]
    _api_version: String,
    #[serde(rename = "kind")]
    #[schemars(extend("const" = "Scenario"))]
    _kind: String,
    /// Its `name` names the results.
    #[serde(default)]
    pub metadata: BTreeMap<String, Value>,
    /// Files or folders, relative to this file.
    #[serde(default)]
    pub manifests: Vec<String>,
    /// The first seed; 1 by default.
    pub seed: Option<u64>,
    /// How many seeds to run.
    pub runs: Option<u64>,
    /// Without it, a run ends a minute after everything has settled.
    pub duration: Option<Span>,
    /// Without a `duration`, no run ends before this.
    pub min_duration: Option<Span>,
    #[serde(default)]
    pub cluster: Cluster,
    /// How programs behave. Every entry that matches a container applies, later over earlier.
    #[serde(default)]
    pub apps: Vec<App>,
    #[serde(default)]
    pub traffic: Vec<Traffic>,
    /// A CSV file of batch pods, with the columns name, arrival, cpu, memory and duration.
    pub arrivals: Option<String>,
    /// The simulated figure that each metric of an autoscaler or an analysis stands for, by its name.
    #[serde(default)]
    pub metrics: BTreeMap<String, Signal>,
    #[serde(default)]
    pub steps: Vec<StepSpec>,
    /// Lines such as `failed_requests == 0` or `p95(rollout_seconds) <= 120`.
    #[serde(default)]
    pub expect: Vec<String>,
    /// Named sets of settings for `rollsim compare`.
    #[serde(default, rename = "variants")]
    _variants: BTreeMap<String, BTreeMap<String, Value>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Cluster {
    pub nodes: Vec<PoolSpec>,
    /// Cuts the Node objects of the input down to this many, or adds copies of them.
    pub node_count: Option<u32>,
    pub delays: DelaySpec,
    pub scheduler: SchedulerSpec,
    /// The control plane's client limits; true by default.
    pub rate_limits: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct PoolSpec {
    pub name: String,
    /// Gives the nodes NAME-0, NAME-1 and so on. Without it there is one, named NAME.
    pub count: Option<u32>,
    /// Allocatable, as are `memory`, `pods` and `resources`.
    pub cpu: Amount,
    pub memory: Amount,
    /// 110 by default.
    pub pods: Option<u32>,
    /// Others, such as `nvidia.com/gpu`. Ephemeral storage is plentiful unless it is given.
    #[serde(default)]
    pub resources: BTreeMap<String, Amount>,
    /// Dealt out to the nodes in turn.
    #[serde(default)]
    pub zones: Vec<Word>,
    /// `{n}` in a value is the node's number.
    #[serde(default)]
    pub labels: BTreeMap<String, Word>,
    /// Each as `key=value:Effect`.
    #[serde(default)]
    pub taints: Vec<String>,
    pub autoscale: Option<Autoscale>,
    /// Of one node, such as `0.31/h`.
    pub price: Option<Price>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Autoscale {
    #[serde(default)]
    pub min: u32,
    pub max: u32,
    /// From the decision to a Ready node; 90s by default.
    pub boot: Option<Varying<Span>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct DelaySpec {
    /// From being bound to a node until the first container runs, its image present.
    pub pod_start: Option<Varying<Span>>,
    /// From the last container's exit until the pod object is gone.
    pub pod_stop: Option<Varying<Span>>,
    /// The kubelet's period for noticing that containers start and exit; 1s by default.
    pub relist: Option<Span>,
    /// From a change of readiness, or a deletion, until requests are routed accordingly.
    pub endpoints: Option<Varying<Span>>,
    /// From a ReadWriteOnce volume's last user being gone until a pod on another node can start.
    pub volume_attach: Option<Varying<Span>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct SchedulerSpec {
    pub scoring: Scoring,
    /// 0, the default, adapts to the size of the cluster.
    pub percentage_of_nodes_to_score: u32,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
pub enum Scoring {
    #[default]
    LeastAllocated,
    MostAllocated,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Traffic {
    /// NAME or NAMESPACE/NAME.
    pub service: Option<String>,
    /// In place of `service`, with `host` and `path`.
    pub ingress: Option<String>,
    pub host: Option<String>,
    pub path: Option<String>,
    pub rate: RateSpec,
    /// Multiplies the rate.
    pub scale: Option<f64>,
    /// For the whole request; 30s by default.
    pub timeout: Option<Span>,
    /// This many keep-alive connections, each pinned to a pod. By default each request has its own.
    pub connections: Option<u32>,
    /// HTTP/2 or gRPC: no request waits for a connection.
    #[serde(default)]
    pub multiplexed: bool,
    /// A connection is closed between requests at this age.
    pub connection_age: Option<Span>,
    /// Further tries after a refusal.
    pub retries: Option<u32>,
    pub add_delay: Option<Varying<Span>>,
    pub remove_delay: Option<Varying<Span>>,
    pub via: Option<Via>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct StepSpec {
    pub at: Span,
    /// A kubectl line.
    pub run: Option<String>,
    /// What `-f -` reads.
    pub stdin: Option<String>,
    pub fail_node: Option<Word>,
    pub fail_zone: Option<Word>,
    pub restore_node: Option<Word>,
}
