//! A pod's requests and limits, after its own defaults and the namespace's LimitRanges.

use serde_json::Value;

use crate::{
    input::field::{Field, FieldMut},
    model::{Qos, Resources, Template, Ustr, ustr},
};

/// The limits of one `type` in a namespace's LimitRanges.
fn of_type<'r>(ranges: &'r [&Value], kind: &'r str) -> impl Iterator<Item = &'r Value> {
    ranges.iter().flat_map(|range| range.at("spec.limits").items()).filter(move |limits| limits["type"] == kind)
}

/// A missing request takes the container's own limit, and only then the range's default.
pub fn fill(container: &mut Value, ranges: &[&Value]) {
    let resources = container.reach("resources");
    let own = resources["limits"].clone();
    let mut offer = |list: &str, amounts: &Value| {
        for (name, amount) in amounts.entries() {
            let slot = resources.child(list).child(name);
            if slot.is_null() {
                *slot = amount.clone();
            }
        }
    };
    offer("requests", &own);
    for limits in of_type(ranges, "Container") {
        ["default", "max"].iter().for_each(|source| offer("limits", &limits[source]));
        ["defaultRequest", "default", "max", "min"].iter().for_each(|source| offer("requests", &limits[source]));
    }
}

pub fn amount(resources: &Value, list: &str, name: &str) -> Option<i64> {
    resources[list][name].quantity().map(|quantity| quantity.of(name))
}

pub fn cpu_and_memory(amount: impl Fn(&str) -> i64) -> Resources {
    Resources { cpu: amount("cpu"), memory: amount("memory") }
}

pub struct PodResources<'a>(pub &'a Value);

impl PodResources<'_> {
    fn containers(&self) -> impl Iterator<Item = &Value> {
        crate::input::object::containers(self.0)
    }

    /// The most that the pod needs at any stage: each init container with the sidecars before it, or all that
    /// run to the end.
    fn effective(&self, list: &str, name: &str, when_absent: i64) -> i64 {
        let of = |container: &Value| amount(&container["resources"], list, name).unwrap_or(when_absent);
        let (mut lasting, mut peak) = (0_i64, 0);
        for container in self.0["initContainers"].items() {
            peak = peak.max(lasting.saturating_add(of(container)));
            lasting = lasting.saturating_add(if container["restartPolicy"] == "Always" { of(container) } else { 0 });
        }
        let summed =
            peak.max(self.0["containers"].items().iter().map(of).fold(lasting, i64::saturating_add)).min(1 << 50);
        let own = amount(&self.0["resources"], list, name)
            .or_else(|| amount(&self.0["resources"], "limits", name).filter(|_| summed == 0));
        own.unwrap_or(summed).max(0)
            + self.0["overhead"][name].quantity().map_or(0, |overhead| overhead.of(name).max(0))
    }

    pub fn requests(&self) -> Resources {
        cpu_and_memory(|name| self.effective("requests", name, 0))
    }

    pub fn limits(&self) -> Resources {
        cpu_and_memory(|name| self.effective("limits", name, 0))
    }

    pub fn scored(&self) -> Resources {
        cpu_and_memory(|name| {
            self.effective(
                "requests",
                name,
                if name == "cpu" { Template::SCORED_AS.cpu } else { Template::SCORED_AS.memory },
            )
        })
    }

    pub fn extended(&self) -> Vec<(Ustr, i64)> {
        let names =
            self.containers().flat_map(|container| container.at("resources.requests").entries()).map(|(name, _)| name);
        let others = itertools::Itertools::unique(names.filter(|name| !matches!(*name, "cpu" | "memory")));
        others.map(|name| (ustr(name), self.effective("requests", name, 0))).filter(|(_, amount)| *amount > 0).collect()
    }

    pub fn qos(&self) -> Qos {
        let pod_level = &self.0["resources"];
        let all: Vec<_> = if pod_level["limits"].is_set() || pod_level["requests"].is_set() {
            vec![pod_level]
        } else {
            self.containers().map(|container| &container["resources"]).collect()
        };
        let pair = |resources: &Value, name: &str| {
            (
                amount(resources, "requests", name).or(amount(resources, "limits", name)).unwrap_or(0),
                amount(resources, "limits", name).unwrap_or(0),
            )
        };
        let pairs: Vec<_> =
            all.iter().flat_map(|resources| [pair(resources, "cpu"), pair(resources, "memory")]).collect();
        match () {
            () if pairs.iter().all(|pair| *pair == (0, 0)) => Qos::BestEffort,
            () if pairs.iter().all(|(request, limit)| request == limit && *limit > 0) => Qos::Guaranteed,
            () => Qos::Burstable,
        }
    }

    pub fn unstated(&self) -> Vec<&'static str> {
        let is_left_out = |path: &&str| {
            self.0["resources"].at(path).is_null()
                && self.containers().any(|container| container["resources"].at(path).is_null())
        };
        ["requests.cpu", "requests.memory", "limits.cpu", "limits.memory"].into_iter().filter(is_left_out).collect()
    }

    /// Why admission refuses the pod, if it does.
    pub fn refusal(&self, ranges: &[&Value]) -> Option<String> {
        let in_container = |container: &Value| {
            let resources = &container["resources"];
            let above = resources["requests"].entries().find(|(name, request)| {
                resources["limits"][name].quantity().is_some_and(|limit| request.quantity() > Some(limit))
            });
            let above = above.map(|(name, request)| {
                format!(
                    "the {name} request of {} is above the limit of {}",
                    request.spelling(),
                    resources["limits"][name].spelling()
                )
            });
            above.or_else(|| {
                of_type(ranges, "Container")
                    .find_map(|limits| breach(limits, |list, name| amount(resources, list, name)))
            })
        };
        let in_pod = || {
            of_type(ranges, "Pod").find_map(|limits| {
                breach(limits, |list, name| Some(self.effective(list, name, 0)).filter(|amount| *amount > 0))
            })
        };
        if ranges.is_empty() { None } else { self.containers().find_map(in_container).or_else(in_pod) }
    }
}

fn breach(limits: &Value, amount: impl Fn(&str, &str) -> Option<i64>) -> Option<String> {
    let check = |rule: &str, words: &str, holds: &dyn Fn(Option<i64>, Option<i64>, i64) -> bool| {
        let bound = |name: &str, bound: &Value| {
            bound.quantity().map_or(0, |bound| if rule.ends_with("Ratio") { bound.millis() } else { bound.of(name) })
        };
        let broken = limits[rule]
            .entries()
            .find(|(name, value)| !holds(amount("requests", name), amount("limits", name), bound(name, value)));
        broken.map(|(name, bound)| {
            format!("{} per {} is {}", words.replace("{}", name), limits["type"].text(), bound.spelling())
        })
    };
    let ratio_holds = |request: Option<i64>, limit: Option<i64>, most| {
        request.zip(limit).is_some_and(|(request, limit)| limit as f64 * 1e3 <= request as f64 * most as f64)
    };
    check("min", "minimum {} usage", &|request, _, least| request >= Some(least))
        .or_else(|| check("max", "maximum {} usage", &|_, limit, most| limit.is_some_and(|limit| limit <= most)))
        .or_else(|| check("maxLimitRequestRatio", "{} max limit to request ratio", &ratio_holds))
}
