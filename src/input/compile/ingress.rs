//! Where an Ingress sends a request.

use serde_json::Value;

use crate::{
    input::{
        error::{Checked, Fault, require},
        field::Field,
        object::Key,
    },
    model::Via,
};

pub struct Ingress<'i> {
    pub key: Key,
    rules: Vec<Rule<'i>>,
    pub via: Via,
}

#[derive(Default)]
struct Rule<'i> {
    /// Empty for any.
    host: &'i str,
    /// `None` for the default backend.
    path: Option<&'i str>,
    path_type: &'i str,
    service: &'i str,
}

impl<'i> Ingress<'i> {
    pub fn new(key: Key, value: &'i Value) -> Self {
        let service = |backend: &'i Value| backend.at("service.name").as_str();
        let of_host = |rule: &'i Value| {
            rule.at("http.paths").items().iter().filter_map(move |entry| {
                let (host, path, path_type) = (rule["host"].text(), entry["path"].text(), entry["pathType"].text());
                Some(Rule { host, path: Some(path), path_type, service: service(&entry["backend"])? })
            })
        };
        let default = service(value.at("spec.defaultBackend")).map(|service| Rule { service, ..Rule::default() });
        let rules = value.at("spec.rules").items().iter().flat_map(of_host).chain(default).collect();
        Self { key, rules, via: via(value) }
    }

    pub fn services(&self) -> impl Iterator<Item = Key> {
        self.rules.iter().map(|rule| self.service_of(rule))
    }

    fn service_of(&self, rule: &Rule) -> Key {
        Key::new("Service", self.key.namespace, rule.service)
    }

    /// That of the closest rule.
    pub fn service_for(&self, host: Option<&str>, path: Option<&str>) -> Checked<Key> {
        let path = path.unwrap_or("/");
        let fitting: Vec<_> = self.rules.iter().filter(|rule| rule.fits_host(host) && rule.fits_path(path)).collect();
        let best = fitting.iter().max_by_key(|rule| rule.closeness()).ok_or_else(|| {
            Fault::new("path", format!("no rule of {} takes {}{path}", self.key, host.unwrap_or_default()))
        })?;
        let agrees = |other: &&Rule| other.host.is_empty() || other.host == best.host || other.service == best.service;
        require(host.is_some() || fitting.iter().all(agrees), "host", "is needed: the Ingress has several")?;
        Ok(self.service_of(best))
    }
}

impl Rule<'_> {
    fn fits_host(&self, host: Option<&str>) -> bool {
        host.is_none_or(|host| match self.host.strip_prefix("*.") {
            Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
            None => self.host.is_empty() || host.eq_ignore_ascii_case(self.host),
        })
    }

    fn fits_path(&self, path: &str) -> bool {
        self.path.is_none_or(|pattern| match self.path_type {
            "Exact" => pattern == path,
            "Prefix" => path
                .strip_prefix(pattern.trim_end_matches('/'))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
            _ => path.starts_with(pattern.split(['*', '(']).next().unwrap_or_default().trim_end_matches(['.', '/'])),
        })
    }

    fn closeness(&self) -> impl Ord + use<> {
        (!self.host.is_empty(), !self.host.starts_with('*'), self.path.map(str::len), self.path_type == "Exact")
    }
}

fn via(ingress: &Value) -> Via {
    let annotations = ingress.at("metadata.annotations");
    match ingress.at("spec.ingressClassName").as_str().unwrap_or(annotations["kubernetes.io/ingress.class"].text()) {
        // Without IP targets, the balancer sends to node ports.
        "alb" if annotations["alb.ingress.kubernetes.io/target-type"] != "ip" => Via::KubeProxy,
        "alb" => Via::AwsAlb,
        _ => Via::IngressNginx,
    }
}
