//! The sizes past which input is refused, or a run is given up.

use super::Time;

pub const INPUT_BYTES: u64 = 1 << 30;
pub const NESTING: usize = 100;
/// YAML nodes that aliases may add to one file.
pub const ALIAS_EXPANSION: usize = 1_000_000;
pub const NODES: usize = 50_000;
pub const PODS: u64 = 2_000_000;
pub const DURATION: Time = Time::seconds(366 * 86_400);
pub const REQUESTS_PER_RUN: f64 = 5e9;
pub const REQUESTS_PER_SECOND: f64 = 1e7;
/// Of workers, backlog and connections: each can hold one request in memory.
pub const OPEN_REQUESTS: u32 = 1_000_000;
pub const RUNS: u64 = 2_000_000;
pub const GRID_POINTS: u64 = 100_000;
pub const EVENTS_PER_RUN: u64 = 500_000_000;
pub const EVENTS_PER_INSTANT: u64 = 20_000_000;
/// Rows of `events.csv`. Later events are counted, but not listed.
pub const LISTED_EVENTS: usize = 3_000_000;
