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

/// Held by the test that is next, so that one which needs every turn is not passed for ever.
static NEXT: Mutex<()> = Mutex::new(());

struct Turns(usize);

impl Drop for Turns {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= self.0;
        FREED.notify_all();
    }
}

/// Waits for a turn, which lasts until the test's thread ends. Asking again costs nothing.
pub(crate) fn take() {
    take_some(1);
}

/// For a test that keeps two cores busy by itself. It must be its first call.
pub(crate) fn take_two_cores() {
    take_some(2 * TESTS_PER_CORE);
}

fn take_some(count: usize) {
    thread_local!(static TURNS: OnceCell<Turns> = const { OnceCell::new() });
    TURNS.with(|turns| {
        turns.get_or_init(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let limit = (cores * TESTS_PER_CORE).min(MOST_TESTS);
            let count = count.min(limit);
            let _next = NEXT.lock().unwrap();
            *FREED.wait_while(RUNNING.lock().unwrap(), |running| *running + count > limit).unwrap() += count;
            Turns(count)
        });
    });
}
