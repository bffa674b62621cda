//! Autoscalers: of replicas, of a pod's size, and of nodes.

mod cluster;
mod horizontals;
mod hpa;
mod metrics;
mod vpa;

pub use self::{cluster::ClusterAutoscaler, horizontals::Horizontals, vpa::Vertical};
