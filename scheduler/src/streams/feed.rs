//! Publishes a feed's results, and then removes it from the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mosey_content::document::BodyForm;
use mosey_content::fields::Extraction;
use mosey_frontier::Outage;
use mosey_model::job::{JobSpec, JobState};
use mosey_model::record::Record;
use mosey_model::task::{Role, Task, mark_of};
use mosey_model::{Fault, JobId};
use mosey_runtime::Services;
use mosey_runtime::queue::Outgoing;
use mosey_store::standing::{Batch, Feed, Order, Stream};
use serde_json::json;
use tokio::time::Instant;
use url::Url;

use super::hops::Hops;
use super::outlet::Outlet;
use crate::jobs::intake::IntakeError;
use crate::jobs::records::RecordReader;
use crate::jobs::results::find_job_if_any;
use crate::jobs::start::start_once;
use crate::rows::{RowMaker, RowOptions};

const RECORDS_AT_ONCE: usize = 200;
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// RabbitMQ 4 closes the channel of a message over 16 MiB.
const LARGEST_RESULT: usize = 15 << 20;
/// Results that wait to be published together.
const BYTES_IN_HAND: usize = 256 << 10;

pub fn row_options(Stream { body, fields, .. }: &Stream) -> Result<RowOptions, String> {
    let body = body.as_deref().map(|form| match form {
        "raw" => BodyForm::Raw,
        "text" => BodyForm::Text,
        _ => BodyForm::Markdown,
    });
    let fields = fields.iter().map(|field| field.parse().map_err(|why| format!("--field {field}: {why}")));
    let extraction = Extraction { each: None, fields: fields.collect::<Result<_, _>>()? };
    let options = RowOptions { body, extraction, ..RowOptions::default() };
    options.check(false).map(|()| options)
}

pub(super) async fn run(services: &Services, outlet: &Outlet, name: &str) {
    let Services { store, settings, .. } = services;
    let outage = Outage::of(format!("the servers, to publish feed {name}"));
    let attempt = || async {
        match store.definition::<Feed>(&settings.namespace, name).await? {
            Some(Feed { job, batch: Some(batch), .. }) => answer_batch(services, outlet, job, batch).await?,
            Some(feed) => publish_job(services, outlet, name, feed).await?,
            None => {}
        }
        store.undefine::<Feed>(&settings.namespace, name).await
    };
    loop {
        let attempt = attempt().await;
        // An attempt sends its results again, so one that will fail again is not hurried.
        let seconds = if matches!(attempt, Err(Fault::Fatal(_))) { 60 } else { 1 };
        if matches!(outage.sift(attempt.map_err(Fault::passing)), Ok(Some(()))) {
            return;
        }
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    }
}

/// Follows a job's records to its end.
struct Follower<'a> {
    reader: RecordReader<'a>,
    began: Instant,
    goes_on: bool,
    outage: Outage,
}

impl<'a> Follower<'a> {
    fn of(reader: RecordReader<'a>) -> Self {
        Self { reader, began: Instant::now(), goes_on: true, outage: Outage::of("Redis") }
    }

    async fn next(&mut self) -> Result<Option<Vec<Record>>, Fault> {
        loop {
            let lines = self.reader.next_up_to(RECORDS_AT_ONCE).await?;
            if !lines.is_empty() {
                return lines.iter().map(|line| self.reader.parse(line)).collect::<Result<_, _>>().map(Some);
            } else if !self.goes_on {
                return Ok(None);
            }
            tokio::time::sleep(
                (self.began.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(1)),
            )
            .await;
            self.goes_on = self.outage.sift(self.reader.catch_up().await)?.unwrap_or(true);
        }
    }
}

/// Makes results, and publishes them a few at a time.
struct Sender<'a> {
    outlet: &'a Outlet,
    rows: RowMaker<'a>,
    /// It starts each routing key.
    topic: String,
    in_hand: Vec<Outgoing>,
}

