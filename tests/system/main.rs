//! Whole-system tests: the real binary on real servers, judged by what the crawled site saw.
//!
//! `scripts/test` installs what they need. [`support`] has the harness.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod address_guard;
mod api;
mod archive;
mod backlog;
mod bad_input;
mod browser;
mod budget;
mod commands;
mod contract;
mod control;
mod dashboard;
#[cfg(feature = "deployment-tests")]
mod deployments;
mod embedded;
mod ethics;
mod export;
mod fairness;
mod faults;
mod formats;
mod frugal;
mod gentle;
mod headers;
mod housekeeping;
mod invariants;
mod links;
mod lookups;
mod manual;
mod observability;
mod proxies;
mod recipes;
mod redirects;
mod refusals;
mod retries;
mod robots;
mod rows;
mod scope;
mod second_opinion;
mod service;
mod shards;
#[cfg(feature = "deployment-tests")]
mod shipped;
mod shortage;
mod sloppy;
mod support;
mod tls;
mod tutorial;
mod wild;
