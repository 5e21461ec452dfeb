//! Waits for a server that is down.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use mosey_model::Fault;

/// Logs the start and the end of an outage once, however many calls fail in between. A cause
/// that has changed is logged too, but at most once a minute.
#[derive(Debug)]
pub struct Outage {
    subject: String,
    ongoing: Mutex<Option<(String, Instant)>>,
}

impl Outage {
    pub fn of(subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), ongoing: Mutex::new(None) }
    }

    /// The value of a success, `None` if trying again may help, or the fault that it will not.
    pub fn sift<T>(&self, result: Result<T, Fault>) -> Result<Option<T>, Fault> {
        let mut ongoing = self.ongoing.lock().unwrap_or_else(PoisonError::into_inner);
        match result {
            Ok(value) => {
                if ongoing.take().is_some() {
                    tracing::info!("no longer waiting for {}", self.subject);
                }
                Ok(Some(value))
            }
            Err(Fault::Unavailable(why)) => {
                if ongoing
                    .as_ref()
                    .is_none_or(|(said, at)| *said != why && at.elapsed() > Duration::from_mins(1))
                {
                    tracing::warn!("waiting for {}: {why}", self.subject);
                    *ongoing = Some((why, Instant::now()));
                }
                Ok(None)
            }
            Err(fatal) => Err(fatal),
        }
    }

    /// Repeats `attempt` until it succeeds or fails for good.
    pub async fn outlast<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        loop {
            if let Some(value) = self.sift(attempt().await)? {
                return Ok(value);
            }
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        }
    }
}
