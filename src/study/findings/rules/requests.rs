//! Requests that are lost as pods start and stop.

use super::{Account, Case, FAILED, Remedy, Rule};
use crate::model::{Cause, Figure, Hook, OnSigterm, ProbeKind, Role, Strategy, Time, rounded};

pub const RULES: &[Rule] = &[
    Rule::new(
        "pinned-connections",
        "Open connections stay with old pods until they die",
        &[Cause::CutOnPinnedConnection],
        FAILED,
        pinned,
    ),
    Rule::new(
        "proxy-exits-first",
        "The proxy exits while the application still has requests",
        &[Cause::CutByProxyExit],
        FAILED,
        proxy_exits,
    ),
    Rule {
        explains: &[Cause::OutlastedGrace],
        ..Rule::new("cut-by-sigkill", "SIGKILL cuts off open requests", &[Cause::CutBySigkill], FAILED, killed)
    },
    Rule::new(
        "lost-at-termination",
        "Old pods stop before requests stop coming",
        &[Cause::SentToStoppingPod, Cause::CutAtSigterm],
        FAILED,
        stopping,
    ),
    Rule::new(
        "sent-before-ready",
        "New pods get requests before they listen",
        &[Cause::SentBeforeListening],
        FAILED,
        too_early,
    ),
    Rule {
        harm: |seen, rule| if seen.sum(rule.causes) > 0.0 { seen.figure(Figure::Sigkills) } else { 0.0 },
        ..Rule::new(
            "outlasts-grace",
            "Pods are killed at the end of their grace period",
            &[Cause::OutlastedGrace],
            "SIGKILLs",
            killed,
        )
    },
    Rule {
        may_halt: true,
        ..Rule::new("server-errors", "The program answers with errors", &[Cause::ServerError], FAILED, errors)
    },
];

fn describe_hook(hook: Option<Hook>) -> String {
    match hook {
        None => "has no preStop hook".into(),
        Some(Hook::Sleep(time)) => format!("sleeps for {time} in preStop"),
        Some(Hook::Other) => "has a preStop hook that is no sleep".into(),
    }
}

/// The main container sleeps for `sleep`, proxies outlive it, and the grace period holds it all.
fn orderly_stop(case: &Case, sleep: i64, stretch: f64) -> Remedy {
    let (template, program) = (case.template, case.main_program());
    let own = template.main_container().pre_stop_sleep().seconds_rounded_up();
    let draining =
        (case.longest_request() + program.serve_after_sigterm.high_time()).scaled(stretch).seconds_rounded_up();
    let (mut words, mut settings) = (Vec::new(), Vec::new());
    if sleep > own {
        words.push(format!("a preStop sleep of {sleep}s"));
        settings.push(("preStop".to_owned(), sleep.to_string()));
    }
    let outlived = sleep.max(own) + draining + 1;
    for (index, proxy) in template.containers.iter().enumerate().filter(|(index, container)| {
        *index != template.main && container.role == Role::App && case.scenario.programs[container.program].proxy
    }) {
        if proxy.pre_stop_sleep().seconds_rounded_up() < outlived {
            words.push(format!("a preStop sleep of {outlived}s in {:?}", proxy.name.as_str()));
            settings.push((
                case.in_container_at(index, "lifecycle.preStop"),
                format!("{{sleep: {{seconds: {outlived}}}}}"),
            ));
        }
    }
    let grace = outlived + program.shutdown.high_time().scaled(stretch).seconds_rounded_up() + 1;
    if grace > template.grace.seconds_rounded_up() {
        words.push(format!("a grace period of {grace}s"));
        settings.push(("grace".into(), grace.to_string()));
    }
    case.remedy(words.join(", and "), settings)
}

fn stopping(case: &Case) -> Account {
    let (lag, request, name) = (case.routing_lag(), case.longest_request(), case.container.name);
    let dies_at_once = case.program.on_sigterm == OnSigterm::Exit;
    let needed = (lag + if dies_at_once { request } else { Time::ZERO } + Time::millis(500)).seconds_rounded_up();
    let manner = if dies_at_once {
        format!(", and dies at SIGTERM with requests of up to {request} open")
    } else {
        String::new()
    };
    let cause = format!(
        "container {:?} {}{manner}; routing lags behind a deletion by up to {lag}",
        name.as_str(),
        describe_hook(case.container.pre_stop)
    );
    let remedies = [
        orderly_stop(case, needed, 1.0),
        orderly_stop(case, needed * 2 + 1, 2.0),
        orderly_stop(case, needed * 4 + 10, 4.0),
    ];
    case.account(
        case.in_container("lifecycle.preStop"),
        cause,
        remedies,
        "let the program go on serving for a while after SIGTERM",
    )
}

fn proxy_exits(case: &Case) -> Account {
    let proxy = case
        .template
        .containers
        .iter()
        .position(|container| case.scenario.programs[container.program].proxy)
        .unwrap_or(case.index);
    let (container, lag) =
        (&case.template.containers[proxy], (case.routing_lag() + Time::millis(500)).seconds_rounded_up());
    let cause = format!(
        "every request passes through {:?}, which {}, while requests take up to {}",
        container.name.as_str(),
        describe_hook(container.pre_stop),
        case.longest_request()
    );
    let advice = "make the proxy a native sidecar: an init container with restartPolicy: Always";
    case.account(
        case.in_container_at(proxy, "lifecycle.preStop"),
        cause,
        [orderly_stop(case, lag, 1.0), orderly_stop(case, lag, 2.0)],
        advice,
    )
}

