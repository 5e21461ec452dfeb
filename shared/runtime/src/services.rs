//! The three back ends that the settings choose.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use mosey_frontier::steps::{Join, ReadFleet};
use mosey_frontier::{Clock, Frontier, NewLayout};
use mosey_model::{Fault, Layout, Shard, Token};
use mosey_store::permissions::{Access, DATABASE};
use mosey_store::{Store, StoreAddress};

use crate::health::Health;
use crate::login::Login;
use crate::queue::{self, WorkQueue};
use crate::settings::Settings;

#[derive(Clone)]
pub struct Services {
    pub settings: Arc<Settings>,
    pub frontier: Frontier,
    pub queue: Arc<dyn WorkQueue>,
    pub store: Store,
    pub health: Arc<Health>,
    pub login: Arc<Login>,
    /// The id of the store that this process first bound its namespace to.
    pub bound_store: Arc<OnceLock<String>>,
}

impl Services {
    /// Reaches no server yet. In embedded mode it creates the store.
    pub async fn open(settings: Settings) -> Result<Self, Fault> {
        let store = Store::at(&settings.store)?;
        if let StoreAddress::Folder(folder) = &settings.store
            && matches!(store.id().await, Ok(Some(_)))
            && let Ok(access) = Access::of(folder)
        {
            access.close_to_others(folder);
        }
        let (frontier, queue) = match (&settings.redis, &settings.amqp, &settings.store) {
            (Some(redis), Some(amqp), _) => (
                Frontier::redis(redis, &settings.namespace, Clock::Real, layout_if_new(&settings, &store)),
                queue::rabbitmq(amqp, &settings.namespace),
            ),
            (.., StoreAddress::Folder(folder)) => {
                store.create().await?;
                (open_database(&store, folder)?, queue::in_process())
            }
            (.., StoreAddress::S3 { .. }) => {
                return Err(Fault::Fatal("embedded mode needs a folder as its store".into()));
            }
        };
        Ok(Self {
            settings: Arc::new(settings),
            frontier,
            queue,
            store,
            health: Arc::default(),
            login: Arc::default(),
            bound_store: Arc::default(),
        })
    }

    /// Fails if the fleet is bound to a store other than the one in the settings.
    pub async fn check_store(&self) -> Result<(), Fault> {
        match self.frontier.run(ReadFleet {}).await?.store {
            Some(bound) if self.store.id().await?.as_ref() != Some(&bound) => Err(self.wrong_store(&bound)),
            _ => Ok(()),
        }
    }

    /// Binds a shard to the store, unless it has one. A `scheduler` puts its budgets in force.
    pub async fn bind(&self, shard: Shard, scheduler: Option<Token>) -> Result<(), Fault> {
        let Self { settings, frontier, store, .. } = self;
        let budgets = scheduler.as_ref().map(|_| settings.budgets());
        // An empty Redis would take a new store at an empty mount point, and forget the orders.
        if let Some(known) = self.bound_store.get()
            && store.id().await?.as_ref() != Some(known)
        {
            return Err(Fault::Unavailable(self.wrong_store(known).to_string()));
        }
        self.check_store().await?;
        let id = store.create().await?;
        let layout = frontier.layout().await?;
        let returning = settings.is_fleet() && store.has_served(&settings.namespace, layout, shard).await?;
        let joined =
            frontier.shard(shard).run(Join { store: id.clone(), returning, budgets, scheduler }).await?;
        if joined.store != id {
            return Err(self.wrong_store(&joined.store));
        } else if joined.data_lost && shard != Shard::HOME {
            tracing::error!(
                "shard {shard} in Redis has lost its data. The jobs that had URLs there end without them, as `data_lost`."
            );
        } else if joined.data_lost {
            tracing::error!(
                "Redis has lost its data, and with it the unfinished jobs. Their records that are in the store \
                 can still be exported. Orders and keys come back from the store."
            );
        }
        self.bound_store.get_or_init(|| id);
        store.keep_reserve();
        if settings.is_fleet() && shard == Shard::HOME {
            store.keep_layout(&settings.namespace, layout).await?;
        }
        if settings.is_fleet() && !returning {
            store.mark_served(&settings.namespace, layout, shard).await?;
        }
        Ok(())
    }

    fn wrong_store(&self, bound: &str) -> Fault {
        Fault::Fatal(format!(
            "{} is not the store of namespace `{}`, whose store.json has the id {bound}: \
             set `store` to the one that the whole fleet shares, or choose another `namespace`",
            self.store.address(),
            self.settings.namespace,
        ))
    }
}

/// The store's outranks the settings', since the fleet's other processes go on with it when Redis comes back
/// empty.
fn layout_if_new(settings: &Settings, store: &Store) -> NewLayout {
    let is_cluster = settings.redis.as_ref().is_some_and(|redis| redis.is_cluster());
    let own = settings.shards.unwrap_or(if is_cluster { Layout::ON_A_CLUSTER } else { Layout::WHOLE });
    let (store, namespace) = (store.clone(), settings.namespace.clone());
    Box::new(move || {
        let (store, namespace) = (store.clone(), namespace.clone());
        Box::pin(async move { Ok(store.layout(&namespace).await?.unwrap_or(own)) })
    })
}

fn open_database(store: &Store, folder: &Path) -> Result<Frontier, Fault> {
    let path = folder.join(DATABASE);
    let access = Access::of(folder).map_err(|error| store.fault(error))?;
    // SQLite would make it readable by all, and it holds the credentials of unfinished jobs.
    access.ensure_file(&path).map_err(|error| store.fault(error))?;
    let frontier = Frontier::sqlite(&path, Clock::Real)?;
    access.share_database(folder);
    Ok(frontier)
}
