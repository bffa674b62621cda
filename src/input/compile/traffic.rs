//! The routes that bring requests to Services.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::{Build, ingress::Ingress};
use crate::{
    input::{
        assume,
        error::{Checked, Fault, InputError, require},
        field::Field,
        object::Key,
        spec::{RateSpec, Traffic},
        strict::decode_exactly,
    },
    model::{NoteKind, Rate, Route, ServiceId, Time, Ustr, Via, limits, rounded, suggestion, ustr},
};

pub fn add(build: &mut Build, is_first: bool) -> Result<(), InputError> {
    let stored = build.stored("Ingress");
    let states = stored.iter().map(|(object, value, _)| Ingress::new(object.key, value)).collect_vec();
    let ingresses: IndexMap<_, _> = states.iter().map(|ingress| (ingress.key, ingress)).collect();
    if is_first && !build.project.has_scenario() {
        let is_callable = |key: &Key| {
            build.project.objects.get(key).is_some_and(|service| service.value().at("spec.clusterIP") != "None")
        };
        let entrances = states.iter().flat_map(|ingress| ingress.services().map(|service| (service, ingress.via)));
        build.assumed.traffic = assume::traffic(&build.scenario, &entrances.collect(), is_callable);
    }
    let assumed: Vec<Traffic> = build.assumed.traffic.iter().filter_map(|entry| decode_exactly(entry).ok()).collect();
    let mut served = IndexSet::new();
    for (index, entry) in build.spec.traffic.iter().chain(&assumed).enumerate() {
        let field = format!("traffic[{index}]");
        let refuse = |fault: Fault| build.project.shelf.error(&fault.within(&field));
        let (service, default_via) =
            destination(entry, build.project.shelf.namespace, &build.services, &ingresses).map_err(refuse)?;
        let services = build.services[&service].clone();
        let members = || services.iter().flat_map(|id| &build.scenario.services[*id].templates);
        if !build.project.focus.is_empty()
            && members().all(|template| build.scenario.templates[*template].workload.is_none())
        {
            continue;
        }
        let rate = match &entry.rate {
            RateSpec::Trace(trace) => build.project.shelf.trace(trace, &format!("{field}.rate.file"))?,
            RateSpec::Steady(rate) => Rate::Curve([(Time::ZERO, rate.0)].into()),
            RateSpec::Ramp(points) => Rate::Curve(points.iter().map(|point| (point.at.0, point.rate.0)).collect()),
        };
        let (rate, via) = (checked(entry, rate).map_err(refuse)?, entry.via.unwrap_or(default_via));
        let delay = |own: &Option<_>| {
            own.as_ref()
                .or(build
                    .spec
                    .cluster
                    .delays
                    .endpoints
                    .as_ref()
                    .filter(|_| entry.via.is_none() || via == Via::KubeProxy))
                .map(|delay| delay.0.clone())
        };
        let route = Route {
            served: served.insert_full(service).0,
            services,
            rate,
            timeout: entry.timeout.as_ref().map_or(Time::seconds(30), |timeout| timeout.0),
            connections: entry.connections,
            multiplexed: entry.multiplexed,
            connection_age: entry.connection_age.as_ref().map_or(Time::NEVER, |age| age.0),
            retries: entry.retries.unwrap_or(via.retries()),
            via,
            add_delay: delay(&entry.add_delay),
            remove_delay: delay(&entry.remove_delay),
        };
        if route.remove_delay.is_none() && via != Via::KubeProxy {
            build.note(
                NoteKind::Assumed,
                format!("{via} stops sending to a deleted pod within {}", route.removal_lag()),
            );
        }
        build.scenario.routes.push(route);
    }
    build.scenario.served = served.iter().map(Key::qualified_name).collect();
    let requests = build
        .scenario
        .routes
        .iter()
        .map(|route| {
            route.rate.expected_requests(
                build.scenario.duration.unwrap_or(build.scenario.nominal_duration().max(route.rate.span())),
            )
        })
        .sum::<f64>();
    if requests > limits::REQUESTS_PER_RUN {
        let counts = format!(
            "about {} requests in a run, and the limit is {}",
            rounded(requests),
            rounded(limits::REQUESTS_PER_RUN)
        );
        return Err(build.refuse(
            "traffic",
            format!("{counts}; shorten the duration, or scale the rate and the replicas down together"),
        ));
    }
    Ok(())
}

