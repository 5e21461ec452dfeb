//! What an operator can see: `why`, `audit`, traces, metrics, probes and logs.

mod audit;
mod collector;
mod logs;
mod metrics;
mod secrets;
mod traces;
mod why;
