//! Services, and the templates that each selects.

use serde_json::Value;

use super::Build;
use crate::{
    input::{
        field::Field,
        object::{Key, Object},
    },
    model::{NoteKind, Role, Selector, Service, ServiceId, TemplateIndex, Ustr, ustr, with_ids},
};

pub fn add(build: &mut Build) {
    let stored = build.stored("Service");
    let index = TemplateIndex::new(&build.scenario.templates);
    let service = |(object, value, exists): &(Object, Value, _)| {
        // Argo Rollouts writes this label itself.
        let mut labels = value.at("spec.selector").labels();
        labels.set(ustr("rollouts-pod-template-hash"), None);
        let selector = Some(Selector::exactly(&labels)).filter(|selector| !selector.0.is_empty());
        let templates = selector
            .as_ref()
            .map(|selector| index.matching(Some(&[object.key.namespace]), selector).collect())
            .unwrap_or_default();
        let (Key { namespace, name, .. }, publishes_unready) =
            (object.key, value.at("spec.publishNotReadyAddresses").is_true());
        Service { origin: object.origin, exists: *exists, namespace, name, selector, publishes_unready, templates }
    };
    build.scenario.services = stored.iter().map(service).collect();
    for (id, (object, value, _)) in with_ids::<ServiceId, _>(&stored) {
        build.services.entry(object.key).or_default().push(id);
        let service = &build.scenario.services[id];
        for template in &service.templates {
            let template = &mut build.scenario.templates[*template];
            let is_target = |port: &Value, (number, name): &(i32, Ustr)| {
                port["targetPort"] == *number || port["targetPort"] == name.as_str()
            };
            let owner = |port: &Value| {
                template.containers.iter().position(|container| {
                    container.role == Role::App && container.ports.iter().any(|own| is_target(port, own))
                })
            };
            template.main = value
                .at("spec.ports")
                .items()
                .iter()
                .find_map(owner)
                .filter(|_| template.services.is_empty())
                .unwrap_or(template.main);
            template.services.push(id);
        }
        if let Some(selector) =
            service.selector.as_ref().filter(|_| service.templates.is_empty() && build.project.focus.is_empty())
        {
            let text = format!("its selector ({selector}) matches no pod in the input, so every request to it fails");
            build.note_on(NoteKind::Warning, object, "spec.selector", &text);
        }
    }
}
