//! What each request asks of the program that serves it.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::BATCH;
use crate::model::{Program, ProgramId, Time};

#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub(super) cpu: Time,
    pub(super) wait: Time,
    pub(super) fails: bool,
}

/// Demands on one program that were drawn ahead.
struct Stock {
    program: ProgramId,
    taken: usize,
    cpu: [Time; BATCH],
    wait: [Time; BATCH],
    fails: [bool; BATCH],
}

/// Of one route.
pub(super) struct Demands {
    rng: ChaCha8Rng,
    stocks: Vec<Stock>,
}

impl Demands {
    pub(super) fn new(rng: ChaCha8Rng) -> Self {
        Self { rng, stocks: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn next(&mut self, id: ProgramId, programs: &[Program]) -> Demand {
        let stock = match self.stocks.iter_mut().find(|stock| stock.program == id) {
            Some(stock) => stock,
            None => self.stocks.push_mut(Stock::new(id)),
        };
        let at = stock.taken % BATCH;
        if at == 0 {
            stock.refill(&programs[id.0 as usize], &mut self.rng);
        }
        stock.taken += 1;
        Demand { cpu: stock.cpu[at], wait: stock.wait[at], fails: stock.fails[at] }
    }
}

impl Stock {
    #[cold]
    fn new(program: ProgramId) -> Self {
        Self { program, taken: 0, cpu: [Time::ZERO; BATCH], wait: [Time::ZERO; BATCH], fails: [false; BATCH] }
    }

    #[inline(never)]
    fn refill(&mut self, program: &Program, rng: &mut ChaCha8Rng) {
        program.request_cpu.fill_times(rng, &mut self.cpu);
        program.request_wait.fill_times(rng, &mut self.wait);
        if program.error_rate > 0.0 {
            self.fails.fill_with(|| rng.random::<f64>() < program.error_rate);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn each_program_keeps_its_own_costs_and_errors() {
        let program = |millis, error_rate| Program {
            request_cpu: Time::millis(millis).into(),
            request_wait: Time::millis(10 * millis).into(),
            error_rate,
            ..Program::default()
        };
        let (programs, mut demands) = ([program(1, 0.0), program(2, 0.25)], Demands::new(ChaCha8Rng::seed_from_u64(1)));
        let mut errors = [0, 0];
        for index in (0..2).cycle().take(8_000) {
            let Demand { cpu, wait, fails } = demands.next(index.into(), &programs);
            assert_eq!((cpu, wait), (Time::millis(index as i64 + 1), cpu * 10));
            errors[index] += u32::from(fails);
        }
        assert!(errors[0] == 0 && (900..1_100).contains(&errors[1]), "{errors:?}");
    }
}