fn killed(case: &Case) -> Account {
    let (grace, sleep, program) = (case.template.grace, case.container.pre_stop_sleep(), case.program);
    let (name, field) = (case.container.name, case.in_pod("terminationGracePeriodSeconds"));
    if program.on_sigterm == OnSigterm::Ignore {
        let cause =
            format!("container {:?} ignores SIGTERM, and runs until the grace period of {grace} ends", name.as_str());
        let longer = (case.routing_lag() + case.longest_request().scaled(1.5)).seconds_rounded_up() + 2;
        let remedy = (case.cause == Some(Cause::CutBySigkill) && longer > grace.seconds_rounded_up())
            .then(|| case.remedy(format!("a grace period of {longer}s"), [("grace", longer)]));
        return case.account(
            field,
            cause,
            remedy,
            "the cure is in the program: handle SIGTERM, and do not let a shell stand between it and the signal",
        );
    }
    let stopping = case.longest_request()
        + program.serve_after_sigterm.high_time()
        + program.shutdown.high_time()
        + program.hook.as_ref().map_or(Time::ZERO, |hook| hook.high_time());
    let cause = format!(
        "container {:?} {}, then needs up to {stopping} to stop; the grace period of {grace} must hold both",
        name.as_str(),
        describe_hook(case.container.pre_stop)
    );
    let longer = |stretch: f64| (sleep + stopping.scaled(stretch)).seconds_rounded_up() + 3;
    case.account(
        field,
        cause,
        [1.0, 2.0, 5.0].map(|stretch| {
            case.remedy(format!("a grace period of {}s", longer(stretch)), [("grace", longer(stretch))])
        }),
        "make the program stop sooner",
    )
}

fn pinned(case: &Case) -> Account {
    let sleep = case.container.pre_stop_sleep();
    let cause = format!(
        "container {:?} {}, but a change of endpoints moves no open connection, so no sleep is long enough",
        case.container.name.as_str(),
        describe_hook(case.container.pre_stop)
    );
    let age = ((sleep - case.routing_lag() - case.longest_request()) / 2)
        .clamp(Time::seconds(5), Time::seconds(60))
        .seconds_rounded_up();
    let needed = age + (case.routing_lag() + case.longest_request()).seconds_rounded_up() + 2;
    let pooled = case
        .scenario
        .routes
        .iter()
        .enumerate()
        .filter(|(_, route)| route.connections.is_some() && case.routes().any(|own| std::ptr::eq(own, *route)));
    let mut aged = case.remedy(
        format!("the client or the server closes connections at an age of {age}s"),
        pooled.map(|(index, _)| (format!("scenario:traffic[{index}].connectionAge"), age)),
    );
    let stop = orderly_stop(case, needed, 1.0);
    if !stop.settings.is_empty() {
        aged.change += &format!(", with {}", stop.change);
        aged.settings.extend(stop.settings);
    }
    case.account(
        case.in_container("lifecycle.preStop"),
        cause,
        [aged],
        "the cure is in the program: close idle connections at SIGTERM, and finish open requests",
    )
}

fn too_early(case: &Case) -> Account {
    let is_unprobed = |index: &usize| {
        let (container, program) =
            (&case.template.containers[*index], &case.scenario.programs[case.template.containers[*index].program]);
        (*index == case.template.main || program.proxy) && container.probe(ProbeKind::Readiness).is_none()
    };
    let unprobed: Vec<_> = (0..case.template.containers.len()).filter(is_unprobed).collect();
    let service_port = case
        .template
        .services
        .first()
        .and_then(|id| case.project.title_at(case.scenario.services[*id].origin))
        .map(|title| case.project.manifest(&title)["spec"]["ports"][0]["targetPort"].clone());
    let probe = |index: &usize| {
        let port = case.template.containers[*index]
            .ports
            .first()
            .map(|(number, _)| (*number).into())
            .or(service_port.clone())
            .unwrap_or(80.into());
        (case.in_container_at(*index, "readinessProbe"), format!("{{tcpSocket: {{port: {port}}}, periodSeconds: 2}}"))
    };
    let first = unprobed.first().copied().unwrap_or(case.index);
    let cause = match unprobed.is_empty() {
        true => "its Service sends to pods that are not ready".to_owned(),
        false => format!(
            "container {:?} has no readiness probe, so its pod is Ready as soon as it runs",
            case.template.containers[first].name.as_str()
        ),
    };
    case.account(
        case.in_container_at(first, "readinessProbe"),
        cause,
        [case.remedy("a readiness probe on its port", unprobed.iter().map(probe))],
        "route only to pods that are ready",
    )
}

fn errors(case: &Case) -> Account {
    let seen = case.seen();
    let is_new = seen.was_rolled()
        && std::ptr::eq(seen.template(), case.template)
        && matches!(seen.version().map(|version| &version.strategy), Some(Strategy::Rolling(_) | Strategy::Recreate));
    let cause = format!(
        "{} fails {}% of its requests, and no probe notices",
        case.container.image,
        rounded(case.program.error_rate * 100.0)
    );
    let canary = is_new.then(|| {
        case.remedy("a canary that watches the success rate, which needs Argo Rollouts", [("strategy", "canary")])
    });
    case.account(case.in_container("image"), cause, canary, "the cure is in the program")
}
