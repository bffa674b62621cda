//! Containers that are killed, crash or turn unready.

use super::{
    Account, Case, FALLOUT, FALLOUT_AND_UNREADINESS, Remedy, Rule, Seen,
    remedies::{more_nodes, more_replicas},
};
use crate::model::{Blame, Cause, Distribution, Figure, MEBIBYTE, ProbeKind, Time, cpu_text, memory_text};

const TURNS_BAD: &[Cause] = &[Cause::Crashed, Cause::TurnedUnready, Cause::KilledByLiveness, Cause::OomFromLeak];
const fn failing(
    id: &'static str,
    title: &'static str,
    causes: &'static [Cause],
    unit: &'static str,
    explain: fn(&Case) -> Account,
) -> Rule {
    Rule {
        explains: FALLOUT_AND_UNREADINESS,
        stalls: true,
        is_grave: true,
        ..Rule::new(id, title, causes, unit, explain)
    }
}

pub const RULES: &[Rule] = &[
    failing(
        "liveness-kills-start",
        "A probe kills the container before it has started",
        &[Cause::KilledWhileStarting],
        "kills",
        slow_start,
    ),
    failing(
        "oom-at-startup",
        "The container runs out of memory as it starts",
        &[Cause::OomAtStartup],
        "OOM kills",
        startup_memory,
    ),
    failing("oom-from-leak", "A leak fills the memory limit", &[Cause::OomFromLeak], "OOM kills", leak),
    failing("oom-under-load", "Open requests fill the memory limit", &[Cause::OomFromLoad], "OOM kills", load_memory),
    failing(
        "node-out-of-memory",
        "Nodes run out of memory",
        &[Cause::NodeOutOfMemory],
        "pods evicted or killed",
        node_memory,
    ),
    Rule {
        harm: shortfall,
        may_halt: true,
        stalls: false,
        explains: &[Cause::NoEndpoints, Cause::Overloaded],
        ..failing(
            "bad-release-outruns-min-ready",
            "A bad release replaces the old pods before it shows",
            TURNS_BAD,
            "pods below the promised minimum",
            outruns,
        )
    },
    failing(
        "liveness-kills-under-load",
        "The liveness probe kills busy containers",
        &[Cause::KilledUnderLoad],
        "kills",
        |case| probe_under_load(case, ProbeKind::Liveness),
    ),
    Rule {
        explains: FALLOUT,
        stalls: false,
        is_grave: false,
        harm: cascade,
        ..failing(
            "readiness-cascade",
            "Busy pods fail readiness, and their load falls on the rest",
            &[Cause::UnreadyUnderLoad],
            "pods taken out",
            |case| probe_under_load(case, ProbeKind::Readiness),
        )
    },
    failing("crashes", "The program crashes", &[Cause::Crashed], "crashes", |case| {
        in_program(case, "exits with an error", &case.program.crash_after)
    }),
    failing(
        "hangs",
        "The program hangs until its liveness probe kills it",
        &[Cause::KilledByLiveness],
        "kills",
        |case| in_program(case, "stops answering", &case.program.hang_after),
    ),
    failing("turns-unready", "Pods stop being ready", &[Cause::TurnedUnready], "pods turned unready", |case| {
        in_program(
            case,
            "fails its readiness probe",
            &case.program.unready_after.clone().or(case.program.hang_after.clone()),
        )
    }),
    Rule {
        explains: FALLOUT,
        ..failing(
            "hangs-unnoticed",
            "The program hangs, and no probe notices",
            &[Cause::Hung],
            super::FAILED,
            unnoticed,
        )
    },
];

/// How far a release that first looks well takes availability below the strategy's promise.
fn shortfall(seen: &Seen, _: &Rule) -> f64 {
    let is_new = |blame: &Blame| seen.version().is_some_and(|version| version.template == blame.template);
    let (bad_new, bad_old) = (
        seen.sum_where(|blame| TURNS_BAD.contains(&blame.cause) && is_new(blame)),
        seen.sum_where(|blame| TURNS_BAD.contains(&blame.cause) && !is_new(blame)),
    );
    let floor = seen
        .version()
        .filter(|_| seen.was_rolled() && bad_new > 0.0 && bad_old == 0.0)
        .and_then(|version| version.strategy.floor(version.replicas));
    floor.map_or(0.0, |floor| (f64::from(floor) - seen.figure(Figure::MinAvailable)).max(0.0))
}

