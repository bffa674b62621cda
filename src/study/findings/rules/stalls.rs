//! Pods that wait: for a node, a quota, a volume, an object or a person.

use itertools::Itertools;

use super::{
    Account, Case, Rule, Seen,
    remedies::{by_revision, more_nodes, stop_first},
};
use crate::model::{
    Attraction, Cause, Charge, Figure, Kind, ProbeKind, Quota, Scenario, Strategy, Template, counted, cpu_text,
    memory_text, some_of,
};

/// A shorter wait in a rollout that completes is part of its normal course.
const LONG_WAIT_SECONDS: f64 = 45.0;
const WAITING: &str = "pod-seconds of waiting";
const FEWER_PODS: &[Cause] = &[Cause::NoEndpoints, Cause::Overloaded, Cause::NeverReady];

const fn waiting(
    id: &'static str,
    title: &'static str,
    causes: &'static [Cause],
    explain: fn(&Case) -> Account,
) -> Rule {
    Rule { harm: long_wait, stalls: true, explains: FEWER_PODS, ..Rule::new(id, title, causes, WAITING, explain) }
}

const fn blocked(
    id: &'static str,
    title: &'static str,
    causes: &'static [Cause],
    unit: &'static str,
    explain: fn(&Case) -> Account,
) -> Rule {
    Rule {
        harm: |seen, rule| if seen.is_stuck() { seen.sum(rule.causes) } else { 0.0 },
        stalls: true,
        ..Rule::new(id, title, causes, unit, explain)
    }
}

pub const RULES: &[Rule] = &[
    Rule {
        is_grave: true,
        ..waiting("stalled-by-quota", "The quota leaves no room for new pods", &[Cause::QuotaExceeded], quota)
    },
    waiting("refused-by-admission", "The namespace refuses the pods", &[Cause::AdmissionRefused], refused),
    waiting("stalled-by-volume", "An old pod holds the volume that the new one needs", &[Cause::VolumeHeld], volume),
    waiting("stalled-by-anti-affinity", "Anti-affinity leaves no node for new pods", &[Cause::AntiAffinity], unplaced),
    waiting("stalled-by-host-port", "Old pods hold the host port on every node", &[Cause::HostPortTaken], unplaced),
    waiting("stalled-by-resources", "No node has room for the pods", &[Cause::NoRoom], unplaced),
    waiting(
        "stalled-by-spread",
        "A spread constraint leaves no node for new pods",
        &[Cause::SpreadUnsatisfied],
        unplaced,
    ),
    waiting("no-matching-node", "No node suits the pods", &[Cause::NoMatchingNode, Cause::NoAffinePod], unplaced),
    Rule {
        explains: FEWER_PODS,
        ..blocked(
            "missing-dependency",
            "Pods wait for an object that does not exist",
            &[Cause::MissingDependency],
            "failed starts",
            missing,
        )
    },
    Rule {
        explains: FEWER_PODS,
        ..blocked("image-pull-fails", "The image cannot be pulled", &[Cause::PullFailed], "failed pulls", |case| {
            case.account(
                case.in_container("image"),
                format!("no node can pull {}", case.container.image),
                [],
                "correct the image's name, or push it",
            )
        })
    },
    Rule {
        harm: |seen, rule| if seen.run.total(Figure::FailedSteps) > 0.0 { seen.sum(rule.causes) } else { 0.0 },
        ..blocked(
            "budget-blocks-drain",
            "A disruption budget blocks the drain",
            &[Cause::EvictionBlocked],
            "refused evictions",
            budget,
        )
    },
    blocked(
        "never-ready",
        "New pods do not become ready",
        &[Cause::NeverReady],
        "pods not ready at the end",
        never_ready,
    ),
    Rule::new(
        "awaits-promotion",
        "The rollout waits for a person",
        &[Cause::AwaitsPromotion],
        "pause without an end",
        |case| {
            case.account(
                "spec.strategy",
                "it has reached a pause with no duration",
                [],
                "add a step: kubectl argo rollouts promote NAME",
            )
        },
    ),
    Rule::new(
        "release-aborted",
        "The release was aborted, and the old version kept",
        &[Cause::Aborted],
        "abort",
        |case| {
            case.account(
                "spec.strategy",
                format!("an analysis, a deadline or a step stopped {}", case.container.image),
                [],
                "events.csv says what was measured",
            )
        },
    ),
];

/// What keeps pods from running, in a few words.
pub fn obstacle(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::NoRoom => "no node has room",
        Cause::NoMatchingNode => "no node matches",
        Cause::HostPortTaken => "the host port is taken",
        Cause::AntiAffinity => "anti-affinity leaves no node",
        Cause::NoAffinePod => "no node has the pods that its affinity needs",
        Cause::SpreadUnsatisfied => "a spread constraint leaves no node",
        Cause::VolumeHeld => "an old pod holds its volume",
        Cause::QuotaExceeded => "the quota is used up",
        Cause::AdmissionRefused => "the namespace refuses its pods",
        _ => return None,
    })
}

