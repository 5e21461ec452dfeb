//! Lets one process at a time crawl from an embedded store.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result, bail};
use mosey_runtime::Services;
use mosey_store::StoreAddress;
use mosey_store::permissions::{Access, CRAWL_LOCK, SERVE_LOCK};

/// The right to crawl from a store. The system takes it back however the process ends.
pub(crate) struct CrawlLock {
    _file: File,
    _serving: Option<File>,
}

pub(crate) fn store_folder(services: &Services) -> Result<&Path> {
    match services.store.address() {
        StoreAddress::Folder(folder) => Ok(folder),
        StoreAddress::S3 { .. } => bail!("embedded mode needs a folder"),
    }
}

fn lock_file(services: &Services, name: &str) -> Result<File> {
    let folder = store_folder(services)?;
    let path = folder.join(name);
    let open = || {
        Access::of(folder)?.ensure_file(&path)?;
        File::options().append(true).open(&path)
    };
    open().with_context(|| format!("cannot open {}", path.display()))
}

fn is_locked(services: &Services, name: &str) -> Result<bool> {
    match lock_file(services, name)?.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock the store"),
    }
}

pub(crate) fn is_crawling(services: &Services) -> Result<bool> {
    is_locked(services, CRAWL_LOCK)
}

impl CrawlLock {
    /// `None` if a fleet or `serve` runs whatever job there is.
    pub(crate) async fn take_unless_served(services: &Services) -> Result<Option<Self>> {
        let is_served = services.settings.is_fleet()
            || (store_folder(services)?.join(SERVE_LOCK).exists() && is_locked(services, SERVE_LOCK)?);
        if is_served { Ok(None) } else { Self::take(services).await.map(Some) }
    }

    pub(crate) async fn take_to_serve(services: &Services) -> Result<Self> {
        let crawling = Self::take(services).await?;
        let serving = lock_file(services, SERVE_LOCK)?;
        // Any other process has it only for a moment.
        serving.lock().context("cannot lock the store")?;
        Ok(Self { _serving: Some(serving), ..crawling })
    }

    pub(crate) async fn take(services: &Services) -> Result<Self> {
        let file = lock_file(services, CRAWL_LOCK)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { _file: file, _serving: None }),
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
