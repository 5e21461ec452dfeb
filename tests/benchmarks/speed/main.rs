//! mosey beside its peers, and under the shapes of real use: `scripts/bench [WORDS…]`.
//!
//! With words, only what has one of them in its name runs. `ROUNDS` sets how often the crawlers alternate.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]

mod meter;
mod race;
mod shapes;
mod site;
#[expect(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../../system/support/mod.rs"]
mod support;

fn is_wanted(name: &str) -> bool {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    words.is_empty() || words.iter().any(|word| name.contains(word))
}

fn main() {
    const IN_OWN_NETWORK: &str = "--in-own-network";
    if std::env::args().any(|word| word == IN_OWN_NETWORK) {
        return race::on_the_web();
    }
    race::on_the_manual();
    let shapes: [(_, fn()); 5] = [
        ("https", || site::rerun_in_own_network(IN_OWN_NETWORK)),
        ("shards", shapes::shards),
        ("wide", shapes::wide_and_slow),
        ("crowd", shapes::crowd),
        ("idle", shapes::idle),
    ];
    shapes.into_iter().filter(|(name, _)| is_wanted(name)).for_each(|(_, shape)| shape());
}
