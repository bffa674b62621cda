//! Where pods go and which are taken, against the recorded `pods.csv`.

use itertools::Itertools;

use crate::support::{Row, Sandbox, repository, rows};

/// Most seeds must give a `view` that some recorded run has. Ties among nodes are broken by chance in both.
#[track_caller]
fn agrees<T: PartialEq + std::fmt::Debug>(case: &str, view: impl Fn(&[Row]) -> T) {
    let (folder, sandbox) = (repository("tests/recordings/control-plane").join(case), Sandbox::new());
    let recorded = [1, 2, 3].map(|run| view(&rows(&folder.join(format!("pods-{run}.csv")))));
    let simulate = |seed| {
        sandbox.ok(&format!(
            "run '{}' --seed {seed} --runs 1 --no-charts --no-findings --out out",
            folder.join("scenario.yaml").display()
        ));
        view(&sandbox.rows("out/pods.csv"))
    };
    let others = (1..=10).map(simulate).filter(|simulated| !recorded.contains(simulated)).collect_vec();
    assert!(others.len() <= 2, "{case}: {others:#?}\nrecorded: {recorded:#?}");
}

fn pool(pod: &Row) -> String {
    pod.text("node").trim_end_matches(char::is_numeric).into()
}

/// What each node holds at the end, with nodes of one pool taken as alike.
fn final_layout(pods: &[Row]) -> Vec<(String, Vec<String>)> {
    let by_node = pods.iter().filter(|pod| pod.text("deleted").is_empty()).into_group_map_by(|pod| pod.text("node"));
    by_node
        .values()
        .map(|pods| (pool(pods[0]), pods.iter().map(|pod| pod.text("workload").to_owned()).sorted().collect()))
        .sorted()
        .collect()
}

#[test]
fn pods_end_on_the_recorded_nodes() {
    for case in ["mixed-placement", "taints-and-affinity", "anti-affinity", "host-port", "daemonsets"] {
        agrees(case, final_layout);
    }
}

#[test]
fn zones_end_even_with_match_label_keys() {
    let zone = |pod: &Row| pod.text("node").rsplit('-').next().unwrap().parse::<usize>().unwrap() % 3;
    agrees("zone-spread-match-label-keys", |pods| {
        pods.iter().filter(|pod| pod.text("deleted").is_empty()).counts_by(zone).into_values().sorted().collect_vec()
    });
}

#[test]
fn a_scale_down_takes_its_victims_from_the_recorded_nodes() {
    agrees("scale-down-victims", |pods| {
        pods.iter()
            .filter(|pod| !pod.text("deleted").is_empty())
            .map(|pod| (pod.number("deleted").floor() as u32, pool(pod)))
            .sorted()
            .collect_vec()
    });
}

#[test]
fn preemption_takes_as_many_victims() {
    agrees("preemption", |pods| {
        pods.iter()
            .filter(|pod| !pod.text("deleted").is_empty())
            .map(|pod| pod.text("workload").to_owned())
            .sorted()
            .collect_vec()
    });
}

#[test]
fn a_stateful_set_is_replaced_in_the_recorded_order() {
    agrees("statefulset-partition", |pods| {
        let replaced = pods
            .iter()
            .filter(|pod| !pod.text("deleted").is_empty())
            .sorted_by(|a, b| a.number("deleted").total_cmp(&b.number("deleted")));
        replaced.map(|pod| pod.text("pod").to_owned()).collect_vec()
    });
}