fn checked(entry: &Traffic, rate: Rate) -> Checked<Rate> {
    let scale = entry.scale.unwrap_or(1.0);
    require(scale >= 0.0, "scale", "may not be negative")?;
    require(
        entry.connections.is_none_or(|count| (1..=limits::OPEN_REQUESTS).contains(&count)),
        "connections",
        &format!("must be from 1 to {}", limits::OPEN_REQUESTS),
    )?;
    require(
        entry.connections.is_some() || !entry.multiplexed && entry.connection_age.is_none(),
        "connections",
        "is needed with multiplexed or connectionAge",
    )?;
    require(entry.timeout.as_ref().is_none_or(|timeout| timeout.0 > Time::ZERO), "timeout", "must be above 0")?;
    require(entry.connection_age.as_ref().is_none_or(|age| age.0 > Time::ZERO), "connectionAge", "must be above 0")?;
    require(entry.retries.is_none_or(|retries| retries <= 100), "retries", "must be at most 100")?;
    require(
        matches!(&rate, Rate::Replay(_)) || matches!(&rate, Rate::Curve(points) if !points.is_empty()),
        "rate",
        "needs at least one point",
    )?;
    require(rate.span() <= limits::DURATION, "rate", &format!("must be within the limit of {}", limits::DURATION))?;
    let points: Arc<[(Time, f64)]> = match &rate {
        Rate::Replay(_) if scale == 1.0 => return Ok(rate),
        Rate::Curve(points) if scale == 1.0 => points.clone(),
        Rate::Curve(points) => points.iter().map(|(at, rate)| (*at, rate * scale)).collect(),
        Rate::Replay(moments) => {
            let level = |second: &[Time]| {
                let (start, rate) = (second[0].floor_to(Time::SECOND, Time::ZERO), second.len() as f64 * scale);
                [(start, 0.0), (start, rate), (start + Time::SECOND, rate), (start + Time::SECOND, 0.0)]
            };
            moments.chunk_by(|a, b| a.0 / Time::SECOND.0 == b.0 / Time::SECOND.0).flat_map(level).collect()
        }
    };
    require(points.is_sorted_by_key(|(at, _)| *at), "rate", "its points must be in order of time")?;
    let fastest = points.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
    require(
        fastest <= limits::REQUESTS_PER_SECOND,
        "rate",
        &format!(
            "{} requests a second is past the limit of {}; scale the rate and the replicas down together",
            rounded(fastest),
            rounded(limits::REQUESTS_PER_SECOND)
        ),
    )?;
    Ok(Rate::Curve(points))
}

/// The object that `NAME` or `NAMESPACE/NAME` means.
fn named<T>(kind: &str, text: &str, namespace: Ustr, known: &IndexMap<Key, T>) -> Checked<Key> {
    let (namespace, name) = text.split_once('/').map_or((namespace, text), |(namespace, name)| (ustr(namespace), name));
    let exact = Some(Key::new(kind, namespace, name)).filter(|key| known.contains_key(key));
    let elsewhere = || known.keys().copied().filter(|key| key.name == text).exactly_one().ok();
    exact.or_else(elsewhere).ok_or_else(|| {
        let names = known.keys().map(Key::qualified_name).sorted();
        Fault::new(kind.to_lowercase(), format!("there is no {kind} {text}{}", suggestion(text, names)))
    })
}

fn destination(
    entry: &Traffic,
    namespace: Ustr,
    services: &IndexMap<Key, Vec<ServiceId>>,
    ingresses: &IndexMap<Key, &Ingress>,
) -> Checked<(Key, Via)> {
    let ingress = match (&entry.service, &entry.ingress) {
        (Some(name), None) => return Ok((named("Service", name, namespace, services)?, Via::KubeProxy)),
        (None, Some(name)) => ingresses[&named("Ingress", name, namespace, ingresses)?],
        _ => return Err(Fault::new("", "it takes either service or ingress")),
    };
    let service = ingress.service_for(entry.host.as_deref(), entry.path.as_deref())?;
    if services.contains_key(&service) {
        Ok((service, ingress.via))
    } else {
        Err(Fault::new("ingress", format!("it leads to {service}, which is not in the input")))
    }
}
