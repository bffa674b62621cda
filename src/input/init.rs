//! A commented scenario that holds what was assumed for bare manifests.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;

use super::{
    assume,
    document::{flow, to_yaml},
    error::InputError,
    field::Field,
    object::as_manifest,
    project::Project,
    spec::API_VERSION,
};

fn list(items: &[Value], indent: &str) -> String {
    if items.is_empty() {
        " []".into()
    } else {
        items.iter().map(|item| format!("\n{indent}- {}", flow(item))).collect()
    }
}

/// `path` as seen from `folder`.
fn seen_from(folder: Option<&Path>, path: &Path) -> String {
    let relative = || {
        pathdiff::diff_paths(std::path::absolute(path).ok()?, std::path::absolute(folder?.join(".")).ok()?)
            .filter(|_| path.is_relative())
    };
    relative().unwrap_or_else(|| path.into()).display().to_string()
}

impl Project {
    /// `folder` is where the text will be saved, if that is known.
    pub(crate) fn starter(&self, folder: Option<&Path>) -> Result<String, InputError> {
        let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
        if self.has_scenario() || self.inputs.to.iter().any(is_stdin) {
            return Err(InputError::new("init takes manifests without a Scenario, and --to as files"));
        }
        let embeds = self.inputs.paths.iter().any(is_stdin);
        let manifests: Vec<Value> =
            self.inputs.paths.iter().filter(|_| !embeds).map(|path| seen_from(folder, path).into()).collect();
        let mut steps = self.spec["steps"].items().to_vec();
        if let Some(release) = steps.last_mut().filter(|_| self.release_step.is_some()) {
            release["run"] =
                assume::apply_line(self.inputs.to.iter().map(|path| seen_from(folder, path)).collect_vec().iter())
                    .into();
        }
        let (name, manifests) = (flow(self.spec.at("metadata.name")), flow(&manifests.into()));
        let (nodes, steps) = (list(&self.assumed.nodes, "    "), list(&steps, "  "));
        let (apps, traffic) = (list(&self.assumed.apps, "  "), list(&self.assumed.traffic, "  "));
        let objects = self.objects.values().filter(|object| embeds && object.key.kind != "Secret");
        let objects: String = objects.map(|object| format!("---\n{}", to_yaml(&as_manifest(object.value())))).collect();
        Ok(format!(
            "\
# The values here are assumed. Put in what you know: start-up times and load matter most.
apiVersion: {API_VERSION}
kind: Scenario
metadata:
  name: {name}
manifests: {manifests}

cluster:
  # Allocatable size. Pools also take taints, labels, price and autoscale: {{min, max, boot}}.
  nodes:{nodes}

# How each program behaves. A time may vary: {{median: 5s, p99: 12s}}. Other keys:
#   startupCpu, threads, workers, request: {{cpu, wait, errors}}, memory: {{base, startupPeak, leak}},
#   onSigterm (drain, exit or ignore), shutdown, pull
apps:{apps}

# Also: timeout, retries, connections (keep-alive), via (kube-proxy, ingress-nginx or aws-alb).
traffic:{traffic}

# Any kubectl line, or failNode, failZone or restoreNode.
steps:{steps}

# A missed expectation makes the exit status 1.
# expect:
#   - failed_requests == 0
#   - p95(rollout_seconds) <= 2m
{objects}"
        ))
    }
}
