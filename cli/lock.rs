//! Lets one process at a time crawl from an embedded store.

use std::fs::{File, TryLockError};

use anyhow::{Context, Result, bail};
use mosey_runtime::Services;
use mosey_store::StoreAddress;
use mosey_store::permissions::{Access, CRAWL_LOCK};

/// The right to crawl from a store. The system takes it back however the process ends.
pub(crate) struct CrawlLock {
    _file: File,
}

fn lock_file(services: &Services) -> Result<File> {
    let StoreAddress::Folder(folder) = services.store.address() else {
        bail!("embedded mode needs a folder")
    };
    let path = folder.join(CRAWL_LOCK);
    let open = || {
        Access::of(folder)?.ensure_file(&path)?;
        File::options().append(true).open(&path)
    };
    open().with_context(|| format!("cannot open {}", path.display()))
}

pub(crate) fn is_crawling(services: &Services) -> Result<bool> {
    match lock_file(services)?.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock the store"),
    }
}

impl CrawlLock {
    pub(crate) async fn take(services: &Services) -> Result<Self> {
        let file = lock_file(services)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { _file: file }),
                // Only another process's `is_crawling` had it, for a moment.
                Err(TryLockError::WouldBlock) if !is_crawling(services)? => tokio::task::yield_now().await,
                Err(TryLockError::WouldBlock) => bail!(
                    "another mosey is crawling from the store at {}, and two would each spend a site's whole budget: \
                     wait for it, or name another --store",
                    services.store.address()
                ),
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the store"),
            }
        }
    }
}
