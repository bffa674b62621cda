//! Too few pods, too many, or in the wrong places.

use itertools::Itertools;

use super::{
    Account, Case, FAILED, FALLOUT, Remedy, Rule, Seen,
    remedies::{autoscaler, more_nodes, more_replicas, spread_remedies},
};
use crate::model::{Cause, Figure, OnSigterm, Spread, Strategy, Time, Version, ZONE_LABEL, counted, cpu_text, rounded};

/// Pods that stop sooner than this do not pile up for long enough to matter.
const LINGERING: Time = Time::seconds(20);

pub const RULES: &[Rule] = &[
    Rule {
        explains: FALLOUT,
        is_grave: true,
        ..Rule::new(
            "apply-resets-replicas",
            "The manifest's replicas overwrite the autoscaler's count",
            &[Cause::ReplicasReset],
            "pods removed at once",
            reset,
        )
    },
    Rule {
        harm: skew,
        is_grave: true,
        ..Rule::new(
            "zone-spread-lost",
            "The rollout leaves pods spread unevenly over the zones",
            &[],
            "pods of skew beyond maxSkew",
            spread,
        )
    },
    Rule {
        explains: FALLOUT,
        ..Rule::new("node-failure", "Requests go to pods on a failed node", &[Cause::SentToDeadNode], FAILED, dead_node)
    },
    Rule {
        harm: downtime,
        explains: &[Cause::NoEndpoints],
        is_grave: true,
        ..Rule::new("downtime", "For a time no pod is ready", &[], "seconds of downtime", no_pods)
    },
    Rule {
        harm: throttled_tail,
        needs_proof: true,
        enough: Some(0.7),
        explains: &[Cause::Overloaded],
        ..Rule::new("throttled-tail", "The CPU limit slows the slowest requests", &[], "ms at p99", throttled)
    },
    Rule::new("overloaded", "The pods cannot keep up with the load", &[Cause::Overloaded], FAILED, overloaded),
    Rule::new(
        "no-endpoints",
        "The Service is left without endpoints",
        &[Cause::NoEndpoints, Cause::SentToCrashedPod, Cause::CutByCrash],
        FAILED,
        no_pods,
    ),
    Rule {
        harm: rescaling,
        needs_proof: true,
        ..Rule::new(
            "autoscaler-fights-rollout",
            "The autoscaler reacts to the rollout itself",
            &[Cause::ScaledMidRollout],
            "pods added or removed mid-rollout",
            fighting,
        )
    },
    Rule {
        harm: pile,
        enough: Some(0.5),
        ..Rule::new(
            "terminating-pile-up",
            "Terminating pods pile up far beyond the surge",
            &[],
            "pods beyond the surge",
            piling,
        )
    },
    Rule::new("preempted", "Pods are preempted", &[Cause::Preempted], "pods preempted", |case| {
        case.account(
            case.in_pod("priorityClassName"),
            "pods of a higher priority found no other room",
            more_nodes(case),
            "add nodes, or raise its priority",
        )
    }),
];

fn reset(case: &Case) -> Account {
    let cause = format!(
        "the applied manifest sets the count to {}, and the autoscaler needs a sync and new pods to get it back",
        case.replicas
    );
    case.account(
        "spec.replicas",
        cause,
        [case.remedy("no replicas in the manifest, nor in the one last applied", [("replicas", "null")])],
        "leave replicas out of the manifest",
    )
}

fn zone_rule(spreads: &[Spread]) -> Option<(usize, &Spread)> {
    spreads.iter().find_position(|spread| spread.topology_key == ZONE_LABEL)
}

fn skew(seen: &Seen, _: &Rule) -> f64 {
    let allowed = zone_rule(&seen.template().spreads)
        .filter(|(_, spread)| seen.was_rolled() && !(spread.per_revision && spread.hard))
        .map(|(_, spread)| f64::from(spread.max_skew));
    allowed.map_or(0.0, |allowed| (seen.figure(Figure::FinalZoneSkew) - allowed).max(0.0))
}

fn spread(case: &Case) -> Account {
    let at = zone_rule(&case.template.spreads).map_or(0, |(at, _)| at);
    let cause = "the constraint counts the old pods while the new ones are placed, and nothing moves pods once \
        the old ones are gone";
    case.account(
        case.in_pod(&format!("topologySpreadConstraints[{at}]")),
        cause,
        spread_remedies(case),
        "give every zone room for its share of the pods",
    )
}

