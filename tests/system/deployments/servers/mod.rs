//! Servers on loopback, set up as a careful operator would.

pub(super) mod certificate;
pub(super) mod cluster;
pub(super) mod node;
pub(super) mod seaweed;
pub(super) mod sentinel;
