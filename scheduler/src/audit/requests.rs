//! Reads a site's requests from the journal of permits and their releases.

use std::collections::{BTreeSet, HashMap};

use mosey_frontier::steps::{Journal, ReadJournal};
use mosey_model::budget::Budget;
use mosey_model::journal::{Event, JournalEntry};
use mosey_model::report::Answer;
use mosey_model::{Domain, Fault, JobId, Shard, Time, Token};
use mosey_runtime::Services;

use crate::service::journal::READ_AT_ONCE;

/// The result of a request whose worker has not reported: it is in flight, or the worker was lost.
pub const UNREPORTED: &str = "unreported";

pub struct Request {
    pub(super) permitted: Time,
    pub starts: Time,
    pub domain: Domain,
    /// Version 0.1.0 kept none.
    pub url: Option<String>,
    /// Of the server that replied, or else the one whose budget paid.
    pub address: Option<Domain>,
    pub job: JobId,
    pub key: Option<String>,
    pub budget: Budget,
    /// With when it was reported.
    pub answer: Option<(Time, Answer)>,
}

impl Request {
    pub fn result(&self) -> &str {
        self.answer.as_ref().map_or(UNREPORTED, |(_, answer)| &answer.result)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pause {
    pub at: Time,
    pub subject: String,
    pub cause: String,
    pub ends: Time,
}

pub struct Sent {
    pub since: Time,
    pub until: Time,
    /// By their starts.
    pub requests: Vec<Request>,
    pub pauses: Vec<Pause>,
}

/// `span` is given the frontier's time, and says from when until when. An address covers the names reached at it.
pub async fn sent_to(
    services: &Services,
    site: &Domain,
    span: impl FnOnce(Time) -> (Time, Time),
) -> Result<Sent, Fault> {
    let (since, until) = span(services.frontier.of(site).run(ReadJournal { from: 0, count: 0 }).await?.now);
    let mut domains = BTreeSet::from([site.clone()]);
    if site.is_address() {
        let note = |entry: JournalEntry| {
            domains.extend((address_in(&entry.event) == Some(site)).then_some(entry.domain))
        };
        read(services, None, Some(site), (since, until), note).await?;
    }
    let mut log = Log::default();
    let add = |entry: JournalEntry| {
        if domains.contains(&entry.domain) {
            log.add(entry);
        }
    };
    read(services, Some(&domains), Some(site).filter(|_| domains.len() == 1), (since, until), add).await?;
    let mut sent = log.into_sent(since, until);
    sent.requests.retain(|request| request.domain == *site || request.address.as_ref() == Some(site));
    Ok(sent)
}

/// Whether the newest part of the journal, which the store may lack, has a request to this address.
pub(crate) async fn has_reached_lately(
    services: &Services,
    address: &Domain,
    now: Time,
) -> Result<bool, Fault> {
    let mut has_reached = false;
    let note = |entry: JournalEntry| has_reached |= address_in(&entry.event) == Some(address);
    read(services, None, Some(address), (now, now), note).await?;
    Ok(has_reached)
}

fn address_in(event: &Event) -> Option<&Domain> {
    match event {
        Event::Granted { address, .. } | Event::Released { answer: Some(Answer { address, .. }), .. } => {
            address.as_ref()
        }
        _ => None,
    }
}

/// Gives at least the entries of these `domains`, or of all, that have `word` in them.
async fn read(
    Services { frontier, store, .. }: &Services,
    domains: Option<&BTreeSet<Domain>>,
    word: Option<&Domain>,
    (since, until): (Time, Time),
    mut take: impl FnMut(JournalEntry),
) -> Result<(), Fault> {
    let layout = frontier.layout().await?;
    let shards: BTreeSet<Shard> = match domains {
        Some(domains) => domains.iter().map(|domain| layout.shard_of(domain)).collect(),
        None => layout.with_domains().collect(),
    };
    // The frontier first: whatever leaves it meanwhile is in the store by then.
    for frontier in shards.into_iter().map(|shard| frontier.shard(shard)) {
        let (mut from, end) = (0, frontier.run(ReadJournal { from: 0, count: 0 }).await?.end);
        while from < end {
            let Journal { first, entries, .. } =
                frontier.run(ReadJournal { from, count: READ_AT_ONCE }).await?;
            from = if entries.is_empty() { end } else { first + entries.len() as u64 };
            entries.into_iter().for_each(&mut take);
        }
    }
    let word = word.map(|word| format!("\"{word}\"")).unwrap_or_default();
    for file in store.journal_files(domains, since, until).await? {
        store.journal_entries(&file, &word).await?.into_iter().for_each(&mut take);
    }
    Ok(())
}

/// Keyed by permit, so entries may come twice and in any order.
#[derive(Default)]
pub(super) struct Log {
    granted: HashMap<Token, Request>,
    released: HashMap<Token, (Time, Option<Answer>)>,
    pauses: BTreeSet<Pause>,
}

impl Log {
    pub(super) fn add(&mut self, JournalEntry { at, domain, event }: JournalEntry) {
        match event {
            Event::Granted { permit, job, key, starts, budget, url, address } => {
                // A permit that was granted twice, after a lost reply, was used the second time.
                if self.granted.get(&permit).is_none_or(|known| known.permitted < at) {
                    let request = Request {
                        permitted: at,
                        starts,
                        domain,
                        url,
                        address,
                        job,
                        key,
                        budget,
                        answer: None,
                    };
                    self.granted.insert(permit, request);
                }
            }
            Event::Released { permit, answer } => {
                let known = self.released.entry(permit).or_insert((at, answer));
                known.0 = known.0.min(at);
            }
            Event::Paused { subject, cause, ends } => {
                self.pauses.insert(Pause { at, subject, cause, ends });
            }
            Event::Failed { .. } => {}
        }
    }

    pub(super) fn into_sent(mut self, since: Time, until: Time) -> Sent {
        let is_within = |time| (since..=until).contains(&time);
        let sent =
            self.granted.into_iter().filter_map(|(permit, request)| match self.released.remove(&permit) {
                Some((at, answer)) => {
                    let answer = answer?;
                    Some(Request {
                        address: answer.address.clone().or(request.address),
                        answer: Some((at, answer)),
                        ..request
                    })
                }
                None => Some(request),
            });
        let mut requests = Vec::from_iter(sent.filter(|request| is_within(request.starts)));
        requests.sort_by_key(|request| request.starts);
        Sent {
            since,
            until,
            requests,
            pauses: self.pauses.into_iter().filter(|pause| is_within(pause.at)).collect(),
        }
    }
}