fn cascade(seen: &Seen, rule: &Rule) -> f64 {
    if seen.failures(FALLOUT) > 0.0 || seen.figure(Figure::DowntimeSeconds) > 0.0 { seen.sum(rule.causes) } else { 0.0 }
}

fn startup_time(case: &Case, limit: i64) -> Time {
    let cores =
        if limit > 0 { (limit as f64 / 1e3).min(case.program.threads.into()) } else { case.program.threads.into() };
    case.program.startup.high_time() + case.program.startup_cpu.high_time().scaled(1.0 / cores)
}

fn slow_start(case: &Case) -> Account {
    let kind =
        if case.container.probe(ProbeKind::Startup).is_some() { ProbeKind::Startup } else { ProbeKind::Liveness };
    let (limit, patience) =
        (case.container.limits.cpu, case.container.probe(kind).map_or(Time::ZERO, |probe| probe.patience()));
    let needed = startup_time(case, limit);
    let is_throttled = needed > startup_time(case, 0).scaled(1.2);
    let why = if is_throttled { format!(" under its CPU limit of {}", cpu_text(limit)) } else { String::new() };
    let cause = format!(
        "container {:?} needs up to {needed} to start{why}; its {} gives up after about {patience}",
        case.container.name.as_str(),
        kind.field()
    );
    let enough_cpu = [2, 3, 5, 10, 20]
        .into_iter()
        .map(|factor| limit * factor)
        .find(|limit| is_throttled && startup_time(case, *limit).scaled(1.2) < patience);
    let more_cpu = enough_cpu.map(|limit| {
        case.remedy(
            format!("a CPU limit of {}", cpu_text(limit)),
            [(case.in_container("resources.limits.cpu"), cpu_text(limit))],
        )
    });
    let waiting = |stretch: f64| {
        let (mut probe, periods) = (case.written(kind.field()), needed.scaled(stretch).seconds_rounded_up() / 5 + 2);
        probe.as_object_mut().into_iter().for_each(|fields| {
            fields.retain(|key, _| !matches!(key.as_str(), "initialDelaySeconds" | "successThreshold"))
        });
        let patient = probe.is_object().then(|| {
            (probe["periodSeconds"], probe["failureThreshold"]) = (5.into(), periods.into());
            (case.in_container("startupProbe"), probe)
        });
        case.remedy(format!("a startup probe that waits {}s", periods * 5), patient)
    };
    let place = case.in_container(if is_throttled { "resources.limits.cpu" } else { kind.field() });
    case.account(
        place,
        cause,
        more_cpu.into_iter().chain([waiting(1.5), waiting(4.0)]),
        "make the program start sooner",
    )
}

fn memory_limits(case: &Case, sizes: impl IntoIterator<Item = f64>) -> Vec<Remedy> {
    let rounded =
        sizes.into_iter().map(|bytes| memory_text((bytes / (16 * MEBIBYTE) as f64).ceil() as i64 * 16 * MEBIBYTE));
    rounded
        .map(|size| {
            case.remedy(format!("a memory limit of {size}"), [(case.in_container("resources.limits.memory"), &size)])
        })
        .collect()
}

fn startup_memory(case: &Case) -> Account {
    let (peak, limit) = (
        case.program.startup_peak.high().max(case.program.base_memory.high()),
        memory_text(case.container.limits.memory),
    );
    let cause = format!(
        "container {:?} needs up to {} as it starts, and its limit is {limit}",
        case.container.name.as_str(),
        memory_text(peak as i64)
    );
    case.account(
        case.in_container("resources.limits.memory"),
        cause,
        memory_limits(case, [peak * 1.1, peak * 1.5, peak * 2.5]),
        "make the program start in less memory",
    )
}

fn time_to_fill(case: &Case) -> Time {
    Time::from_seconds(
        (case.container.limits.memory as f64 - case.program.base_memory.mean()).max(0.0) / case.program.leak.mean(),
    )
}

fn leak(case: &Case) -> Account {
    let (rate, limit) =
        (memory_text((case.program.leak.mean() * 60.0) as i64), memory_text(case.container.limits.memory));
    let cause = format!(
        "{} leaks {rate} a minute, and reaches its limit of {limit} about {} after each start",
        case.container.image,
        time_to_fill(case)
    );
    case.account(
        case.in_container("resources.limits.memory"),
        cause,
        [],
        "the cure is in the program: a higher limit only delays the kill",
    )
}

