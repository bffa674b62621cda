//! One entry of `apps`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Amount, Growth, Measured, OrNever, Share, Span, Varying};
use crate::{
    input::error::{Checked, require},
    model::{Distribution, OnSigterm, Program, limits},
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct App {
    /// `web` matches any tag and registry, `web:v2` that tag alone, and `*` is a wildcard.
    pub image: String,
    /// On a node that lacks the image; `never` fails.
    pull: Option<OrNever>,
    /// Wall time before it listens.
    startup: Option<Varying<Span>>,
    /// CPU time before it listens, spread over `threads`.
    startup_cpu: Option<Varying<Span>>,
    /// Requests on a core at once; 1 by default.
    threads: Option<u32>,
    /// Requests in service at once; 1000 by default.
    workers: Option<u32>,
    /// Requests that may wait for a worker; 4096 by default.
    backlog: Option<u32>,
    #[serde(default)]
    request: Request,
    #[serde(default)]
    warmup: Warmup,
    /// Used without any request.
    idle_cpu: Option<Amount>,
    #[serde(default)]
    memory: Memory,
    /// Whether a probe waits for a worker.
    probes_share_workers: Option<bool>,
    /// Whether every request also passes through this container.
    proxy: Option<bool>,
    on_sigterm: Option<OnSigterm>,
    /// With `drain`: how long it goes on accepting.
    serve_after_sigterm: Option<Varying<Span>>,
    /// With `drain`: from the last open request until it exits.
    shutdown: Option<Varying<Span>>,
    /// How long a preStop or postStart hook takes that is not a sleep.
    hook: Option<Varying<Span>>,
    /// It exits with 1 this long after each start.
    crash_after: Option<OrNever>,
    /// It exits with 0 this long after each start.
    finish_after: Option<OrNever>,
    /// From then on, readiness probes fail.
    unready_after: Option<OrNever>,
    /// From then on, probes and requests get no answer.
    hang_after: Option<OrNever>,
}

/// CPU time, then idle time, then the reply.
#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Request {
    cpu: Option<Varying<Span>>,
    wait: Option<Varying<Span>>,
    /// The share of replies that are 5xx.
    errors: Option<Share>,
}

/// Request CPU is multiplied for a time after it listens.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
struct Warmup {
    r#for: Option<Varying<Span>>,
    cpu_factor: Option<f64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
struct Memory {
    base: Option<Varying<Amount>>,
    /// Holds until it listens.
    startup_peak: Option<Varying<Amount>>,
    leak: Option<Varying<Growth>>,
    /// For each open request.
    per_request: Option<Varying<Amount>>,
}

fn set<T>(target: &mut T, value: Option<T>) {
    value.into_iter().for_each(|value| *target = value);
}

fn drawn<T: Measured>(value: &Option<Varying<T>>) -> Option<Distribution> {
    value.as_ref().map(|value| value.0.clone())
}

impl App {
    pub fn plain_program() -> Program {
        Program {
            pull: Some(Distribution::default()),
            threads: 1,
            workers: 1_000,
            backlog: 4_096,
            warmup_factor: 1.0,
            ..Program::default()
        }
    }

    pub fn check(&self) -> Checked {
        let rule = format!("must be from 1 to {}", limits::OPEN_REQUESTS);
        for (key, count) in
            [("threads", self.threads), ("workers", self.workers), ("backlog", self.backlog.map(|count| count.max(1)))]
        {
            require(count.is_none_or(|count| (1..=limits::OPEN_REQUESTS).contains(&count)), key, &rule)?;
        }
        require(
            self.warmup.cpu_factor.is_none_or(|factor| (0.0..=1e6).contains(&factor)),
            "warmup.cpuFactor",
            "must be from 0 to 1000000",
        )
    }

    pub fn write_over(&self, program: &mut Program) {
        let sometime = |value: &Option<OrNever>| value.as_ref().map(|value| value.0.clone());
        set(&mut program.pull, sometime(&self.pull));
        set(&mut program.startup, drawn(&self.startup));
        set(&mut program.startup_cpu, drawn(&self.startup_cpu));
        set(&mut program.threads, self.threads);
        set(&mut program.workers, self.workers);
        set(&mut program.backlog, self.backlog);
        set(&mut program.request_cpu, drawn(&self.request.cpu));
        set(&mut program.request_wait, drawn(&self.request.wait));
        set(&mut program.error_rate, self.request.errors.as_ref().map(|share| share.0));
        set(&mut program.warmup, drawn(&self.warmup.r#for));
        set(&mut program.warmup_factor, self.warmup.cpu_factor);
        set(&mut program.idle_cpu, self.idle_cpu.as_ref().map(|cores| cores.0.millis() as f64 / 1e3));
        set(&mut program.base_memory, drawn(&self.memory.base));
        set(&mut program.startup_peak, drawn(&self.memory.startup_peak));
        set(&mut program.leak, drawn(&self.memory.leak));
        set(&mut program.memory_per_request, drawn(&self.memory.per_request));
        set(&mut program.probes_share_workers, self.probes_share_workers);
        set(&mut program.proxy, self.proxy);
        set(&mut program.on_sigterm, self.on_sigterm);
        set(&mut program.serve_after_sigterm, drawn(&self.serve_after_sigterm));
        set(&mut program.shutdown, drawn(&self.shutdown));
        set(&mut program.hook, drawn(&self.hook).map(Some));
        set(&mut program.crash_after, sometime(&self.crash_after));
        set(&mut program.finish_after, sometime(&self.finish_after));
        set(&mut program.unready_after, sometime(&self.unready_after));
        set(&mut program.hang_after, sometime(&self.hang_after));
    }
}

/// The image without its tag and digest.
pub fn repository(image: &str) -> &str {
    let named = image.split('@').next().unwrap_or_default();
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |(repository, _)| repository)
}

/// An image in the forms that a pattern may name it by.
pub struct ImageNames(Vec<String>);

impl ImageNames {
    pub fn of(image: &str) -> Self {
        let (named, bare) = (image.split('@').next().unwrap_or_default(), repository(image));
        let tagged = if image == bare { format!("{bare}:latest") } else { named.into() };
        let endings = |form: &str| {
            std::iter::once(0)
                .chain(form.match_indices('/').map(|(at, _)| at + 1))
                .map(|at| form[at..].to_owned())
                .collect::<Vec<_>>()
        };
        Self([image, &tagged, bare].into_iter().flat_map(endings).collect())
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }

    pub fn fit(&self, pattern: &str) -> bool {
        let wildcard = pattern.contains('*').then(|| wildmatch::WildMatch::new(pattern));
        self.0.iter().any(|name| wildcard.as_ref().map_or(name == pattern, |wildcard| wildcard.matches(name)))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_match_by_name_tag_and_wildcard() {
        let names = super::ImageNames::of("example.test:5000/shop/web:v2@sha256:ab");
        for pattern in ["web", "web:v2", "shop/web", "example.test:5000/shop/web", "*", "w*:v*"] {
            assert!(names.fit(pattern), "{pattern}");
        }
        for pattern in ["web:v1", "we", "eb", "shop", "api*"] {
            assert!(!names.fit(pattern), "{pattern}");
        }
    }
}
