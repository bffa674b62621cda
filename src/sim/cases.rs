//! Rows from Kubernetes' and Argo Rollouts' own unit tests, for table tests.

use serde_json::Value;

use crate::model::{Bounds, Portion};

fn group(file: &str, key: &str, name: &str) -> Vec<Value> {
    let all: Value =
        serde_json::from_str(&std::fs::read_to_string(format!("tests/reference/{file}")).unwrap()).unwrap();
    let cases =
        all.list("groups").iter().find(|group| group[key] == name).expect("a known group").list("cases").to_vec();
    assert!(!cases.is_empty());
    cases
}

/// Each row's name, input and expected output.
pub fn controller_cases(function: &str) -> impl Iterator<Item = (Value, Value, Value)> {
    let rows = group("controller-cases.json", "function", function).into_iter();
    rows.map(|mut row| (row["name"].take(), row["input"].take(), row["expected"].take()))
}

pub fn scheduler_cases(name: &str) -> Vec<Value> {
    group("scheduler-cases.json", "group", name)
}

/// Null and absent fields read as zero.
pub trait Fields {
    fn int(&self, key: &str) -> i64;
    fn list(&self, key: &str) -> &[Value];
    fn portion(&self, key: &str) -> Portion;

    fn count(&self, key: &str) -> u32 {
        self.int(key) as u32
    }

    fn ints(&self, key: &str) -> Vec<i64> {
        self.list(key).iter().map(|item| item.as_i64().unwrap()).collect()
    }

    fn bounds(&self) -> Bounds {
        Bounds { surge: self.portion("max_surge"), unavailable: self.portion("max_unavailable") }
    }
}

impl Fields for Value {
    fn int(&self, key: &str) -> i64 {
        self[key].as_i64().unwrap_or(0)
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().unwrap()
    }

    fn portion(&self, key: &str) -> Portion {
        let percent = self[key].as_str().map(|text| text.trim_end_matches('%').parse().unwrap());
        percent.map_or(Portion::Count(self.count(key)), Portion::Percent)
    }
}
