//! A pod as requests meet it.

use std::collections::VecDeque;

use crate::{
    model::{Cause, Exit, Failure, ProbeKind, ProgramId, Role, TemplateId, Time},
    sim::{
        cluster::{PodChange, PodId},
        context::Context,
        process::{Process, Server, quota},
    },
};

pub(super) const NO_CONNECTION: u32 = u32::MAX;

/// What is known of a request while it is open.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub(super) start: Time,
    /// Connection, route and outcome. As two plain words a ticket moves in registers, and not through the stack.
    packed: u64,
}

impl Ticket {
    pub(super) fn new(start: Time, route: usize, connection: u32) -> Self {
        Self { start, packed: u64::from(connection) << 32 | (route as u64) << 1 }
    }

    pub(super) fn connection(self) -> u32 {
        (self.packed >> 32) as u32
    }

    /// Within its group.
    pub(super) fn route(self) -> usize {
        self.packed as u32 as usize >> 1
    }

    /// Whether its reply will be an error.
    pub(super) fn fails(self) -> bool {
        self.packed & 1 == 1
    }

    pub(super) fn failing_if(self, fails: bool) -> Self {
        Self { packed: self.packed | u64::from(fails), ..self }
    }
}

/// How all the open requests end at once.
pub(super) type Cut = (Failure, Cause);

pub(super) struct Backend {
    pub(super) server: Server<Ticket>,
    /// New requests are served from `opens` until `answers_until`; `obstacle` tells about any others.
    pub(super) opens: Time,
    pub(super) answers_until: Time,
    closes: Time,
    pub(super) main: Process,
    pub(super) program: ProgramId,
    pub(super) template: TemplateId,
    pub(super) group: u32,
    /// Grows with each start of the main container or a proxy; connections do not outlive it.
    pub(super) life: u32,
    /// Requests that a hung program took, and never answers.
    pub(super) stuck: VecDeque<Ticket>,
    /// Why its address does not answer, if it does not.
    silence: Option<Cause>,
    stopping: bool,
    /// Its readiness probe has seen it listen, so that requests come early only after a restart.
    probed: bool,
    shares_workers: bool,
}

pub(super) enum Obstacle {
    Refusal(Cause),
    Silence(Cause),
    Hang,
}

impl Backend {
    pub(super) fn new(template: TemplateId, group: u32) -> Self {
        Self {
            server: Server::new(Time::ZERO, 1, 1, 0),
            opens: Time::NEVER,
            answers_until: Time::NEVER,
            closes: Time::NEVER,
            main: Process::NONE,
            program: ProgramId(0),
            template,
            group,
            life: 0,
            stuck: VecDeque::new(),
            silence: None,
            stopping: false,
            probed: false,
            shares_workers: false,
        }
    }

    /// The server must have been advanced to now.
    pub(super) fn follow(&mut self, cx: &Context, id: PodId, change: PodChange) -> Option<Cut> {
        let (template, pod) = (cx.template(id), &cx.cluster.pods[id]);
        let program = |index: usize| &cx.scenario.programs[template.containers[index].program];
        let on_path = |index: usize| {
            index == template.main || program(index).proxy && template.containers[index].role != Role::Init
        };
        (self.template, self.stopping) = (pod.template, !pod.is_active());
        if let PodChange::Ended(_) = change {
            return Some((Failure::Reset, Cause::CutBySigkill));
        }
        let processes = cx.cluster.processes.get(id)?;
        let main = processes[template.main];
        let mut cut = None;
        match change {
            PodChange::Started(index) if usize::from(index) == template.main => {
                let (own, container) = (program(template.main), template.main_container());
                self.server = Server::new(cx.now, own.threads, own.workers, own.backlog);
                (self.program, self.shares_workers) = (container.program, own.probes_share_workers);
                self.probed = container.probe(ProbeKind::Readiness).is_some();
                self.life += 1;
            }
            PodChange::Exited(index) if on_path(index.into()) => {
                let cause = match processes[usize::from(index)].exit {
                    _ if usize::from(index) != template.main => Cause::CutByProxyExit,
                    _ if main.hangs <= cx.now => Cause::Hung,
                    Exit::Killed => Cause::CutBySigkill,
                    Exit::Terminated => Cause::CutAtSigterm,
                    Exit::Completed | Exit::Crashed | Exit::OomKilled => Cause::CutByCrash,
                };
                (cut, self.life) = (Some((Failure::Reset, cause)), self.life + 1);
            }
            PodChange::Unplugged => self.silence = Some(Cause::SentToStoppingPod),
            // Until the kubelet hears of it, a container that its requests killed stays dead.
            _ if !self.main.alive && self.main.started == main.started => return None,
            _ => (),
        }
        self.main = main;
        self.server.constrain(cx.now, quota(main.limits.cpu), main.share.into());
        (self.opens, self.closes, self.answers_until) = (Time::ZERO, Time::NEVER, Time::NEVER);
        for (_, process) in processes.iter().enumerate().filter(|(index, _)| on_path(*index)) {
            self.opens =
                self.opens.max(if process.alive && self.silence.is_none() { process.listens } else { Time::NEVER });
            self.closes = self.closes.min(process.closes);
            self.answers_until = self.answers_until.min(process.closes).min(process.hangs);
        }
        cut
    }

    pub(super) fn set_powered(&mut self, powered: bool) -> Cut {
        self.silence = (!powered).then_some(Cause::SentToDeadNode);
        self.life += u32::from(powered);
        (self.opens, self.main.alive) = (Time::NEVER, false);
        (Failure::Timeout, Cause::SentToDeadNode)
    }

    pub(super) fn run_out_of_memory(&mut self) -> Cut {
        (self.opens, self.main.alive, self.life) = (Time::NEVER, false, self.life + 1);
        (Failure::Reset, Cause::CutByCrash)
    }

    /// Whether a connection from this life of it is still open, as far as its client knows.
    pub(super) fn keeps_connection(&self, life: u32, now: Time) -> bool {
        life == self.life && (now < self.closes || self.silence == Some(Cause::SentToDeadNode))
    }

    #[cold]
    pub(super) fn obstacle(&self, now: Time) -> Obstacle {
        let main_accepts = self.main.alive && (self.main.listens..self.main.closes).contains(&now);
        match self.silence {
            Some(cause) => Obstacle::Silence(cause),
            None if (self.opens..self.closes).contains(&now) => Obstacle::Hang,
            None if self.stopping && main_accepts => Obstacle::Refusal(Cause::CutByProxyExit),
            None if self.stopping => Obstacle::Refusal(Cause::SentToStoppingPod),
            None if main_accepts || self.main.alive && now < self.main.listens && !self.probed => {
                Obstacle::Refusal(Cause::SentBeforeListening)
            }
            None => Obstacle::Refusal(Cause::SentToCrashedPod),
        }
    }

    pub(super) fn delays_probe(&self, now: Time, timeout: Time) -> bool {
        self.server.delays_probe(now, timeout, self.shares_workers)
    }
}