impl Sender<'_> {
    async fn add(
        &mut self,
        record: Record,
        message_id: String,
        correlation_id: Option<String>,
    ) -> Result<(), Fault> {
        let routing_key = format!("{}.{}.{}", self.topic, record.outcome, record.domain);
        let mut row = match self.rows.one(record.clone().into()).await {
            Err(Fault::Fatal(why)) => {
                let record = Record { detail: Some(format!("its content cannot be read: {why}")), ..record };
                let rows =
                    RowMaker { options: Arc::default(), records: self.rows.records.clone(), ..self.rows };
                rows.one(record.into()).await?.row
            }
            made => made?.row,
        };
        let mut body = serde_json::to_vec(&row).expect("a row is plain data");
        if body.len() > LARGEST_RESULT {
            row.withhold_content();
            row.record.detail = Some("its content is too large for a message: `mosey cat` gives it".into());
            body = serde_json::to_vec(&row).expect("a row is plain data");
        }
        self.in_hand.push(Outgoing { routing_key, message_id, correlation_id, body });
        if self.in_hand.iter().map(|result| result.body.len()).sum::<usize>() > BYTES_IN_HAND {
            self.flush().await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Fault> {
        self.outlet.publish(std::mem::take(&mut self.in_hand)).await
    }
}

/// For `--publish`. Records that it has read may be lost with Redis's last writes, and others take their places. So
/// it ends only once it has published the very records that the job has ended with.
async fn publish_job(services: &Services, outlet: &Outlet, name: &str, mut feed: Feed) -> Result<(), Fault> {
    let Feed { job, round, .. } = feed.clone();
    let open = || RecordReader::open(services, job.clone());
    while find_job_if_any(services, &job).await?.is_some()
        || !services.store.record_files(&job).await?.is_empty()
    {
        let reader = open().await?.of_round(round);
        let resumed = feed.cursor.as_deref().and_then(|cursor| reader.clone().starting_at(cursor));
        if resumed.is_none() {
            feed.checksum = 0;
        }
        let rows = RowMaker { services, options: Arc::default(), records: reader.clone() };
        let mut sender = Sender { outlet, rows, topic: job.to_string(), in_hand: Vec::new() };
        let (mut follower, mut saved) = (Follower::of(resumed.unwrap_or(reader)), Instant::now());
        while let Some(records) = follower.next().await? {
            feed.checksum = with_records(feed.checksum, &records);
            for record in records {
                let id = format!("{job}.{round}.{}", mark_of(&record.url));
                sender.add(record, id, None).await?;
            }
            sender.flush().await?;
            if saved.elapsed() >= SAVE_EVERY {
                (feed.cursor, saved) = (follower.reader.cursor(), Instant::now());
                services.store.redefine(&services.settings.namespace, name, &feed).await?;
            }
        }
        let (mut reader, mut checksum) = (open().await?.of_round(round), 0);
        while let records @ [_, ..] = &reader.next_records().await?[..] {
            checksum = with_records(checksum, records);
        }
        if checksum == feed.checksum {
            break;
        }
        feed.cursor = None;
    }
    Ok(())
}

fn with_records(checksum: u64, records: &[Record]) -> u64 {
    let number =
        |record: &Record| mark_of(&record.url).bytes().fold(0, |number, byte| number << 8 | u64::from(byte));
    records.iter().map(number).fold(checksum, u64::wrapping_add)
}

async fn answer_batch(
    services: &Services,
    outlet: &Outlet,
    first_job: JobId,
    batch: Batch,
) -> Result<(), Fault> {
    let options = Arc::new(row_options(&batch.stream).map_err(Fault::Fatal)?);
    let refusal = |number: usize, why: &str| {
        let Order { url, meta, correlation_id } = &batch.messages[number];
        let result = json!({ "url": url.as_ref().ok(), "outcome": "failed", "reason": "not_accepted", "detail": why, "meta": meta });
        Outgoing {
            routing_key: format!("{}.failed.", batch.name),
            message_id: format!("{first_job}.{number}"),
            correlation_id: correlation_id.clone(),
            body: result.to_string().into(),
        }
    };
    let (mut open, mut refused) = (BTreeMap::<usize, Url>::new(), Vec::new());
    for (number, Order { url, .. }) in batch.messages.iter().enumerate() {
        match url.clone().and_then(|url| url.parse().or(Err("it is no URL".into()))) {
            Ok(url) => drop(open.insert(number, url)),
            Err(why) => refused.push(refusal(number, &why)),
        }
    }
    outlet.publish(refused).await?;
    let mut job = first_job.clone();
    while !open.is_empty() {
        if !start(services, &job, &batch.stream.spec, &open).await? {
            job = mosey_frontier::new_job_id();
            continue;
        }
        let reader = RecordReader::open(services, job.clone()).await?;
        let rows = RowMaker { services, options: options.clone(), records: reader.clone() };
        let mut sender = Sender { outlet, rows, topic: batch.name.to_string(), in_hand: Vec::new() };
        let (mut follower, mut hops) = (Follower::of(reader), Hops::default());
        loop {
            let records = follower.next().await?;
            let has_ended = records.is_none();
            for record in records.into_iter().flatten() {
                if record.role == Role::Seed {
                    hops.add(record);
                } else {
                    let id = format!("{first_job}.{}", mark_of(&record.url));
                    sender.add(record, id, None).await?;
                }
            }
            if has_ended && batch.stream.spec.follows_links_at(0) {
                hops.complete(&follower.reader).await?;
            }
            let answers: Vec<_> =
                open.iter().filter_map(|(number, url)| Some((*number, hops.last(url, has_ended)?))).collect();
            for (number, record) in answers {
                let Order { meta, correlation_id, .. } = batch.messages[number].clone();
                sender
                    .add(Record { meta, ..record }, format!("{first_job}.{number}"), correlation_id)
                    .await?;
                open.remove(&number);
            }
            sender.flush().await?;
            if has_ended {
                break;
            }
        }
        for record in hops.into_strays() {
            let id = format!("{first_job}.{}", mark_of(&record.url));
            sender.add(record, id, None).await?;
        }
        sender.flush().await?;
        if find_job_if_any(services, &job)
            .await?
            .is_some_and(|report| report.job.state == JobState::Cancelled)
        {
            return outlet
                .publish(open.keys().map(|number| refusal(*number, "its job was cancelled")).collect())
                .await;
        }
        // Redis has lost the others, or they were over a limit of the job's.
        job = mosey_frontier::new_job_id();
    }
    Ok(())
}

/// False if Redis has lost a job of that id, whose records would be mixed with the new one's.
async fn start(
    services: &Services,
    job: &JobId,
    spec: &JobSpec,
    urls: &BTreeMap<usize, Url>,
) -> Result<bool, Fault> {
    let named = async || services.store.mark_as_named(job, spec).await.map(|()| true);
    match find_job_if_any(services, job).await? {
        // Whoever sealed it may have died before it named it.
        Some(report) if report.job.sealed => return named().await,
        None if !services.store.record_files(job).await?.is_empty()
            || services.store.is_deleted(job).await? =>
        {
            return Ok(false);
        }
        _ => {}
    }
    match start_once(services, job, spec, urls.values().cloned().map(Task::seed).collect()).await {
        Ok(()) => named().await,
        Err(IntakeError::Fault(fault)) => Err(fault),
        Err(refusal) => Err(Fault::Unavailable(refusal.to_string())),
    }
}
