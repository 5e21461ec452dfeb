//! What all of a worker's visits share.

use std::sync::Arc;

use mosey_model::Fault;
use mosey_runtime::Services;
use tokio::task::JoinSet;

use crate::bodies::Bodies;
use crate::cache::Cache;
use crate::claims::Claims;
use crate::fitness::Fitness;
use crate::jobs::JobCache;
use crate::net::Net;
use crate::offered::Offered;
use crate::render::Backing;
use crate::render::browser::{self, Pool};
use crate::robots::RobotsCache;

pub(crate) struct Worker {
    pub services: Services,
    pub claims: Claims,
    pub jobs: JobCache,
    pub offered: Arc<Offered>,
    pub net: Net,
    pub robots: RobotsCache,
    pub cache: Cache,
    pub bodies: Bodies,
    pub fitness: Fitness,
    pub browser: Option<Pool>,
}

impl Worker {
    /// With the task that writes its WARC file.
    pub(crate) fn start(services: &Services) -> Result<(Arc<Self>, JoinSet<()>), Fault> {
        let settings = &services.settings;
        let fitness = Fitness::default();
        tokio::spawn(fitness.clone().keep_mending_temporary_files(settings.fetch.max_body));
        let (bodies, writer) = Bodies::start(services, fitness.clone());
        let worker = Self {
            services: services.clone(),
            claims: Claims::default(),
            jobs: JobCache::new(settings.personal_data),
            offered: Offered::new(),
            net: Net::start(services, &fitness)?,
            robots: RobotsCache::new(),
            cache: Cache::new(settings),
            bodies,
            fitness,
            browser: browser::find(&settings.browser)?
                .map(|program| Pool::new(program, settings.browser.tabs)),
        };
        Ok((Arc::new(worker), writer))
    }

    pub(crate) fn backing(&self) -> Backing<'_> {
        let Self { net, robots, cache, bodies, .. } = self;
        Backing { net, robots, cache, bodies }
    }
}
