//! A fleet's log of orders. An entry is written once, under the next number, and never changed.

use mosey_model::Fault;
use mosey_model::fault::read_versioned;
use mosey_model::orders::OrderEntry;
use serde::{Deserialize, Serialize};

use crate::store::{FORMAT, Store, to_json};

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    entry: OrderEntry,
}

fn entry_name(namespace: &str, number: u64) -> String {
    format!("orders/{namespace}/{number:012}.json")
}

impl Store {
    /// In order. The first is 1.
    pub async fn order_numbers(&self, namespace: &str) -> Result<Vec<u64>, Fault> {
        let names = self.list(&format!("orders/{namespace}")).await?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect())
    }

    pub async fn order_entry(&self, namespace: &str, number: u64) -> Result<Option<OrderEntry>, Fault> {
        let name = entry_name(namespace, number);
        let Some(json) = self.get(&name).await? else { return Ok(None) };
        let Stored { entry, .. } = read_versioned(&format!("{name} in the store"), &json, FORMAT)?;
        Ok(Some(entry))
    }

    /// False if another entry has taken the number.
    pub async fn append_order(&self, namespace: &str, number: u64, entry: OrderEntry) -> Result<bool, Fault> {
        self.put_once(&entry_name(namespace, number), to_json(&Stored { version: FORMAT, entry })).await
    }
}
