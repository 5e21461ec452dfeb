//! Each shard's health. It has a route of its own, because a shard that hangs holds up the view.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use futures_util::future::join_all;
use mosey_frontier::Frontier;
use mosey_frontier::steps::{Fleet, ReadFleet};
use mosey_model::Shard;
use serde::Serialize;

use super::error::{DashboardError, from_redis};
use super::state::Dashboard;

const LONGEST_WAIT: Duration = Duration::from_secs(3);

#[derive(Serialize)]
pub(super) struct ShardRow {
    number: Shard,
    health: Health,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Health {
    Up,
    Down,
    /// It grants no permit yet.
    Recovering,
    Full,
}

/// Empty unless the namespace is split.
pub(super) async fn serve(
    State(dashboard): State<Arc<Dashboard>>,
) -> Result<Json<Vec<ShardRow>>, DashboardError> {
    let frontier = &dashboard.services.frontier;
    let layout = from_redis(frontier.layout()).await?;
    if !layout.is_split() {
        return Ok(Json(Vec::new()));
    }
    Ok(Json(join_all(layout.all().map(|shard| read(frontier.shard(shard), shard))).await))
}

async fn read(frontier: Frontier, number: Shard) -> ShardRow {
    let health = match tokio::time::timeout(LONGEST_WAIT, frontier.run(ReadFleet {})).await {
        Ok(Ok(Fleet { held_until: Some(_), .. } | Fleet { awaits_orders: true, .. })) => Health::Recovering,
        Ok(Ok(Fleet { full: true, .. })) => Health::Full,
        Ok(Ok(_)) => Health::Up,
        Ok(Err(_)) | Err(_) => Health::Down,
    };
    ShardRow { number, health }
}
