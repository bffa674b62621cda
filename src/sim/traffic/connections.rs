//! A client's keep-alive connections. Each stays with its pod until one side closes it.

use std::collections::VecDeque;

use super::backend::{NO_CONNECTION, Ticket};
use crate::{
    model::{Route, TemplateId, Time},
    sim::cluster::PodId,
};

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) pod: PodId,
    pub(super) template: TemplateId,
    pub(super) life: u32,
    pub(super) expires: Time,
}

#[derive(Clone, Default)]
struct Connection {
    link: Option<Link>,
    /// The start of the request that it carries.
    carries: Option<Time>,
}

pub(super) struct Pool {
    connections: Vec<Connection>,
    multiplexed: bool,
    /// Longest idle first.
    idle: VecDeque<u32>,
    /// The starts of requests that wait for a connection.
    pub(super) waiting: VecDeque<Time>,
    /// Requests on their connections, oldest first; some have ended.
    carried: VecDeque<(Time, u32)>,
}

impl Pool {
    pub(super) fn of(route: &Route) -> Option<Self> {
        route.connections.map(|count| Self {
            connections: vec![Connection::default(); count as usize],
            multiplexed: route.multiplexed,
            idle: (0..count).collect(),
            waiting: VecDeque::new(),
            carried: VecDeque::new(),
        })
    }

    pub(super) fn len(&self) -> u32 {
        self.connections.len() as u32
    }

    pub(super) fn link(&mut self, connection: u32) -> &mut Option<Link> {
        &mut self.connections[connection as usize].link
    }

    /// The start of the next waiting request that can have a connection now, and which.
    pub(super) fn dispatch(&mut self) -> Option<(Time, u32)> {
        let (start, connection) = (*self.waiting.front()?, self.idle.pop_front()?);
        self.waiting.pop_front();
        if self.multiplexed {
            self.idle.push_back(connection);
        } else {
            self.connections[connection as usize].carries = Some(start);
            self.carried.push_back((start, connection));
        }
        Some((start, connection))
    }

    /// The request has its answer, or has lost its connection.
    pub(super) fn release(&mut self, ticket: Ticket) {
        if ticket.connection() != NO_CONNECTION
            && self.connections[ticket.connection() as usize].carries.take_if(|start| *start == ticket.start).is_some()
        {
            self.idle.push_back(ticket.connection());
            self.forget_ended();
        }
    }

    fn forget_ended(&mut self) {
        while self
            .carried
            .pop_front_if(|(start, connection)| self.connections[*connection as usize].carries != Some(*start))
            .is_some()
        {}
    }

    pub(super) fn oldest_carried(&self) -> Time {
        self.carried.front().map_or(Time::NEVER, |(start, _)| *start)
    }

    /// A client that gives up on a request closes its connection.
    pub(super) fn close_oldest(&mut self) {
        if let Some((_, connection)) = self.carried.pop_front() {
            self.connections[connection as usize] = Connection::default();
            self.idle.push_back(connection);
            self.forget_ended();
        }
    }
}
