//! Limits how many tests run processes at once, whatever `--test-threads` says: a starved origin
//! logs requests late, and would blame the crawler for the bunching.

use std::cell::OnceCell;
use std::sync::{Condvar, Mutex};

/// These tests mostly wait, so a core can carry more than one.
const TESTS_PER_CORE: usize = 2;
/// They share one RabbitMQ and one disk, however many cores there are.
const MOST_TESTS: usize = 8;

static RUNNING: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

struct Turn;

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= 1;
        FREED.notify_one();
    }
}

/// Waits for a turn, which lasts until the test's thread ends. Asking again costs nothing.
pub(crate) fn take() {
    thread_local!(static TURN: OnceCell<Turn> = const { OnceCell::new() });
    TURN.with(|turn| {
        turn.get_or_init(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let limit = (cores * TESTS_PER_CORE).min(MOST_TESTS);
            *FREED.wait_while(RUNNING.lock().unwrap(), |running| *running >= limit).unwrap() += 1;
            Turn
        });
    });
}
