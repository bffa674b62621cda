//! Argo Rollouts' strategies, and the analyses that they name.

use std::sync::Arc;

use serde_json::Value;

use super::{Build, workloads::bounds};
use crate::{
    input::{
        api::duration_of,
        expectation::split_comparison,
        field::Field,
        object::{Key, Object},
        setting::{SUCCESS_ANALYSIS, success_analysis},
    },
    model::{
        BlueGreen, Canary, CanaryStep, Check, Comparison, Kind, NoteKind, Portion, Signal, Strategy, Switchover,
        TemplateId, Time,
    },
};

const SCALE_DOWN_DELAY: Time = Time::seconds(30);

pub fn add_strategies(build: &mut Build) {
    for index in 0..build.plan.versions.len() {
        let (workload, state) = &build.plan.versions[index];
        if build.scenario.workloads[*workload].kind == Kind::Rollout {
            let (object, template) = (state.object.clone(), build.scenario.versions[index].template);
            let value = object.value();
            let mut rollout = Rollout { build, object: &object, spec: &value["spec"], template };
            build.scenario.versions[index].strategy =
                if value.at("spec.strategy.canary").is_set() { rollout.canary() } else { rollout.blue_green() };
        }
    }
}

struct Rollout<'a, 'b> {
    build: &'a mut Build<'b>,
    object: &'a Object,
    spec: &'a Value,
    template: TemplateId,
}

impl Rollout<'_, '_> {
    fn canary(&mut self) -> Strategy {
        let canary = self.spec.at("strategy.canary");
        let step = |step: &Value| match &step["setCanaryScale"] {
            scale if scale.is_set() => CanaryStep::Scale(
                scale["replicas"].count().map(Portion::Count).or(scale["weight"].count().map(Portion::Percent)),
            ),
            _ if step["setWeight"].is_set() => CanaryStep::Weight(step["setWeight"].count().unwrap_or_default()),
            _ if step["pause"].is_set() => CanaryStep::Pause(duration_of(step.at("pause.duration"))),
            _ => CanaryStep::Analysis(self.checks(&step["analysis"])),
        };
        let (steps, routed) = (canary["steps"].items().iter().map(step).collect(), canary["trafficRouting"].is_set());
        Strategy::Canary(Arc::new(Canary {
            bounds: bounds(canary),
            steps,
            routed,
            dynamic_stable_scale: canary["dynamicStableScale"].is_true(),
            min_pods: canary["minPodsPerReplicaSet"].count().unwrap_or(1),
            background: self.checks(&canary["analysis"]),
            background_from_step: canary.at("analysis.startingStep").count().unwrap_or(0) as usize,
            switchover: self.switchover(canary, ["stableService", "canaryService"], routed),
        }))
    }

    fn blue_green(&mut self) -> Strategy {
        let strategy = self.spec.at("strategy.blueGreen");
        Strategy::BlueGreen(Arc::new(BlueGreen {
            preview_replicas: strategy["previewReplicaCount"].count(),
            promote_after: (strategy["autoPromotionEnabled"] != false)
                .then(|| strategy["autoPromotionSeconds"].seconds().unwrap_or_default()),
            before_promotion: self.checks(&strategy["prePromotionAnalysis"]),
            after_promotion: self.checks(&strategy["postPromotionAnalysis"]),
            switchover: self.switchover(
                strategy,
                ["activeService", "previewService"],
                self.object.key.kind == "Deployment",
            ),
        }))
    }

    /// With `takes_all`, every Service of its pods but the new revision's follows the stable one.
    fn switchover(&self, strategy: &Value, keys: [&str; 2], takes_all: bool) -> Switchover {
        let scenario = &self.build.scenario;
        let [mut stable_services, new_services] = keys.map(|key| {
            let named = Key::new("Service", self.object.key.namespace, strategy[key].text());
            self.build.services.get(&named).cloned().unwrap_or_default()
        });
        if takes_all {
            stable_services = scenario.templates[self.template]
                .services
                .iter()
                .filter(|service| !new_services.contains(service))
                .copied()
                .collect();
        }
        Switchover {
            stable_services,
            new_services,
            scale_down_delay: strategy["scaleDownDelaySeconds"].seconds().unwrap_or(SCALE_DOWN_DELAY),
            abort_scale_down_delay: strategy["abortScaleDownDelaySeconds"].seconds().unwrap_or(SCALE_DOWN_DELAY),
            aborts_at_deadline: self.spec["progressDeadlineAbort"].is_true(),
        }
    }