fn long_wait(seen: &Seen, rule: &Rule) -> f64 {
    let (waited, is_for_a_node) = (seen.sum(rule.causes), rule.causes[0] < Cause::VolumeHeld);
    let longest = if is_for_a_node {
        seen.figure(Figure::MaxPendingSeconds).min(waited)
    } else if rule.causes[0] == Cause::VolumeHeld {
        waited / seen.figure(Figure::MaxCurrent).max(1.0)
    } else {
        waited
    };
    if longest >= LONG_WAIT_SECONDS || seen.is_stuck() && longest >= 10.0 { waited } else { 0.0 }
}

fn unplaced(case: &Case) -> Account {
    let (template, nodes) =
        (case.template, counted(case.scenario.nodes.iter().filter(|node| node.present).count() as f64, "node"));
    let (field, need) = match case.cause {
        Some(Cause::AntiAffinity) => {
            let keys = template
                .affinities
                .iter()
                .filter(|term| term.attraction == Attraction::Forbidden)
                .map(|term| term.topology_key);
            (
                case.in_pod("affinity.podAntiAffinity"),
                format!("no two pods may share a {}, and there are {nodes}", some_of(keys, 2)),
            )
        }
        Some(Cause::HostPortTaken) => (
            case.in_container("ports"),
            format!(
                "each pod takes port {} of its node, and there are {nodes}",
                some_of(template.host_ports.iter().map(|port| port.port), 3)
            ),
        ),
        Some(Cause::NoRoom) => {
            let others = template.extended.iter().map(|(name, amount)| format!(", {amount} {name}")).join("");
            let size = if case.title == "arrivals" {
                "its requests".into()
            } else {
                format!(
                    "{} CPU, {} memory{others}",
                    cpu_text(template.requests.cpu),
                    memory_text(template.requests.memory)
                )
            };
            let lack = match case.scenario.pools.iter().find_map(|pool| pool.autoscale.as_ref()) {
                Some(scaling) => format!(
                    "and waits up to {} for a new node, or for good once the pool is at its maximum",
                    scaling.boot.high_time()
                ),
                None => format!("which none of {nodes} has free"),
            };
            (case.in_container_at(template.main, "resources.requests"), format!("a pod needs {size}, {lack}"))
        }
        Some(Cause::SpreadUnsatisfied) => (
            case.in_pod("topologySpreadConstraints"),
            "the domain with the fewest pods cannot take one, and the others may not get ahead".into(),
        ),
        Some(Cause::NoAffinePod) => (
            case.in_pod("affinity.podAffinity"),
            "no node that could take it runs the pods that its affinity asks for".into(),
        ),
        _ => (case.in_pod("nodeSelector"), format!("selectors, taints or cordons rule out all of {nodes}")),
    };
    let seen = case.seen();
    let strategy = seen.version().filter(|_| seen.was_rolled()).map(|version| &version.strategy);
    let holds_on = matches!(strategy, Some(Strategy::Rolling(bounds)) if bounds.resolve(case.replicas).1 == 0);
    let cause = format!("{need}{}", if holds_on { "; maxUnavailable comes to 0, so no old pod makes way" } else { "" });
    let apart = by_revision(case).filter(|_| case.cause == Some(Cause::SpreadUnsatisfied));
    case.account(
        field,
        cause,
        apart.into_iter().chain(stop_first(case)).chain(more_nodes(case)),
        "the FailedScheduling events say what each node lacks",
    )
}

fn charge(what: Charge, template: &Template) -> i64 {
    what.of(template.requests, template.limits, &template.extended)
}

/// The quota's entries that have no room for `pods` more of the template, each with a limit that has.
fn raised<'q>(
    scenario: &'q Scenario,
    quota: &'q Quota,
    template: &'q Template,
    pods: i64,
) -> impl Iterator<Item = (&'q str, String, String)> {
    quota.hard.iter().filter_map(move |&(name, what, limit)| {
        let neighbours = scenario
            .workloads
            .iter()
            .filter(|workload| workload.namespace == quota.namespace)
            .map(|workload| &scenario.versions[workload.latest]);
        let at_rest: i64 = neighbours
            .map(|version| charge(what, &scenario.templates[version.template]).saturating_mul(version.replicas.into()))
            .fold(0, i64::saturating_add);
        let wanted = at_rest.saturating_add(charge(what, template).saturating_mul(pods));
        (wanted > limit).then(|| (name.as_str(), what.text(limit), what.text(wanted)))
    })
}

