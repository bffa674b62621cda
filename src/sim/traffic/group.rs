//! The loop that takes each request from its arrival to its end.

use std::{cmp::Reverse, collections::BinaryHeap};

use indexmap::IndexSet;
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{
    Backends,
    arrivals::Arrivals,
    backend::{Backend, Cut, NO_CONNECTION, Obstacle, Ticket},
    connections::{Link, Pool},
    demand::{Demand, Demands},
    endpoints::{Endpoints, Pacing},
    tally::Tally,
};
use crate::{
    model::{Cause, Failure, Program, Route, TemplateId, Time},
    sim::{
        chance::{self, Purpose},
        cluster::PodId,
        context::Context,
        process::Request,
    },
};

/// One route's clients.
struct Flow<'a> {
    route: &'a Route,
    arrivals: Arrivals<'a>,
    endpoints: Endpoints,
    pool: Option<Pool>,
    routing: ChaCha8Rng,
    demands: Demands,
}

pub(super) struct Group<'a> {
    flows: Vec<Flow<'a>>,
    programs: &'a Vec<Program>,
    pub(super) pods: IndexSet<PodId, FxBuildHasher>,
    pub(super) out_of_memory: Vec<(PodId, Time)>,
    /// Where requests can wait for a connection, replies must be seen in order: this has each pod's next event.
    replies: Option<BinaryHeap<Reverse<(Time, PodId)>>>,
    has_pools: bool,
    connected: bool,
}

impl Flow<'_> {
    /// When its oldest request that holds a connection times out.
    fn next_closing(&self) -> Time {
        self.pool.as_ref().map_or(Time::NEVER, |pool| pool.oldest_carried() + self.route.timeout)
    }

    fn end(&mut self, ticket: Ticket) {
        if let Some(pool) = &mut self.pool {
            pool.release(ticket);
        }
    }
}

impl<'a> Group<'a> {
    pub(super) fn new(cx: &Context<'a>, routes: &[usize]) -> Self {
        let flow = |index: &usize| {
            let route = &cx.scenario.routes[*index];
            let stream = |purpose| {
                chance::stream(cx.seed, purpose, [chance::name_of(&cx.scenario.served[route.served]), *index as u64])
            };
            let arrivals = Arrivals::new(&route.rate, stream(Purpose::Arrivals));
            Flow {
                route,
                arrivals,
                endpoints: Endpoints::default(),
                pool: Pool::of(route),
                routing: stream(Purpose::Routing),
                demands: Demands::new(stream(Purpose::Serving)),
            }
        };
        let flows: Vec<_> = routes.iter().map(flow).collect();
        let replies = flows.iter().any(|flow| flow.pool.is_some() && !flow.route.multiplexed).then(BinaryHeap::new);
        Self {
            has_pools: flows.iter().any(|flow| flow.pool.is_some()),
            flows,
            programs: &cx.scenario.programs,
            pods: IndexSet::default(),
            out_of_memory: Vec::new(),
            replies,
            connected: false,
        }
    }

    pub(super) fn relist(&mut self, cx: &mut Context, pods: &[PodId], mut pacing: Option<&mut Pacing>) {
        self.flows.iter_mut().for_each(|flow| flow.endpoints.relist(cx, flow.route, pods, pacing.as_deref_mut()));
    }

    /// Takes everything that happens before `until`.
    pub(super) fn advance(&mut self, until: Time, backends: &mut Backends, tally: &mut Tally) {
        if until > Time::ZERO && !std::mem::replace(&mut self.connected, true) {
            self.open_connections(backends);
        }
        loop {
            let firsts = self
                .flows
                .iter()
                .map(|flow| flow.arrivals.next.min(flow.endpoints.next_update()).min(flow.next_closing()));
            let Some((index, now)) = firsts.enumerate().min_by_key(|(_, time)| *time) else { return };
            let reply = self.replies.as_ref().and_then(|replies| replies.peek()).map(|first| first.0);
            if let Some((at, pod)) = reply.filter(|(at, _)| *at <= now && *at < until) {
                self.replies.as_mut().map(BinaryHeap::pop);
                if backends.get(pod).is_some_and(|backend| backend.server.next_event() == at) {
                    self.collect_replies(pod, at, backends, tally);
                }
                (0..self.flows.len()).for_each(|index| self.dispatch_waiting(index, at, backends, tally));
                continue;
            }
            if now >= until {
                return;
            }
            let alone = self.flows.len() == 1;
            let flow = &mut self.flows[index];
            flow.endpoints.apply_until(now);
            let closing = flow.next_closing();
            match &mut flow.pool {
                None => self.send_stretch(index, if alone { until } else { now + Time(1) }, backends, tally),
                Some(pool) => {
                    if closing <= now {
                        pool.close_oldest();
                    } else if flow.arrivals.next == now {
                        tally.begin(flow.route, now);
                        pool.waiting.push_back(now);
                        flow.arrivals.step();
                    }
                    self.dispatch_waiting(index, now, backends, tally);
                }
            }
        }
    }

