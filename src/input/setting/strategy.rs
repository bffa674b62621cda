//! Turns a Deployment or a Rollout into one of the four strategies.

use serde_json::{Value, json};

use crate::{
    input::field::{Field, FieldMut, tidy},
    model::Ustr,
};

pub const STRATEGIES: [&str; 4] = ["rolling", "recreate", "canary", "blue-green"];
/// The AnalysisTemplate that the converted strategies name. Users may bring their own under this name.
pub const SUCCESS_ANALYSIS: &str = "rollsim-success-rate";

/// Three measurements, 10 s apart, of the new pods' replies.
pub fn success_analysis() -> Value {
    let metric = json!({
        "name": "success-rate",
        "initialDelay": "10s",
        "interval": "10s",
        "count": 3,
        "successCondition": "result >= 0.95",
    });
    json!({"spec": {"metrics": [metric]}})
}

pub fn convert(object: &mut Value, strategy: &str, service: Ustr) -> Result<(), String> {
    let (old, is_argo) = (object.at("spec.strategy"), matches!(strategy, "canary" | "blue-green"));
    if object.at("spec.workloadRef").is_set() && !is_argo {
        return Err(
            "a Rollout with a workloadRef cannot become a Deployment; give that Deployment alone, with its replicas"
                .into(),
        );
    }
    let bounds = if old["canary"].is_set() { &old["canary"] } else { &old["rollingUpdate"] };
    let (surge, unavailable) = (&bounds["maxSurge"], &bounds["maxUnavailable"]);
    let analysis = json!({"templates": [{"templateName": SUCCESS_ANALYSIS}]});
    let mut new = match strategy {
        "canary" if old["canary"].is_set() => json!({"canary": old["canary"]}),
        "blue-green" if old["blueGreen"].is_set() => json!({"blueGreen": old["blueGreen"]}),
        "rolling" => {
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}})
        }
        "recreate" => json!({"type": "Recreate"}),
        "canary" => {
            let steps = json!([{"setWeight": 10}, {"analysis": analysis}, {"setWeight": 50}, {"analysis": analysis}]);
            json!({"canary": {"maxSurge": surge, "maxUnavailable": unavailable, "steps": steps}})
        }
        _ => json!({"blueGreen": {"activeService": service.as_str(), "postPromotionAnalysis": analysis}}),
    };
    tidy(&mut new);
    let (version, kind) = if is_argo { ("argoproj.io/v1alpha1", "Rollout") } else { ("apps/v1", "Deployment") };
    (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
    *object.reach("spec.strategy") = new;
    for argos in ["spec.progressDeadlineAbort", "spec.rollbackWindow", "spec.analysis", "spec.restartAt"]
        .into_iter()
        .filter(|_| !is_argo)
    {
        object.discard(argos);
    }
    Ok(())
}
