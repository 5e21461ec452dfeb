//! Removes a site's content from the store and the cache. It may be repeated, and a kill leaves nothing readable.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::IpAddr;

use mosey_frontier::limits::RESERVE;
use mosey_frontier::steps::{ReadDomain, ReadJournal, ScrubCache};
use mosey_model::orders::DomainOrder;
use mosey_model::record::Record;
use mosey_model::{Domain, Fault};
use mosey_runtime::Services;
use mosey_store::PURGE_NOTICE;

use crate::archive::erase_if_deleted;
use crate::orders::order_domain;

const REASON: &str = "its content was purged";

#[derive(Default)]
pub struct Purged {
    /// Those that had some of it.
    pub files: Vec<String>,
    /// They have lost their `title`, `digest` and `warc`.
    pub records: u64,
    /// WARC records, and their bytes.
    pub captures: u64,
    pub bytes: u64,
    /// What is wrong with each file that could not be searched.
    pub damaged: Vec<String>,
}

/// The domain, and if that is an address all those that have content from it.
pub async fn domains_of(services: &Services, domain: Domain) -> Result<BTreeSet<Domain>, Fault> {
    services.check_store().await?;
    let (store, address) = (&services.store, domain.as_str().parse::<IpAddr>().ok());
    let all = RefCell::new(BTreeSet::from([domain]));
    if address.is_none() {
        return Ok(all.into_inner());
    }
    let note = |domain: &Domain, at: Option<IpAddr>| {
        at.map(|at| at.to_canonical()) == address && all.borrow_mut().insert(domain.clone())
    };
    // The purge itself reports what is damaged.
    let mut ignored = Purged::default();
    for job in store.jobs().await? {
        for file in store.record_files(&job).await? {
            ignored.sift(
                store.purge_records(&file, |record| note(&record.domain, record.address), true).await,
            )?;
        }
    }
    for file in store.own_warc_files().await? {
        for capture in ignored.sift(store.captures_in(&file).await)? {
            note(&capture.domain, capture.address);
        }
    }
    Ok(all.into_inner())
}

/// A `dry_run` changes nothing.
pub async fn purge(services: &Services, domains: &BTreeSet<Domain>, dry_run: bool) -> Result<Purged, Fault> {
    if !dry_run {
        for domain in domains {
            block_and_bury(services, domain).await?;
        }
        // Every process then obeys, and has finished what it began to write before.
        tokio::time::sleep(2 * PURGE_NOTICE).await;
        services.store.finish_blanking().await?;
        services.store.mend().await?;
    }
    let mut purged = Purged::default();
    purged.search_jobs(services, domains, dry_run).await?;
    purged.search_bodies(services, domains, dry_run).await?;
    let layout = services.frontier.layout().await?;
    for shard in
        BTreeSet::from_iter(domains.iter().filter(|_| !dry_run).map(|domain| layout.shard_of(domain)))
    {
        let mut part = 0;
        while services.frontier.shard(shard).run(ScrubCache { part }).await? {
            part += 1;
        }
    }
    Ok(purged)
}

async fn block_and_bury(services: &Services, domain: &Domain) -> Result<(), Fault> {
    let own = services.frontier.of(domain);
    let is_blocked = async || {
        own.run(ReadDomain { domain: domain.clone() }).await.map(|report| report.orders.blocked.is_some())
    };
    if !is_blocked().await? {
        order_domain(services, domain.clone(), DomainOrder::Block(REASON.into())).await?;
    }
    if !is_blocked().await? {
        return Err(Fault::Unavailable(format!("the block of {domain} is not in force yet: run this again")));
    }
    // The last permit may be for a moment that is still to come.
    let now = own.run(ReadJournal { from: 0, count: 0 }).await?.now;
    services.store.add_purge(domain, now + 2 * RESERVE).await
}

impl Purged {
    /// One damaged file must not keep the content in all the others.
    fn sift<T: Default>(&mut self, result: Result<T, Fault>) -> Result<T, Fault> {
        let Err(Fault::Fatal(damage)) = result else { return result };
        self.damaged.push(damage);
        Ok(T::default())
    }

    async fn search_jobs(
        &mut self,
        services: &Services,
        domains: &BTreeSet<Domain>,
        dry_run: bool,
    ) -> Result<(), Fault> {
        let store = &services.store;
        let is_purged = |record: &Record| domains.contains(&record.domain);
        let mut jobs = BTreeSet::from_iter(store.jobs().await?);
        jobs.extend(store.jobs_with_robots().await?);
        for job in jobs {
            let before = self.records;
            for file in store.record_files(&job).await? {
                let count = self.sift(store.purge_records(&file, is_purged, dry_run).await)?;
                self.records += count;
                self.files.extend((count > 0).then_some(file.name));
            }
            if self.records > before && !dry_run {
                erase_if_deleted(services, &job).await?;
            }
            for file in store.robots_files(&job).await? {
                if store.robots_capture(&file).await?.is_some_and(|robots| domains.contains(&robots.domain)) {
                    if !dry_run {
                        store.remove(&file).await?;
                    }
                    self.files.push(file);
                }
            }
        }
        Ok(())
    }

    /// All files, since no record points to what a rendered page loaded or a deleted job had.
    async fn search_bodies(
        &mut self,
        Services { store, .. }: &Services,
        domains: &BTreeSet<Domain>,
        dry_run: bool,
    ) -> Result<(), Fault> {
        for file in store.own_warc_files().await? {
            let captures = self.sift(store.captures_in(&file).await)?.into_iter();
            let places = Vec::from_iter(
                captures.filter(|capture| domains.contains(&capture.domain)).map(|capture| capture.place),
            );
            if places.is_empty() {
                continue;
            }
            self.captures += places.len() as u64;
            self.bytes += places.iter().map(|place| place.end - place.start).sum::<u64>();
            if !dry_run {
                store.blank(&file, places).await?;
            }
            self.files.push(file);
        }
        Ok(())
    }
}
