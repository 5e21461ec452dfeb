//! One clock for tests and origins, in seconds, and the ways to wait on it.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

/// Seconds to wait for something that has no deadline of its own. Only a hang should reach it.
pub(crate) const PATIENCE: f64 = 60.0;

pub(crate) fn now() -> f64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(|| {
        std::thread::spawn(watch_for_stalls);
        Instant::now()
    });
    EPOCH.elapsed().as_secs_f64()
}

/// From when to when the machine kept a thread waiting that wanted to run.
static STALLS: Mutex<Vec<(f64, f64)>> = Mutex::new(Vec::new());

fn watch_for_stalls() {
    const STEP: f64 = 0.02;
    loop {
        let due = now() + STEP;
        hold(STEP);
        if now() > due + STEP / 2.0 {
            STALLS.lock().unwrap().push((due, now()));
        }
    }
}

/// The seconds of this span that the machine took from everybody, and that no crawl could have used.
pub(crate) fn stalled_between(from: f64, to: f64) -> f64 {
    STALLS.lock().unwrap().iter().map(|(began, ended)| (ended.min(to) - began.max(from)).max(0.0)).sum()
}

/// Lets time pass: for the length of a fault or a window of observation, never to await an event.
pub(crate) fn hold(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds.max(0.0)));
}

#[track_caller]
pub(crate) fn wait_until(what: &str, seconds: f64, mut holds: impl FnMut() -> bool) {
    let deadline = now() + seconds;
    loop {
        let asked = now();
        if holds() {
            return;
        }
        assert!(asked < deadline, "waited {seconds} s for {what}");
        // A check that runs a command must not take the processor from what it watches.
        hold((3.0 * (now() - asked)).clamp(0.01, 0.25));
    }
}
