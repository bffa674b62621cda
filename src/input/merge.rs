//! Strategic merge, as `kubectl patch` and `kubectl apply` use it.

use serde_json::Value;

use super::field::{Field, FieldMut};

/// The field by which the items of a list are matched. Other lists are replaced whole.
fn merge_key(list: &str, item: &Value) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "schedulingGates" => Some("name"),
        "ports" if item["containerPort"].is_set() => Some("containerPort"),
        "ports" => Some("port"),
        "volumeMounts" => Some("mountPath"),
        "topologySpreadConstraints" => Some("topologyKey"),
        "hostAliases" => Some("ip"),
        _ => None,
    }
}

/// Writes `patch` over `live`, and removes from it what `previous` had and `patch` no longer has.
pub fn merge(live: &mut Value, previous: &Value, patch: &Value) {
    merge_field("", live, previous, patch);
}

fn merge_field(name: &str, live: &mut Value, previous: &Value, patch: &Value) {
    let key = patch.items().first().and_then(|item| merge_key(name, item));
    match (patch, key) {
        (Value::Object(_), _) => merge_map(name, live, previous, patch),
        (Value::Array(items), Some(key))
            if items.iter().all(|item| item["$patch"] != "replace" || item[key].is_set()) =>
        {
            *live = merge_list(key, live.take(), previous.items(), items);
        }
        (Value::Array(items), _) => *live = items.iter().filter(|item| item["$patch"].is_null()).cloned().collect(),
        _ => *live = patch.clone(),
    }
}

fn merge_map(name: &str, live: &mut Value, previous: &Value, patch: &Value) {
    if !live.is_object() || patch["$patch"] == "replace" {
        *live = serde_json::Map::new().into();
    }
    let Some(map) = live.as_object_mut() else { return };
    map.retain(|key, _| {
        patch.get(key).map_or(previous[key].is_null(), |value| value.is_set() && value["$patch"] != "delete")
    });
    if let Some(retained) = patch["$retainKeys"].as_array() {
        map.retain(|key, _| retained.iter().any(|kept| kept == key));
    }
    // `kubectl apply` keeps of a Deployment's strategy only the keys that the file has.
    if name == "strategy" && previous.is_set() {
        map.retain(|key, _| patch[key].is_set());
    }
    for (key, value) in
        patch.entries().filter(|(key, value)| !key.starts_with('$') && value.is_set() && value["$patch"] != "delete")
    {
        merge_field(key, live.child(key), &previous[key], value);
    }
}

fn merge_list(key: &str, mut live: Value, previous: &[Value], patch: &[Value]) -> Value {
    let mut rest = live.as_array_mut().map(std::mem::take).unwrap_or_default();
    let order: Vec<Value> = rest.iter().map(|item| item[key].clone()).collect();
    let mut merged = Vec::new();
    for item in patch {
        let is_same = |other: &Value| {
            other[key] == item[key] && (other["protocol"] == item["protocol"] || item["protocol"].is_null())
        };
        let mut target = rest.iter().position(is_same).map_or(Value::Null, |at| rest.remove(at));
        if item["$patch"] != "delete" {
            merge_map("", &mut target, previous.iter().find(|other| is_same(other)).unwrap_or(&Value::Null), item);
            merged.push(target);
        }
    }
    // Items that the patch does not name keep their place before those that followed them.
    let rank = |item: &Value| order.iter().position(|known| *known == item[key]);
    for item in rest.into_iter().filter(|item| previous.iter().all(|other| other[key] != item[key])) {
        merged.insert(merged.iter().position(|other| rank(other) > rank(&item)).unwrap_or(merged.len()), item);
    }
    merged.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_merges_containers_by_name_and_keeps_their_order() {
        let mut live =
            json!({"containers": [{"name": "app", "image": "a"}, {"name": "proxy", "image": "p", "args": ["x"]}]});
        merge(&mut live, &Value::Null, &json!({"containers": [{"name": "proxy", "image": "q", "args": null}]}));
        assert_eq!(live, json!({"containers": [{"name": "app", "image": "a"}, {"name": "proxy", "image": "q"}]}));
        merge(&mut live, &Value::Null, &json!({"containers": [{"name": "app", "$patch": "delete"}]}));
        assert_eq!(live, json!({"containers": [{"name": "proxy", "image": "q"}]}));
    }

    #[test]
    fn an_apply_removes_only_what_the_last_one_wrote() {
        let mut live = json!({"replicas": 7, "paused": true, "minReadySeconds": 5});
        merge(&mut live, &json!({"minReadySeconds": 5}), &json!({"paused": false}));
        assert_eq!(live, json!({"replicas": 7, "paused": false}));
    }
}
