//! The baseline for requests: Poisson arrivals at random single servers, on simcore. It has no rollout and no
//! percentiles.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use simcore::{Event, EventHandler, Simulation, SimulationContext};

pub const RATE: u32 = 4_000;
pub const SECONDS: u32 = 500;
pub const SERVERS: usize = 20;
const MEAN_WORK: f64 = 0.002;

#[derive(Clone, serde::Serialize)]
enum Message {
    Arrival,
    Reply(usize),
}

struct Queues {
    context: SimulationContext,
    /// When each open request began.
    open: Vec<VecDeque<f64>>,
    replies: f64,
    latency: f64,
}

impl Queues {
    fn send_after(&self, message: Message, mean: f64) {
        self.context.emit_self(message, -mean * (1.0 - self.context.rand()).ln());
    }
}

impl EventHandler for Queues {
    fn on(&mut self, event: Event) {
        let (server, starts_work) = match event.data.downcast_ref() {
            Some(&Message::Reply(server)) => {
                self.latency += event.time - self.open[server].pop_front().unwrap();
                self.replies += 1.0;
                (server, !self.open[server].is_empty())
            }
            _ => {
                let server = self.context.gen_range(0..SERVERS);
                self.open[server].push_back(event.time);
                self.send_after(Message::Arrival, 1.0 / f64::from(RATE));
                (server, self.open[server].len() == 1)
            }
        };
        if starts_work {
            self.send_after(Message::Reply(server), MEAN_WORK);
        }
    }
}

pub fn mean_latency() -> f64 {
    let mut simulation = Simulation::new(1);
    let queues = Queues {
        context: simulation.create_context("queues"),
        open: vec![VecDeque::new(); SERVERS],
        replies: 0.0,
        latency: 0.0,
    };
    queues.send_after(Message::Arrival, 0.0);
    let queues = Rc::new(RefCell::new(queues));
    simulation.add_handler("queues", queues.clone());
    simulation.step_until_time(SECONDS.into());
    let queues = queues.borrow();
    queues.latency / queues.replies
}
