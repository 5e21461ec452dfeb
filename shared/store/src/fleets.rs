//! What the store remembers of the fleets that use it, for when their Redis comes back empty.

use mosey_model::{Fault, Layout, Shard};

use crate::store::Store;

fn mark_name(namespace: &str, layout: Layout, shard: Shard) -> String {
    match shard {
        Shard::HOME => format!("fleets/{namespace}"),
        _ => format!("shards/{namespace}/{shard}-of-{}", layout.0),
    }
}

impl Store {
    pub async fn has_served(&self, namespace: &str, layout: Layout, shard: Shard) -> Result<bool, Fault> {
        Ok(self.get(&mark_name(namespace, layout, shard)).await?.is_some())
    }

    pub async fn mark_served(&self, namespace: &str, layout: Layout, shard: Shard) -> Result<(), Fault> {
        self.put(&mark_name(namespace, layout, shard), namespace.into()).await
    }

    /// `None` if the namespace is new.
    pub async fn layout(&self, namespace: &str) -> Result<Option<Layout>, Fault> {
        let name = format!("shards/{namespace}/count");
        match self.get(&name).await? {
            Some(text) => serde_json::from_slice(&text).map_err(|error| Fault::damaged(&name, error)),
            None => {
                Ok(self.has_served(namespace, Layout::WHOLE, Shard::HOME).await?.then_some(Layout::WHOLE))
            }
        }
    }

    pub async fn keep_layout(&self, namespace: &str, layout: Layout) -> Result<(), Fault> {
        if self.layout(namespace).await?.unwrap_or(Layout::WHOLE) == layout {
            return Ok(());
        }
        self.put(&format!("shards/{namespace}/count"), layout.0.to_string().into()).await
    }
}
