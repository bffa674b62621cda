//! The tables of a run.

use std::{fmt::Write, io};

use serde_json::Value;
use strum::VariantArray;

use super::{
    folder::File,
    text::{cell, stored},
};
use crate::model::{Detail, Event, Failure, Figure, PodRecord, Scenario, Subject, Time};

/// A CSV file that is written cell by cell, through one buffer.
pub struct Sheet {
    writer: csv::Writer<std::fs::File>,
    buffer: String,
}

/// What can stand in a cell.
pub trait Cell {
    fn write(&self, out: &mut String);
}

macro_rules! plain_cells {
    ($($number:ty),*) => {$(
        impl Cell for $number {
            fn write(&self, out: &mut String) {
                let _ = write!(out, "{self}");
            }
        }
    )*};
}
plain_cells!(u8, i32, u32, i64, u64, usize, bool);

impl Cell for &str {
    fn write(&self, out: &mut String) {
        out.push_str(&cell(self));
    }
}

impl Cell for f64 {
    fn write(&self, out: &mut String) {
        super::text::number(*self).write(out);
    }
}

impl Cell for Value {
    fn write(&self, out: &mut String) {
        match self {
            Self::Null => (),
            Self::String(text) => text.as_str().write(out),
            other => drop(write!(out, "{other}")),
        }
    }
}

/// In seconds, to the millisecond. What came before 0s is written as 0.
impl Cell for Time {
    fn write(&self, out: &mut String) {
        let millis = (self.0.max(0) + 500_000) / 1_000_000;
        let _ = if millis % 1_000 == 0 {
            write!(out, "{}", millis / 1_000)
        } else {
            write!(out, "{}.{:03}", millis / 1_000, millis % 1_000)
        };
    }
}

impl<T: Cell> Cell for Option<T> {
    fn write(&self, out: &mut String) {
        self.iter().for_each(|value| value.write(out));
    }
}

impl Sheet {
    pub fn file<'a>(
        name: &str,
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl FnOnce(&mut Self) -> io::Result<()> + Send + 'a,
    ) -> File<'a> {
        let header: Vec<String> = header.into_iter().map(Into::into).collect();
        File::new(name, move |path| {
            let mut sheet = Self {
                writer: csv::WriterBuilder::new().buffer_capacity(1 << 16).from_path(path)?,
                buffer: String::new(),
            };
            sheet.cells(header.iter().map(String::as_str))?.row(&[])?;
            rows(&mut sheet)?;
            sheet.writer.flush()
        })
    }

    fn put(&mut self, cell: &dyn Cell) -> io::Result<()> {
        self.buffer.clear();
        cell.write(&mut self.buffer);
        Ok(self.writer.write_field(&self.buffer)?)
    }

    pub fn cells(&mut self, cells: impl IntoIterator<Item = impl Cell>) -> io::Result<&mut Self> {
        cells.into_iter().try_for_each(|cell| self.put(&cell)).map(|()| self)
    }

    /// These cells end the row.
    pub fn row(&mut self, cells: &[&dyn Cell]) -> io::Result<()> {
        cells.iter().try_for_each(|cell| self.put(*cell))?;
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    pub fn figures(&mut self, value: impl Fn(Figure) -> f64) -> io::Result<&mut Self> {
        self.cells(Figure::VARIANTS.iter().map(|figure| stored(*figure, value(*figure))))
    }
}

pub fn figure_names() -> impl Iterator<Item = String> {
    Figure::VARIANTS.iter().map(Figure::to_string)
}

pub fn object_of(event: &Event, scenario: &Scenario, detail: &Detail) -> String {
    let named =
        |namespace: &str, rest: String| if namespace == "default" { rest } else { format!("{namespace}/{rest}") };
    match event.subject {
        Subject::Pod(id) => {
            named(&scenario.templates[detail.pods[id].template].namespace, format!("pod/{}", detail.pods[id].name))
        }
        Subject::Workload(id) => scenario.workloads[id].title.clone(),
        Subject::ReplicaSet(id, template) => named(
            &scenario.workloads[id].namespace,
            format!("replicaset/{}-{}", scenario.workloads[id].name, scenario.templates[template].hash),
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
    let timeline = Sheet::file(
        "timeline.csv",
        columns("time,workload,desired,current,updated,ready,available,pending,terminating"),
        |sheet| {
            detail.timeline.iter().try_for_each(|(time, id, counts)| {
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
            })
        },
    );
    let pod_columns = columns(
        "pod,workload,revision,node,created,scheduled,started,ready,deleted,sigterm,exited,gone,\
         exit_code,reason,restarts",
    );
    let pods = Sheet::file("pods.csv", pod_columns, |sheet| {
        detail.pods.iter().try_for_each(|pod| pod_row(sheet, pod, scenario))
    });
    let events = Sheet::file("events.csv", columns("time,type,reason,object,message,count"), |sheet| {
        detail.events.iter().try_for_each(|event| {
            sheet.row(&[
                &event.time,
                &event.reason.kind(),
                &<&str>::from(event.reason),
                &object_of(event, scenario, detail).as_str(),
                &&*event.message,
                &event.count,
            ])
        })
    });
    let nodes = Sheet::file(
        "nodes.csv",
        columns("time,node,pool,zone,state,pods,cpu_requests,cpu_allocatable,memory_requests,memory_allocatable"),
        |sheet| {
            detail.nodes.iter().try_for_each(|row| {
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
            })
        },
    );
    let kinds = Failure::NAMES.map(|kind| format!("failed_{kind}"));
    let traffic_columns =
        columns("time,service,requests,failed,p50_ms,p99_ms,old_version,new_version").map(String::from).chain(kinds);
    let traffic = Sheet::file("traffic.csv", traffic_columns, |sheet| {
        detail.traffic.iter().try_for_each(|row| {
            let latencies = [row.p50_ms, row.p99_ms].map(|latency| stored(Figure::P50Ms, latency));
            sheet
                .cells([row.time])?
                .cells([scenario.served[row.served].as_str()])?
                .cells([row.requests, row.failed.iter().sum()])?;
            sheet.cells(latencies)?.cells([row.old_version, row.new_version])?.cells(row.failed)?.row(&[])
        })
    });
    vec![timeline, pods, events, nodes, traffic]
}