fn quota(case: &Case) -> Account {
    let quotas = || case.scenario.quotas.iter().filter(|quota| quota.namespace == case.template.namespace);
    let all = i64::from(case.replicas.max(1));
    let room = |pods: i64| {
        let entries = quotas()
            .flat_map(|quota| {
                raised(case.scenario, quota, case.template, pods).map(move |(name, _, wanted)| (quota, name, wanted))
            })
            .collect_vec();
        let setting = |(quota, name, wanted): &(&Quota, &str, String)| {
            (
                format!("{}:spec.hard[{name:?}]", case.project.title_at(quota.origin).unwrap_or_default()),
                format!("{wanted:?}"),
            )
        };
        case.remedy(
            format!("a quota of {}", entries.iter().map(|(_, name, wanted)| format!("{name} {wanted}")).join(", ")),
            entries.iter().map(setting),
        )
    };
    let sizes = [1, 2, (all + 1) / 2, all, 2 * all].into_iter().sorted().dedup();
    let tightest = sizes.clone().find_map(|pods| {
        quotas().find_map(|quota| Some((quota, raised(case.scenario, quota, case.template, pods).next()?)))
    });
    let limit = tightest
        .as_ref()
        .map_or("the quota".into(), |(quota, (name, limit, _))| format!("{name} of {limit} in {}", quota.name));
    let cause = format!(
        "surge pods and terminating pods both count against {limit}, and each refusal doubles the controller's wait"
    );
    let mut account = case.account(
        "spec",
        cause,
        sizes.map(room).chain(stop_first(case)),
        "raise the quota, or lower the pods' requests",
    );
    account.place = tightest.map_or(account.place, |(quota, (name, ..))| (quota.origin, format!("spec.hard.{name}")));
    account
}

fn refused(case: &Case) -> Account {
    let quotas = case.scenario.quotas.iter().filter(|quota| quota.namespace == case.template.namespace);
    let unstated = quotas
        .flat_map(|quota| &quota.hard)
        .filter_map(|(_, what, _)| what.required_field())
        .filter(|field| case.template.unstated.contains(field));
    let cause = case.template.refusal.clone().unwrap_or_else(|| {
        format!("the quota counts {}, so every container must state that", unstated.unique().join(" and "))
    });
    case.account(
        case.in_container("resources"),
        cause,
        [],
        "give each container requests and limits that the namespace accepts",
    )
}

fn volume(case: &Case) -> Account {
    let cause = format!(
        "the claim {} can be on one node at a time, and the old pod stays until the new one is ready",
        some_of(case.template.claims.iter().map(|claim| claim.name), 2)
    );
    let recreate = (case.kind() == Some(Kind::Deployment))
        .then(|| case.remedy("the Recreate strategy", [("strategy", "recreate")]));
    case.account(
        "spec.strategy",
        cause,
        recreate,
        "use a StatefulSet with a claim for each pod, or a ReadWriteMany volume",
    )
}

fn missing(case: &Case) -> Account {
    let needed =
        case.template.mounts.iter().chain(case.template.containers.iter().flat_map(|container| &container.environment));
    let absent = needed.clone().filter(|dependency| !case.scenario.switches[dependency.exists]).collect_vec();
    let names = if absent.is_empty() { needed.collect() } else { absent }
        .into_iter()
        .map(|dependency| format!("the {} {}", dependency.kind, dependency.name));
    case.account(
        case.in_container("env"),
        format!("they need {}", some_of(names, 3)),
        [],
        "create it before the rollout",
    )
}

fn budget(case: &Case) -> Account {
    let budgets = case.template.budgets.iter().map(|id| &case.scenario.budgets[*id]).collect_vec();
    let Some((budget, title)) =
        budgets.first().and_then(|budget| Some((budget, case.project.title_at(budget.origin)?)))
    else {
        return case.account("spec", "its disruption budget allows no eviction", [], "loosen the budget");
    };
    let cause = match budgets.len() {
        1 => format!("with {}, {title} allows no eviction", counted(case.replicas.into(), "replica")),
        count => format!("{count} budgets select these pods, and the eviction API refuses a pod that has several"),
    };
    let one_more = case.remedy(format!("{} replicas", case.replicas + 1), [("replicas", case.replicas + 1)]);
    let looser = case.remedy(
        "maxUnavailable: 1 in the budget",
        [(format!("{title}:spec.minAvailable"), "null"), (format!("{title}:spec.maxUnavailable"), "1")],
    );
    let account = case.account(
        "",
        cause,
        [one_more, looser].into_iter().chain(more_nodes(case)),
        "make room for the evicted pods, so that the budget recovers",
    );
    Account { place: (budget.origin, "spec".into()), ..account }
}

fn never_ready(case: &Case) -> Account {
    let (startup, delay) = (
        case.program.startup.high_time(),
        case.container.probe(ProbeKind::Readiness).map(|probe| probe.initial_delay).unwrap_or_default(),
    );
    let cause = format!(
        "container {:?} takes up to {startup} to start, is first probed after {delay}, and had not passed its \
            readiness probe by the end",
        case.container.name.as_str()
    );
    case.account(
        case.in_container("readinessProbe"),
        cause,
        [],
        "see to the program; if it only needs time, raise progressDeadlineSeconds or the scenario's duration",
    )
}