    fn checks(&mut self, analysis: &Value) -> Vec<Check> {
        let mut checks = Vec::new();
        for reference in analysis["templates"].items() {
            let kind = if reference["clusterScope"].is_true() { "ClusterAnalysisTemplate" } else { "AnalysisTemplate" };
            let key = Key::new(kind, self.object.key.namespace, reference["templateName"].text());
            match self
                .build
                .latest
                .get(&key)
                .map(Object::value)
                .or_else(|| (key.name == SUCCESS_ANALYSIS).then(success_analysis))
            {
                Some(template) => {
                    let arguments: Vec<_> =
                        analysis["args"].items().iter().chain(template.at("spec.args").items()).collect();
                    checks.extend(
                        template.at("spec.metrics").items().iter().map(|metric| self.check(key, metric, &arguments)),
                    );
                }
                None => self.build.note_on(
                    NoteKind::NotModelled,
                    self.object,
                    "spec.strategy",
                    &format!("{key} is not in the input, so its analysis passes at once"),
                ),
            }
        }
        checks
    }

    fn check(&mut self, template: Key, metric: &Value, arguments: &[&Value]) -> Check {
        let filled = |key: &str| {
            let fill = |text: String, argument: &&Value| {
                text.replace(&format!("{{{{args.{}}}}}", argument["name"].text()), &argument["value"].spelling())
            };
            metric[key].is_set().then(|| {
                arguments
                    .iter()
                    .filter(|argument| argument["value"].is_set())
                    .fold(metric[key].spelling().replace("{{ ", "{{").replace(" }}", "}}"), fill)
            })
        };
        let (count, time) = (
            |key: &str| filled(key).and_then(|text| text.parse::<u32>().ok()),
            |key: &str| filled(key).and_then(|text| text.parse::<Time>().ok()),
        );
        let (name, conditions) = (
            metric["name"].word(),
            ["successCondition", "failureCondition"].map(|key| filled(key).map(|text| condition(&text))),
        );
        let is_readable = conditions.iter().any(Option::is_some) && conditions.iter().flatten().all(Option::is_some);
        let signal = if template.name == SUCCESS_ANALYSIS {
            Some(Signal::SuccessRate)
        } else {
            super::autoscalers::signal(self.build, &name)
        }
        .filter(|_| is_readable);
        if signal.is_none() {
            let why = if is_readable {
                format!("say what it stands for, as in metrics: {{{name}: success_rate}}")
            } else {
                "its condition is not one comparison of result with a number".into()
            };
            self.build
                .note(NoteKind::NotModelled, format!("{template}: the metric {name} takes its time and passes; {why}"));
        }
        let interval = time("interval").filter(|interval| *interval > Time::ZERO);
        Check {
            name,
            signal,
            success: conditions[0].flatten(),
            failure: conditions[1].flatten(),
            initial_delay: time("initialDelay").unwrap_or_default(),
            interval: interval.unwrap_or_default().max(Time::SECOND),
            count: count("count").filter(|count| *count > 0).or(interval.is_none().then_some(1)),
            failure_limit: count("failureLimit").unwrap_or(0),
            inconclusive_limit: count("inconclusiveLimit").unwrap_or(0),
        }
    }
}

/// Reads `result[0] >= 0.95`, beside any guards against an empty result.
fn condition(text: &str) -> Option<(Comparison, f64)> {
    let is_guard = |term: &&str| ["len(", "isNaN", "isInf", "nil", "isNil"].iter().any(|guard| term.contains(guard));
    let terms: Vec<_> = text.split(['|', '&']).filter(|term| !term.trim().is_empty() && !is_guard(term)).collect();
    let (left, comparison, right) = split_comparison(terms.first().filter(|_| terms.len() == 1)?)?;
    left.contains("result").then_some((comparison, right.trim_end_matches([')', '}', ' ']).parse().ok()?))
}