    /// At 0s the clients are connected already, and have been for some part of their connections' age.
    fn open_connections(&mut self, backends: &Backends) {
        for Flow { route, endpoints, pool, routing, .. } in &mut self.flows {
            endpoints.apply_until(Time::ZERO);
            let Some(pool) = pool else { continue };
            for connection in 0..pool.len() {
                let expires = if route.connection_age.is_never() {
                    Time::NEVER
                } else {
                    chance::within(routing, route.connection_age)
                };
                let link = |(pod, template)| Some(Link { pod, template, life: backends.get(pod)?.life, expires });
                *pool.link(connection) = endpoints.pick(route.via, &[], routing).and_then(link);
            }
        }
    }

    /// Requests with a connection each, while the endpoints stay as they are.
    #[inline(never)]
    fn send_stretch(&mut self, index: usize, until: Time, backends: &mut Backends, tally: &mut Tally) {
        let (route, until) = (self.flows[index].route, until.min(self.flows[index].endpoints.next_update()));
        while let Some(now) = self.flows[index].arrivals.take_before(until) {
            tally.begin(route, now);
            self.send(Ticket::new(now, index, NO_CONNECTION), now, backends, tally);
        }
    }

    fn dispatch_waiting(&mut self, index: usize, now: Time, backends: &mut Backends, tally: &mut Tally) {
        while let Flow { route, pool: Some(pool), .. } = &mut self.flows[index] {
            while let Some(start) = pool.waiting.pop_front_if(|start| *start + route.timeout <= now) {
                tally.fail(route, start, None, Failure::Timeout, Cause::Overloaded);
            }
            let Some((start, connection)) = pool.dispatch() else { return };
            self.send(Ticket::new(start, index, connection), now, backends, tally);
        }
    }

    #[inline(always)]
    fn send(&mut self, ticket: Ticket, now: Time, backends: &mut Backends, tally: &mut Tally) {
        let flow = &mut self.flows[ticket.route()];
        if flow.pool.is_none()
            && let Some((pod, template)) = flow.endpoints.pick(flow.route.via, &[], &mut flow.routing)
        {
            return match backends.get_mut(pod).filter(|backend| backend.opens <= now && now < backend.answers_until) {
                Some(backend) => self.serve(pod, backend, ticket, now, tally),
                None => self.send_with_care(Some((pod, template)), ticket, now, backends, tally),
            };
        }
        self.send_with_care(None, ticket, now, backends, tally);
    }

    /// With connections, obstacles and retries.
    #[inline(never)]
    fn send_with_care(
        &mut self,
        mut target: Option<(PodId, TemplateId)>,
        ticket: Ticket,
        now: Time,
        backends: &mut Backends,
        tally: &mut Tally,
    ) {
        let Flow { route, endpoints, pool, routing, .. } = &mut self.flows[ticket.route()];
        let mut link = pool.as_mut().map(|pool| pool.link(ticket.connection()));
        if let Some(link) = &mut link {
            link.take_if(|open| {
                now >= open.expires
                    || !backends.get(open.pod).is_some_and(|backend| backend.keeps_connection(open.life, now))
            });
            target = link.map(|open| (open.pod, open.template));
        }
        let (mut tried, mut refusal) = (SmallVec::<[PodId; 4]>::new(), (None, Cause::NoEndpoints));
        while tried.len() <= route.retries as usize
            && let Some((pod, template)) = target.take().or_else(|| endpoints.pick(route.via, &tried, routing))
        {
            let Some(backend) = backends.get_mut(pod) else {
                return tally.lose(route, ticket.start, Some(template), Cause::SentToStoppingPod, now);
            };
            let obstacle = (now < backend.opens || now >= backend.answers_until).then(|| backend.obstacle(now));
            if let (None | Some(Obstacle::Hang), Some(link)) = (&obstacle, &mut link) {
                link.get_or_insert(Link { pod, template, life: backend.life, expires: now + route.connection_age });
            }
            match obstacle {
                None => return self.serve(pod, backend, ticket, now, tally),
                Some(Obstacle::Hang) => {
                    backend.stuck.push_back(ticket);
                    return self.expire_stuck(backend, now, tally);
                }
                Some(Obstacle::Silence(cause)) => {
                    // An HTTP/2 client's keep-alive pings find a dead connection out in about a request's time-out.
                    link.into_iter().flatten().for_each(|open| open.expires = open.expires.min(now + route.timeout));
                    return tally.lose(route, ticket.start, Some(template), cause, now);
                }
                Some(Obstacle::Refusal(cause)) => {
                    refusal = (Some(template), cause);
                    link.iter_mut().for_each(|link| **link = None);
                    tried.push(pod);
                }
            }
        }
        tally.fail(route, ticket.start, refusal.0, Failure::Refused, refusal.1);
        self.flows[ticket.route()].end(ticket);
    }

