//! Takes a stream's messages in batches.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mosey_frontier::Outage;
use mosey_model::job::JobName;
use mosey_model::task::{DEEPEST_META, Meta, nesting};
use mosey_model::{Fault, Token, spelling};
use mosey_runtime::Services;
use mosey_runtime::queue::{Incoming, StreamBroker};
use mosey_store::standing::{Batch, Feed, Order, Stream};
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, timeout_at};

use crate::jobs::seeds::SeedRules;

const IN_A_BATCH: usize = 500;
const BYTES_IN_A_BATCH: usize = 256 << 10;
/// Each batch is a job, which costs far more than a URL does.
const LINGER: Duration = Duration::from_millis(250);
/// Of one stream on one scheduler. Further messages wait in the queue.
const MOST_BATCHES: usize = 200;
const LONGEST_MESSAGE: usize = 64 << 10;

/// A feed that is in the store.
pub(super) struct Taken {
    pub name: String,
    pub room: OwnedSemaphorePermit,
}

/// Bounds the batches in memory, for each stream by itself: a slow consumer must not stop the others.
#[derive(Clone, Default)]
pub(super) struct Rooms(Arc<Mutex<HashMap<String, Arc<Semaphore>>>>);

impl Rooms {
    pub(super) async fn take(&self, stream: &JobName) -> OwnedSemaphorePermit {
        let new = || Arc::new(Semaphore::new(MOST_BATCHES));
        let room =
            self.0.lock().expect("no holder panics").entry(stream.to_string()).or_insert_with(new).clone();
        room.acquire_owned().await.expect("it is never closed")
    }
}

/// Closes its connection when its stream is deleted.
struct Session(Arc<StreamBroker>);

impl Drop for Session {
    fn drop(&mut self) {
        let broker = self.0.clone();
        tokio::spawn(async move { broker.close().await });
    }
}

pub(super) async fn run(
    services: Services,
    scheduler: Token,
    name: JobName,
    stream: Stream,
    rooms: Rooms,
    taken: mpsc::Sender<Taken>,
) {
    let outage = Outage::of(format!("the queue of stream {name}"));
    let Services { settings, store, .. } = &services;
    let Some(address) = &settings.amqp else { return };
    let consume = || async {
        // A queue that was deleted with its stream is not to be declared again.
        if store.definition::<Stream>(&settings.namespace, &name.to_string()).await?.is_none() {
            return Ok::<_, Fault>(());
        }
        let rules = SeedRules::new(&stream.spec, settings).map_err(Fault::Fatal)?;
        let session = Arc::new(Session(Arc::new(StreamBroker::open(address, &settings.namespace).await?)));
        let mut inlet = session.0.consume(&name, IN_A_BATCH as u16).await?;
        outage.sift(Ok(()))?;
        loop {
            let room = rooms.take(&name).await;
            let mut last = inlet.next().await?;
            let (mut messages, deadline) = (vec![order_of(&last, &rules)], Instant::now() + LINGER);
            let mut bytes = last.body.len();
            while messages.len() < IN_A_BATCH
                && bytes < BYTES_IN_A_BATCH
                && let Ok(next) = timeout_at(deadline, inlet.next()).await
            {
                last = next?;
                bytes += last.body.len();
                messages.push(order_of(&last, &rules));
            }
            let job = mosey_frontier::new_job_id();
            let feed_name = Feed::name_of_batch(&job, &scheduler);
            let batch = Some(Batch { name: name.clone(), stream: stream.clone(), messages });
            let (services, session, taken) = (services.clone(), session.clone(), taken.clone());
            // A task of its own: a batch that is stored and then not acknowledged is taken twice.
            let accept = tokio::spawn(async move {
                session.0.check_open()?;
                let feed = Feed { batch, ..Feed::of_job(job, 0) };
                services.store.define(&services.settings.namespace, &feed_name, &feed).await?;
                let acknowledged = session.0.acknowledge(&last).await;
                let _ = taken.send(Taken { name: feed_name, room }).await;
                acknowledged
            });
            accept.await.map_err(|error| Fault::Unavailable(error.to_string()))??;
        }
    };
    loop {
        let _ = outage.sift(consume().await.map_err(Fault::passing));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WithMeta {
    url: String,
    meta: Option<Meta>,
}

fn order_of(message: &Incoming, rules: &SeedRules) -> Order {
    let correlation_id = message.correlation_id.clone();
    let WithMeta { url, meta } = match read(&message.body) {
        Ok(read) => read,
        Err(why) => return Order { url: Err(why), meta: None, correlation_id },
    };
    match spelling::parse_given(&url)
        .and_then(|url| rules.seed(url, meta.clone()).map_err(|why| why.to_string()))
    {
        Ok(task) => Order { url: Ok(task.url.into()), meta: task.meta, correlation_id },
        Err(why) => {
            Order { url: Err(why), meta: meta.filter(|_| rules.keeps_personal_data()), correlation_id }
        }
    }
}

fn read(body: &[u8]) -> Result<WithMeta, String> {
    if body.len() > LONGEST_MESSAGE {
        return Err("it is longer than 64 KiB".into());
    }
    let text = str::from_utf8(body).or(Err("it is not UTF-8"))?.trim_start_matches('\u{feff}').trim();
    if !text.starts_with('{') {
        return Ok(WithMeta { url: serde_json::from_str(text).unwrap_or_else(|_| text.into()), meta: None });
    }
    let read: WithMeta = serde_json::from_str(text).map_err(|error| {
        format!("expected a URL, or an object with `url` and `meta` (column {})", error.column())
    })?;
    if read.meta.iter().flat_map(Meta::values).any(|value| nesting(value) > DEEPEST_META) {
        return Err(format!("its `meta` is nested more than {DEEPEST_META} deep"));
    }
    Ok(read)
}
