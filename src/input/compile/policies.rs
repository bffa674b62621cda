//! Disruption budgets and quotas.

use serde_json::Value;

use super::Build;
use crate::{
    input::field::Field,
    model::{Budget, BudgetRule, Charge, Portion, Quota, TemplateIndex, Ustr, push, ustr},
};

pub fn add(build: &mut Build) {
    let budgets = build.stored("PodDisruptionBudget");
    let index = TemplateIndex::new(&build.scenario.templates);
    let members: Vec<Vec<_>> = budgets
        .iter()
        .map(|(object, value, _)| {
            index.matching(Some(&[object.key.namespace]), &value.at("spec.selector").selector()).collect()
        })
        .collect();
    for ((object, value, exists), templates) in budgets.into_iter().zip(members) {
        let spec = &value["spec"];
        let rule = spec["maxUnavailable"].portion().map_or(
            BudgetRule::MinAvailable(spec["minAvailable"].portion().unwrap_or(Portion::Count(0))),
            BudgetRule::MaxUnavailable,
        );
        let always_evicts_unready = spec["unhealthyPodEvictionPolicy"] == "AlwaysAllow";
        let id = push(
            &mut build.scenario.budgets,
            Budget { origin: object.origin, exists, rule, always_evicts_unready, templates: templates.clone() },
        );
        templates.into_iter().for_each(|template| build.scenario.templates[template].budgets.push(id));
    }
    for (object, value, exists) in build.stored("ResourceQuota") {
        if value.at("spec.scopes").is_null() && value.at("spec.scopeSelector").is_null() {
            let hard = value.at("spec.hard").entries().filter_map(limit).collect();
            build.scenario.quotas.push(Quota {
                origin: object.origin,
                exists,
                namespace: object.key.namespace,
                name: object.key.name,
                hard,
            });
        }
    }
}

fn limit((name, amount): (&str, &Value)) -> Option<(Ustr, Charge, i64)> {
    let charge = match name {
        "pods" | "count/pods" => Charge::Pods,
        "cpu" | "requests.cpu" => Charge::CpuRequests,
        "memory" | "requests.memory" => Charge::MemoryRequests,
        "limits.cpu" => Charge::CpuLimits,
        "limits.memory" => Charge::MemoryLimits,
        other => Charge::Extended(ustr(other.strip_prefix("requests.")?)),
    };
    Some((ustr(name), charge, amount.quantity()?.of(name)))
}
