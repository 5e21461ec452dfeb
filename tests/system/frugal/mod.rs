//! Fetching less.

mod cache;
mod incremental;
mod sitemaps;
