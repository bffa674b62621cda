//! Streams of chance, keyed by seed, purpose and a stable name, so that variants meet the same luck.

use std::convert::Infallible;

use rand::{Rng, RngExt, SeedableRng, TryRng};
use rand_chacha::ChaCha8Rng;

use crate::model::Time;

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Phases, jitter and ties inside Kubernetes.
    Noise,
    Start,
    Stop,
    Shutdown,
    Arrivals,
    Serving,
    Routing,
}

pub fn stream(seed: u64, purpose: Purpose, name: [u64; 2]) -> ChaCha8Rng {
    let mut key = [0; 32];
    for (bytes, word) in key.chunks_exact_mut(8).zip([seed, purpose as u64, name[0], name[1]]) {
        bytes.copy_from_slice(&word.to_le_bytes());
    }
    ChaCha8Rng::from_seed(key)
}

/// A stream that costs nothing until it is drawn from; most behaviour is fixed, and never draws.
pub struct LazyStream {
    key: (u64, Purpose, [u64; 2]),
    stream: Option<ChaCha8Rng>,
}

impl LazyStream {
    pub fn new(seed: u64, purpose: Purpose, name: [u64; 2]) -> Self {
        Self { key: (seed, purpose, name), stream: None }
    }

    fn started(&mut self) -> &mut ChaCha8Rng {
        self.stream.get_or_insert_with(|| stream(self.key.0, self.key.1, self.key.2))
    }
}

impl TryRng for LazyStream {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.started().try_next_u32()
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.started().try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.started().try_fill_bytes(bytes)
    }
}

/// Uniform from zero up to `span`.
pub fn within(rng: &mut impl Rng, span: Time) -> Time {
    span.scaled(rng.random::<f32>().into())
}

/// Folds `part` into a stable name, the same on every platform.
pub fn mix(name: u64, part: u64) -> u64 {
    let product = u128::from(name ^ part.rotate_left(23) ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

pub fn name_of(text: &str) -> u64 {
    text.bytes().fold(0, |name, byte| mix(name, byte.into()))
}
