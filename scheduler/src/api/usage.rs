//! What a tenant and the operator are told of a quota.

use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::call::{WithCall, reset_of};
use super::refusal::Refusal;

#[derive(Serialize, ToSchema)]
pub(super) struct OwnUsage {
    tier: String,
    /// A bucket's capacity, or a window's limit.
    limit: u64,
    remaining: u64,
    /// When all of it is back, in Unix seconds.
    reset: u64,
}

/// The key's quota. It costs nothing, and does not count as in flight.
#[utoipa::path(get, path = "/me/usage", responses((status = 200, description = "The quota", body = OwnUsage)))]
pub(super) async fn usage(Extension(call): WithCall) -> Result<Json<OwnUsage>, Refusal> {
    let usage = call.usage().await?;
    Ok(Json(OwnUsage {
        reset: reset_of(&usage),
        tier: usage.tier,
        limit: usage.limit,
        remaining: usage.remaining,
    }))
}
