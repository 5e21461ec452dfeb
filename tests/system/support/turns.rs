//! Limits how many tests run processes at once, whatever `--test-threads` says: a starved origin
//! logs requests late, and would blame the crawler for the bunching.

use std::cell::RefCell;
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

thread_local!(static HELD: RefCell<Option<Turns>> = const { RefCell::new(None) });

/// Waits for a turn, which lasts until the test's thread ends. Asking again costs nothing.
pub(crate) fn take() {
    take_some(1);
}

/// For a test that keeps two cores busy by itself, or that holds a crawl to a speed.
pub(crate) fn take_two_cores() {
    take_some(two_cores());
}

pub(crate) fn has_two_cores() -> bool {
    holds(two_cores())
}

fn limit() -> usize {
    (std::thread::available_parallelism().map_or(1, usize::from) * TESTS_PER_CORE).min(MOST_TESTS)
}

fn two_cores() -> usize {
    limit().min(2 * TESTS_PER_CORE)
}

fn holds(count: usize) -> bool {
    HELD.with_borrow(|held| held.as_ref().is_some_and(|turns| turns.0 >= count))
}

fn take_some(count: usize) {
    if holds(count) {
        return;
    }
    // Two tests that each kept a turn while they waited for the rest would wait for ever.
    HELD.take();
    let (_next, limit) = (NEXT.lock().unwrap(), limit());
    *FREED.wait_while(RUNNING.lock().unwrap(), |running| *running + count > limit).unwrap() += count;
    HELD.set(Some(Turns(count)));
}