    fn expire_stuck(&mut self, backend: &mut Backend, now: Time, tally: &mut Tally) {
        let route = |ticket: Ticket| self.flows[ticket.route()].route;
        while let Some(ticket) = backend.stuck.pop_front_if(|ticket| ticket.start + route(*ticket).timeout <= now) {
            tally.fail(route(ticket), ticket.start, Some(backend.template), Failure::Timeout, Cause::Hung);
        }
    }

    #[inline(always)]
    fn serve(&mut self, pod: PodId, backend: &mut Backend, ticket: Ticket, now: Time, tally: &mut Tally) {
        let flow = &mut self.flows[ticket.route()];
        let (route, Demand { mut cpu, wait, fails }) = (flow.route, flow.demands.next(backend.program, self.programs));
        if now < backend.main.warm_at {
            cpu = cpu.scaled(self.programs[backend.program].warmup_factor);
        }
        // Connections and memory are held until a reply is taken.
        if self.has_pools || backend.main.per_request > 0.0 || !backend.server.advance_cpu_alone(now) {
            self.take_replies(backend, now, tally);
        }
        if !backend.server.accept(now, Request { cpu, wait, ticket: ticket.failing_if(fails) }) {
            return tally.lose(route, ticket.start, Some(backend.template), Cause::Overloaded, now);
        }
        let main = &backend.main;
        if main.per_request > 0.0
            && main.limits.memory > 0
            && main.memory(now, backend.server.in_service()) > main.limits.memory as f64
        {
            self.out_of_memory.push((pod, now));
            let cut = backend.run_out_of_memory();
            self.cut(pod, backend, cut, now, tally);
        }
        self.watch(pod, backend);
    }

    #[inline(always)]
    pub(super) fn watch(&mut self, pod: PodId, backend: &Backend) {
        if let Some(replies) = self.replies.as_mut().filter(|_| !backend.server.next_event().is_never()) {
            replies.push(Reverse((backend.server.next_event(), pod)));
        }
    }

    #[inline(always)]
    fn take_replies(&mut self, backend: &mut Backend, now: Time, tally: &mut Tally) {
        let template = backend.template;
        backend.server.advance(
            now,
            #[inline(always)]
            |ticket, at| {
                let flow = &mut self.flows[ticket.route()];
                tally.reply(flow.route, ticket, at, template);
                flow.end(ticket);
            },
        );
    }

    pub(super) fn collect_replies(&mut self, pod: PodId, now: Time, backends: &mut Backends, tally: &mut Tally) {
        if let Some(backend) = backends.get_mut(pod).filter(|backend| backend.server.next_event() <= now) {
            self.take_replies(backend, now, tally);
            self.watch(pod, backend);
        }
    }

    pub(super) fn collect_all(&mut self, now: Time, backends: &mut Backends, tally: &mut Tally) {
        for at in 0..self.pods.len() {
            self.collect_replies(self.pods[at], now, backends, tally);
        }
    }

    /// Ends every request that is open in the pod. After a `Timeout` their clients hear nothing, and go on waiting.
    pub(super) fn cut(
        &mut self,
        pod: PodId,
        backend: &mut Backend,
        (failure, cause): Cut,
        now: Time,
        tally: &mut Tally,
    ) {
        let (template, hung) = (Some(backend.template), backend.main.hangs <= now);
        let mut end = |ticket: Ticket| {
            let flow = &mut self.flows[ticket.route()];
            if ticket.start + flow.route.timeout <= now {
                return tally.fail(
                    flow.route,
                    ticket.start,
                    template,
                    Failure::Timeout,
                    if hung { Cause::Hung } else { Cause::Overloaded },
                );
            }
            if failure == Failure::Timeout {
                return tally.lose(flow.route, ticket.start, template, cause, now);
            }
            let pinned = flow.pool.is_some()
                && !flow.endpoints.is_ready(pod)
                && matches!(cause, Cause::CutAtSigterm | Cause::CutBySigkill);
            tally.fail(
                flow.route,
                ticket.start,
                template,
                failure,
                if pinned { Cause::CutOnPinnedConnection } else { cause },
            );
            flow.end(ticket);
        };
        backend.stuck.drain(..).for_each(&mut end);
        backend.server.abort(now, end);
        // Requests that wait may take the connections that this freed.
        self.replies.iter_mut().for_each(|replies| replies.push(Reverse((now, pod))));
    }

    pub(super) fn finish(&mut self, end: Time, backends: &mut Backends, tally: &mut Tally) {
        self.advance(end, backends, tally);
        self.collect_all(end, backends, tally);
        for pod in std::mem::take(&mut self.pods) {
            self.cut(pod, &mut backends[pod], (Failure::Timeout, Cause::Overloaded), end, tally);
        }
        for flow in &self.flows {
            for start in flow.pool.iter().flat_map(|pool| &pool.waiting) {
                tally.lose(flow.route, *start, None, Cause::Overloaded, end);
            }
        }
    }
}
