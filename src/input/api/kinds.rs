//! The kinds that are simulated, or that bear on those that are.

use k8s_openapi::api::{
    apps::v1 as apps, autoscaling, batch::v1 as batch, core::v1 as core, networking, policy, scheduling,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::input::{
    error::Checked,
    strict::{self, Unknown},
};
use crate::model::suggestion;

type Decode = fn(&Value) -> Checked<Vec<Unknown>>;

pub struct Known {
    pub name: &'static str,
    /// What kubectl takes for it, besides its name and the plural.
    short: &'static str,
    pub versions: &'static [&'static str],
    pub retired: &'static [&'static str],
    pub decode: Decode,
}

pub fn typed<T: DeserializeOwned>(object: &Value) -> Checked<Vec<Unknown>> {
    strict::decode::<T>(object).map(|(_, unknown)| unknown)
}

fn either_hpa(object: &Value) -> Checked<Vec<Unknown>> {
    let first = object["apiVersion"] == "autoscaling/v1";
    if first {
        typed::<autoscaling::v1::HorizontalPodAutoscaler>(object)
    } else {
        typed::<autoscaling::v2::HorizontalPodAutoscaler>(object)
    }
}

fn unchecked(_: &Value) -> Checked<Vec<Unknown>> {
    Ok(Vec::new())
}

const fn known(
    name: &'static str,
    short: &'static str,
    versions: &'static [&'static str],
    retired: &'static [&'static str],
    decode: Decode,
) -> Known {
    Known { name, short, versions, retired, decode }
}

const CORE: &[&str] = &["v1"];
const APPS: &[&str] = &["apps/v1"];
const OLD_APPS: &[&str] = &["extensions/v1beta1", "apps/v1beta1", "apps/v1beta2"];
const ARGO: &[&str] = &["argoproj.io/v1alpha1"];

#[rustfmt::skip]
pub const ALL: &[Known] = &[
    known("Deployment", "deploy", APPS, OLD_APPS, typed::<apps::Deployment>),
    known("ReplicaSet", "rs", APPS, OLD_APPS, typed::<apps::ReplicaSet>),
    known("StatefulSet", "sts", APPS, OLD_APPS, typed::<apps::StatefulSet>),
    known("DaemonSet", "ds", APPS, OLD_APPS, typed::<apps::DaemonSet>),
    known("ReplicationController", "rc", CORE, &[], typed::<core::ReplicationController>),
    known("Job", "", &["batch/v1"], &[], typed::<batch::Job>),
    known("CronJob", "cj", &["batch/v1"], &["batch/v1beta1", "batch/v2alpha1"], typed::<batch::CronJob>),
    known("Pod", "po", CORE, &[], typed::<core::Pod>),
    known("Service", "svc", CORE, &[], typed::<core::Service>),
    known("ConfigMap", "cm", CORE, &[], typed::<core::ConfigMap>),
    known("Secret", "", CORE, &[], typed::<core::Secret>),
    known("PersistentVolumeClaim", "pvc", CORE, &[], typed::<core::PersistentVolumeClaim>),
    known("PersistentVolume", "pv", CORE, &[], unchecked),
    known("ResourceQuota", "quota", CORE, &[], typed::<core::ResourceQuota>),
    known("LimitRange", "limits", CORE, &[], typed::<core::LimitRange>),
    known("Node", "no", CORE, &[], typed::<core::Node>),
    known("Namespace", "ns", CORE, &[], typed::<core::Namespace>),
    known("Ingress", "ing", &["networking.k8s.io/v1"], &["extensions/v1beta1", "networking.k8s.io/v1beta1"], typed::<networking::v1::Ingress>),
    known("PodDisruptionBudget", "pdb", &["policy/v1"], &["policy/v1beta1"], typed::<policy::v1::PodDisruptionBudget>),
    known("PriorityClass", "pc", &["scheduling.k8s.io/v1"], &["scheduling.k8s.io/v1beta1"], typed::<scheduling::v1::PriorityClass>),
    known("HorizontalPodAutoscaler", "hpa", &["autoscaling/v2", "autoscaling/v1"], &["autoscaling/v2beta1", "autoscaling/v2beta2"], either_hpa),
    known("VerticalPodAutoscaler", "vpa", &["autoscaling.k8s.io/v1", "autoscaling.k8s.io/v1beta2"], &[], unchecked),
    known("Rollout", "ro", ARGO, &[], super::argo::decode),
    known("AnalysisTemplate", "at", ARGO, &[], unchecked),
    known("ClusterAnalysisTemplate", "cat", ARGO, &[], unchecked),
];

pub fn find(kind: &str) -> Option<&'static Known> {
    ALL.iter().find(|known| known.name == kind)
}

pub fn is_known(kind: &str) -> bool {
    find(kind).is_some()
}

/// The kind that kubectl means by `deploy`, `Deployment` or `deployments.apps`.
pub fn kind_named(word: &str) -> Result<&'static str, String> {
    let word = word.split('.').next().unwrap_or_default().to_lowercase();
    let is_meant = |known: &&Known| {
        let ending = word.strip_prefix(&known.name.to_lowercase());
        matches!(ending, Some("" | "s" | "es")) || !word.is_empty() && word == known.short
    };
    let meant = || suggestion(&word, ALL.iter().map(|known| known.name.to_lowercase()));
    ALL.iter()
        .find(is_meant)
        .map(|known| known.name)
        .ok_or_else(|| format!("{word:?} is not a kind that is simulated{}", meant()))
}

pub fn is_namespaced(kind: &str) -> bool {
    !matches!(kind, "Node" | "Namespace" | "PriorityClass" | "PersistentVolume" | "ClusterAnalysisTemplate")
}

/// Kinds that have no bearing on a rollout, and need no mention.
pub fn is_inert(kind: &str) -> bool {
    const INERT: &str = "ServiceAccount Role RoleBinding ClusterRole ClusterRoleBinding CustomResourceDefinition APIService \
        StorageClass IngressClass Endpoints EndpointSlice Event Lease ControllerRevision PodTemplate ServiceMonitor PodMonitor \
        PrometheusRule Certificate Issuer ClusterIssuer CSIDriver CSINode RuntimeClass PodSecurityPolicy GatewayClass \
        ServiceCIDR ComponentStatus PodMetrics NodeMetrics";
    INERT.split(' ').any(|inert| inert == kind)
}