fn dead_node(case: &Case) -> Account {
    let cause = "a node is marked NotReady only about 50s after it fails, and until then its pods stay in the Service";
    case.account(
        "spec",
        cause,
        [],
        "no manifest shortens that; a balancer's own health checks, or a mesh's outlier detection, do",
    )
}

/// Only what no earlier rule accounts for.
fn downtime(seen: &Seen, _: &Rule) -> f64 {
    let is_batch = matches!(seen.version().map(|version| &version.strategy), Some(Strategy::Batch(_)));
    let has_pods = |first: &Version| first.replicas > 0 || matches!(first.strategy, Strategy::Daemon(_));
    let starts_from_nothing = !seen.first_version().is_some_and(has_pods);
    if is_batch || starts_from_nothing || seen.explained.contains(&Cause::NoEndpoints) {
        0.0
    } else {
        seen.figure(Figure::DowntimeSeconds)
    }
}

fn no_pods(case: &Case) -> Account {
    let seen = case.seen();
    let surge_first = || case.remedy("maxSurge of 1 and maxUnavailable of 0", [("maxSurge", 1), ("maxUnavailable", 0)]);
    let (field, cause, remedies) = match seen.version().filter(|_| seen.was_rolled()).map(|version| &version.strategy) {
        Some(Strategy::Recreate) => (
            "spec.strategy",
            "Recreate stops every old pod before it starts a new one".into(),
            vec![case.remedy("the RollingUpdate strategy", [("strategy", "rolling")])],
        ),
        Some(strategy @ (Strategy::Rolling(_) | Strategy::Daemon(_)))
            if strategy.floor(case.replicas.max(1)) == Some(0) =>
        {
            ("spec.strategy", "maxUnavailable lets every pod go at once".into(), vec![surge_first()])
        }
        _ => (
            "spec.replicas",
            format!(
                "it has {}, and none is left to serve while the others are replaced",
                counted(case.replicas.into(), "replica")
            ),
            more_replicas(case).into_iter().take(2).collect(),
        ),
    };
    case.account(
        field,
        cause,
        remedies,
        "if the program cannot run twice, plan for the gap; otherwise spread its \
        pods, and give them a disruption budget",
    )
}

fn throttled_tail(seen: &Seen, _: &Rule) -> f64 {
    let template = seen.template();
    let works_on_requests = !seen.scenario.programs[template.main_container().program].request_cpu.is_zero();
    // A trial that has cured the throttling must still report its latency.
    if works_on_requests && (seen.figure(Figure::ThrottledRatio) > 0.02 || seen.is_trial) {
        seen.tail_latency()
    } else {
        0.0
    }
}

fn more_cpu(case: &Case) -> Vec<Remedy> {
    let (limit, field) = (case.container.limits.cpu, case.in_container("resources.limits.cpu"));
    let raised = [2, 4].map(|factor| {
        case.remedy(format!("a CPU limit of {}", cpu_text(limit * factor)), [(&field, cpu_text(limit * factor))])
    });
    raised.into_iter().chain([case.remedy("no CPU limit", [(&field, "null")])]).filter(|_| limit > 0).collect()
}

fn throttled(case: &Case) -> Account {
    let (share, threads) =
        (rounded(case.seen().figure(Figure::ThrottledRatio) * 100.0), counted(case.program.threads.into(), "thread"));
    let cause = format!(
        "with {threads}, container {:?} uses up its limit of {} in {share}% of the 100ms periods, and stalls \
            for the rest of each",
        case.container.name.as_str(),
        cpu_text(case.container.limits.cpu)
    );
    case.account(case.in_container("resources.limits.cpu"), cause, more_cpu(case), "")
}

fn overloaded(case: &Case) -> Account {
    let (seen, program) = (case.seen(), case.program);
    let (fewest, held) =
        (seen.figure(Figure::MinReady), Time::from_nanos(program.request_cpu.mean() + program.request_wait.mean()));
    let cause = format!(
        "requests queue past their time-out: as few as {} ready, each with {} for requests of about {held}",
        counted(fewest, "pod"),
        counted(program.workers.into(), "worker")
    );
    let keep_all = (seen.was_rolled() && fewest < f64::from(case.replicas)).then(|| {
        case.remedy("maxUnavailable of 0 and maxSurge of 25%", [("maxUnavailable", "0"), ("maxSurge", "25%")])
    });
    let gentle = (seen.was_rolled() && !program.warmup.is_zero()).then(|| {
        let seconds = program.warmup.high_time().seconds_rounded_up();
        case.remedy(
            format!("one pod at a time, with minReadySeconds of {seconds}"),
            [("maxSurge", 1), ("maxUnavailable", 0), ("minReadySeconds", seconds)],
        )
    });
    case.account(
        "spec.replicas",
        cause,
        keep_all.into_iter().chain(gentle).chain(more_replicas(case)),
        "the program needs more workers, or less CPU for each request",
    )
}

