//! The rules for Argo's Rollout: a Deployment's spec with a strategy of its own.

use k8s_openapi::api::apps::v1::Deployment;
use serde_json::Value;

use super::names::{not_negative, one_of, required, valid};
use crate::{
    input::{
        error::{Checked, Fault, require},
        field::{Field, FieldMut},
        strict::Unknown,
    },
    model::{Time, suggestion},
};

const CANARY: &str = "steps maxSurge maxUnavailable analysis antiAffinity canaryService stableService trafficRouting \
    canaryMetadata stableMetadata scaleDownDelaySeconds scaleDownDelayRevisionLimit abortScaleDownDelaySeconds \
    dynamicStableScale pingPong minPodsPerReplicaSet replicaProgressThreshold";
const STEP: &str = "setWeight pause analysis experiment setCanaryScale setHeaderRoute setMirrorRoute plugin";
const BLUE_GREEN: &str = "activeService previewService previewReplicaCount autoPromotionEnabled autoPromotionSeconds \
    maxUnavailable scaleDownDelaySeconds scaleDownDelayRevisionLimit abortScaleDownDelaySeconds prePromotionAnalysis \
    postPromotionAnalysis antiAffinity previewMetadata activeMetadata";

pub fn decode(rollout: &Value) -> Checked<Vec<Unknown>> {
    let mut deployment = rollout.clone();
    (deployment["apiVersion"], deployment["kind"]) = ("apps/v1".into(), "Deployment".into());
    for own in ["strategy", "workloadRef", "progressDeadlineAbort", "restartAt", "analysis", "rollbackWindow"] {
        deployment.reach("spec").discard(own);
    }
    super::kinds::typed::<Deployment>(&deployment)
}

/// A number of seconds, or a text such as `5m`.
pub fn duration_of(value: &Value) -> Option<Time> {
    value.spelling().parse().ok()
}

fn only_keys(value: &Value, known: &str) -> Checked {
    require(value.is_object(), "", "must be a map")?;
    value.entries().try_for_each(|(key, entry)| {
        if !known.split(' ').any(|known| known == key) {
            return Err(Fault::new(key, format!("unknown field{}", suggestion(key, known.split(' ')))));
        }
        let is_number =
            key.ends_with("Seconds") || key.ends_with("Count") || matches!(key, "setWeight" | "weight" | "replicas");
        valid(value, key, !is_number || entry.is_u64(), "must be a whole number, 0 or more")
    })
}

pub fn validate(spec: &Value) -> Checked {
    not_negative(spec, &["progressDeadlineSeconds"])?;
    spec.check("workloadRef", |reference| {
        required(reference, "name").and_then(|()| one_of(reference, "kind", &["Deployment"]))
    })?;
    spec.check("strategy", |strategy| only_keys(strategy, "canary blueGreen"))?;
    require(spec["strategy"].entries().count() == 1, "strategy", "must have either canary or blueGreen")?;
    spec.check("strategy.blueGreen", |strategy| {
        only_keys(strategy, BLUE_GREEN).and_then(|()| required(strategy, "activeService"))
    })?;
    spec.check("strategy.canary", |strategy| {
        only_keys(strategy, CANARY)?;
        super::objects::bounds(strategy)?;
        strategy.check_each("steps", |step| {
            only_keys(step, STEP)?;
            valid(step, "setWeight", step["setWeight"].whole() <= 100, "must be from 0 to 100")?;
            step.check("setCanaryScale", |scale| only_keys(scale, "weight replicas matchTrafficWeight"))?;
            step.check("pause", |pause| only_keys(pause, "duration"))?;
            step.check("pause.duration", |duration| {
                require(duration_of(duration).is_some(), "", "must be a duration such as 30s or 5m")
            })
        })
    })
}
