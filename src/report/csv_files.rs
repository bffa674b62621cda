//! The tables of a run.

use std::io;

use strum::VariantArray;

use super::{folder::File, sheet::Sheet, text::stored};
use crate::model::{Detail, Event, Failure, Figure, PodRecord, Scenario, Subject};

pub fn figure_names() -> impl Iterator<Item = String> {
    Figure::VARIANTS.iter().map(Figure::to_string)
}

pub fn object_of(event: &Event, scenario: &Scenario, detail: &Detail) -> String {
    let named = |namespace: &str, rest: &[&str]| match namespace {
        "default" => rest.concat(),
        _ => [namespace, "/", &rest.concat()].concat(),
    };
    match event.subject {
        Subject::Pod(id) => {
            named(&scenario.templates[detail.pods[id].template].namespace, &["pod/", &detail.pods[id].name])
        }
        Subject::Workload(id) => scenario.workloads[id].title.clone(),
        Subject::ReplicaSet(id, template) => named(
            &scenario.workloads[id].namespace,
            &["replicaset/", &scenario.workloads[id].name, "-", &scenario.templates[template].hash],
        ),
        Subject::Node(id) => format!("node/{}", scenario.nodes[id].name),
        Subject::Step(index) => format!("step/{}", index + 1),
    }
}

fn pod_row(sheet: &mut Sheet, pod: &PodRecord, scenario: &Scenario) -> io::Result<()> {
    let (workload, node) = (
        pod.workload.map(|id| scenario.workloads[id].title.as_str()),
        pod.node.map(|id| scenario.nodes[id].name.as_str()),
    );
    let reason = if pod.evicted { Some("Evicted") } else { pod.exited.map(|(_, exit)| exit.reason()) };
    let (exited, code) = (pod.exited.map(|(at, _)| at), pod.exited.map(|(_, exit)| exit.code()));
    sheet.row(&[
        &pod.name.as_str(),
        &workload,
        &pod.revision,
        &node,
        &pod.created,
        &pod.scheduled,
        &pod.started,
        &pod.ready,
        &pod.deleted,
        &pod.sigterm,
        &exited,
        &pod.gone,
        &code,
        &reason,
        &pod.restarts,
    ])
}

pub fn of_detail<'a>(scenario: &'a Scenario, detail: &'a Detail) -> Vec<File<'a>> {
    let columns = |names: &'static str| names.split(',');
    let timeline_columns = columns("time,workload,desired,current,updated,ready,available,pending,terminating");
    let timeline = Sheet::table("timeline.csv", timeline_columns, &detail.timeline, |sheet, (time, id, counts)| {
        sheet.row(&[
            time,
            &scenario.workloads[*id].title.as_str(),
            &counts.desired,
            &counts.current,
            &counts.updated,
            &counts.ready,
            &counts.available,
            &counts.pending,
            &counts.terminating,
        ])
    });
    let pod_columns = columns(
        "pod,workload,revision,node,created,scheduled,started,ready,deleted,sigterm,exited,gone,\
         exit_code,reason,restarts",
    );
    let pods = Sheet::table("pods.csv", pod_columns, &detail.pods, |sheet, pod| pod_row(sheet, pod, scenario));
    let event_columns = columns("time,type,reason,object,message,count");
    let events = Sheet::table("events.csv", event_columns, &detail.events, |sheet, event| {
        sheet.row(&[
            &event.time,
            &event.reason.kind(),
            &<&str>::from(event.reason),
            &object_of(event, scenario, detail).as_str(),
            &&*event.message,
            &event.count,
        ])
    });
    let node_columns =
        columns("time,node,pool,zone,state,pods,cpu_requests,cpu_allocatable,memory_requests,memory_allocatable");
    let nodes = Sheet::table("nodes.csv", node_columns, &detail.nodes, |sheet, row| {
        let (node, cores) = (&scenario.nodes[row.node], |millis: i64| millis as f64 / 1e3);
        let (pool, zone) =
            (scenario.pools[node.pool].name.as_str(), node.zone.map(|zone| scenario.zones[zone].as_str()));
        sheet.row(&[
            &row.time,
            &node.name.as_str(),
            &pool,
            &zone,
            &<&str>::from(row.state),
            &row.pods,
            &cores(row.requested.cpu),
            &cores(node.allocatable.cpu),
            &row.requested.memory,
            &node.allocatable.memory,
        ])
    });
    let kinds = Failure::NAMES.map(|kind| format!("failed_{kind}"));
    let traffic_columns =
        columns("time,service,requests,failed,p50_ms,p99_ms,old_version,new_version").map(String::from).chain(kinds);
    let traffic = Sheet::table("traffic.csv", traffic_columns, &detail.traffic, |sheet, row| {
        let latencies = [row.p50_ms, row.p99_ms].map(|latency| stored(Figure::P50Ms, latency));
        sheet
            .cells([row.time])?
            .cells([scenario.served[row.served].as_str()])?
            .cells([row.requests, row.failed.iter().sum()])?;
        sheet.cells(latencies)?.cells([row.old_version, row.new_version])?.cells(row.failed)?.row(&[])
    });
    vec![timeline, pods, events, nodes, traffic]
}