fn rescaling(seen: &Seen, rule: &Rule) -> f64 {
    Some(seen.sum(rule.causes)).filter(|pods| *pods >= 2.0).unwrap_or(0.0)
}

fn fighting(case: &Case) -> Account {
    let Some((hpa, title)) = autoscaler(case) else { return case.account("spec", "", [], "") };
    let (manifest, mut upgrade) = (case.project.manifest(&title), Vec::new());
    // The first version of the API has no `behavior`.
    if manifest["apiVersion"] == "autoscaling/v1" {
        let percent = manifest["spec"]["targetCPUUtilizationPercentage"].as_u64().unwrap_or(80);
        let metrics = format!(
            "[{{type: Resource, resource: {{name: cpu, target: {{type: Utilization, \
                averageUtilization: {percent}}}}}}}]"
        );
        upgrade = vec![
            ("apiVersion", "autoscaling/v2".into()),
            ("spec.targetCPUUtilizationPercentage", "null".into()),
            ("spec.metrics", metrics),
        ];
    }
    let calmer = [120, 300].map(|seconds| {
        let fields =
            upgrade.iter().cloned().chain([("spec.behavior.scaleUp.stabilizationWindowSeconds", seconds.to_string())]);
        case.remedy(
            format!("a scale-up stabilization window of {seconds}s"),
            fields.map(|(path, value)| (format!("{title}:{path}"), value)),
        )
    });
    let cause = "new pods use more while they warm up, or old ones take the load of those that are replaced; the \
        autoscaler takes that for demand";
    Account { place: (hpa.origin, "spec.behavior".into()), ..case.account("", cause, calmer, "") }
}

/// How long a deleted pod stays.
fn lingering(seen: &Seen) -> Time {
    let template = seen.first_version().map_or(seen.template(), |first| &seen.scenario.templates[first.template]);
    let (main, grace) = (template.main_container(), template.grace);
    let (program, sleep) = (&seen.scenario.programs[main.program], main.pre_stop_sleep());
    if program.on_sigterm == OnSigterm::Ignore {
        grace
    } else {
        grace.min(sleep + Time::from_nanos(program.shutdown.mean() + program.serve_after_sigterm.mean()))
    }
}

fn pile(seen: &Seen, _: &Rule) -> f64 {
    let Some(Strategy::Rolling(bounds)) = seen.version().map(|version| &version.strategy) else { return 0.0 };
    let (replicas, beyond) = (
        seen.version().map_or(0, |version| version.replicas),
        seen.figure(Figure::MaxPods) - seen.figure(Figure::MaxCurrent),
    );
    let is_far = beyond >= f64::from(replicas.div_ceil(2).max(bounds.resolve(replicas).0 + 1).max(3));
    if seen.was_rolled() && lingering(seen) >= LINGERING && (is_far || seen.is_trial) { beyond } else { 0.0 }
}

fn piling(case: &Case) -> Account {
    let (seen, linger) = (case.seen(), lingering(&case.seen()));
    let cause = format!(
        "an old pod takes about {linger} to go and no longer counts against the surge, so {} pods exist at once, \
            with their memory and connections",
        seen.figure(Figure::MaxPods)
    );
    let paced = |seconds: i64| case.remedy(format!("minReadySeconds of {seconds}"), [("minReadySeconds", seconds)]);
    let single = case.remedy(
        format!("one pod at a time, with minReadySeconds of {}", (linger / 2).seconds_rounded_up()),
        [("maxSurge", 1), ("maxUnavailable", 0), ("minReadySeconds", (linger / 2).seconds_rounded_up())],
    );
    case.account(
        case.in_pod("terminationGracePeriodSeconds"),
        cause,
        [paced(linger.seconds_rounded_up()), single],
        "make old pods stop sooner, or leave room for twice the replicas",
    )
}