fn load_memory(case: &Case) -> Account {
    let (limit, each) = (case.container.limits.memory, memory_text(case.program.memory_per_request.mean() as i64));
    let cause = format!(
        "each open request takes {each} in container {:?}, whose limit is {}",
        case.container.name.as_str(),
        memory_text(limit)
    );
    let remedies = memory_limits(case, [1.5, 2.0, 4.0, 8.0].map(|factor| limit as f64 * factor));
    case.account(
        case.in_container("resources.limits.memory"),
        cause,
        remedies,
        "let the program take fewer requests at once",
    )
}

fn node_memory(case: &Case) -> Account {
    let (used, asked) =
        (case.program.base_memory.high().max(case.program.startup_peak.high()) as i64, case.container.requests.memory);
    let cause = format!(
        "pods use more than they request, so too many share a node; container {:?} requests {} and uses {} or more",
        case.container.name.as_str(),
        memory_text(asked),
        memory_text(used)
    );
    let honest = (used > asked).then(|| {
        case.remedy(
            format!("a memory request of {}", memory_text(used)),
            [(case.in_container("resources.requests.memory"), memory_text(used))],
        )
    });
    case.account(
        case.in_container("resources.requests.memory"),
        cause,
        honest.into_iter().chain(more_nodes(case)),
        "request what the pods use, and give those that leak a limit",
    )
}

fn outruns(case: &Case) -> Account {
    let (program, version) = (case.program, case.seen().version().cloned());
    let onsets = [&program.crash_after, &program.unready_after, &program.hang_after]
        .into_iter()
        .flatten()
        .map(Distribution::high_time);
    let onset =
        onsets.chain((case.cause == Some(Cause::OomFromLeak)).then(|| time_to_fill(case))).min().unwrap_or_default();
    let noticing = case
        .container
        .probe(ProbeKind::Readiness)
        .map_or(Time::ZERO, |probe| (probe.period + probe.timeout) * probe.failure_threshold.into());
    let (min_ready, deadline) =
        version.map_or((Time::ZERO, Time::NEVER), |version| (version.min_ready, version.deadline));
    let cause = format!(
        "{} goes bad about {onset} after it starts, but a pod counts as available after {min_ready}",
        case.container.image
    );
    let longer = |stretch: f64| {
        let seconds = (onset + noticing).scaled(stretch).seconds_rounded_up() + 5;
        let deadline =
            (Time::seconds(seconds + 60) > deadline).then_some(("spec.progressDeadlineSeconds", seconds + 600));
        case.remedy(format!("minReadySeconds of {seconds}"), [("minReadySeconds", seconds)].into_iter().chain(deadline))
    };
    case.account("spec.minReadySeconds", cause, [longer(1.0), longer(2.0)], "the cure is in the program")
}

fn probe_under_load(case: &Case, kind: ProbeKind) -> Account {
    let (timeout, threshold) = case
        .container
        .probe(kind)
        .map_or((1, 3), |probe| (probe.timeout.seconds_rounded_up(), i64::from(probe.failure_threshold)));
    let why =
        if case.program.probes_share_workers { "waits behind requests" } else { "is throttled with the requests" };
    let cause = format!(
        "the {} of {:?} {why}, and gives up after {threshold} of {timeout}s",
        kind.field(),
        case.container.name.as_str()
    );
    let patient = |(timeout, threshold): (i64, i64)| {
        let field = |name: &str| case.in_container(&format!("{}.{name}", kind.field()));
        case.remedy(
            format!("a probe time-out of {timeout}s and a threshold of {threshold}"),
            [(field("timeoutSeconds"), timeout), (field("failureThreshold"), threshold)],
        )
    };
    let remedies = [((timeout * 2).max(5), threshold.max(3)), ((timeout * 4).max(10), threshold.max(6))].map(patient);
    case.account(
        case.in_container(kind.field()),
        cause,
        remedies.into_iter().chain(more_replicas(case)),
        "answer probes apart from requests",
    )
}

fn in_program(case: &Case, what: &str, after: &Option<Distribution>) -> Account {
    let when = after
        .as_ref()
        .map(|after| format!(" about {} after it starts", Time::from_nanos(after.mean())))
        .unwrap_or_default();
    case.account(
        case.in_container("image"),
        format!("{} {what}{when}", case.container.image),
        [],
        "the cure is in the program",
    )
}

fn unnoticed(case: &Case) -> Account {
    let advice = "the cure is in the program; until then, readiness and liveness probes would limit the harm";
    Account { advice, ..in_program(case, "stops answering", &case.program.hang_after) }
}
