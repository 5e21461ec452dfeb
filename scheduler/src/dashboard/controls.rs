//! The page's orders. Fields arrive as they were typed, and are checked as the commands check them.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use mosey_frontier::steps::JobOrder;
use mosey_model::JobId;
use mosey_model::budget::Limits;
use mosey_model::job::JobState;
use mosey_model::orders::DomainOrder;
use mosey_model::text::parse_duration;
use serde::Deserialize;

use super::error::{DashboardError, from_redis};
use super::lookup;
use super::state::Dashboard;
use crate::orders;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct JobForm {
    job: String,
    order: String,
}

/// An empty field is one that was left out.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DomainForm {
    domain: String,
    order: String,
    rate: String,
    burst: String,
    concurrency: String,
    length: String,
    reason: String,
}

pub(super) async fn order_job(
    State(dashboard): State<Arc<Dashboard>>,
    form: Result<Json<JobForm>, JsonRejection>,
) -> Result<StatusCode, DashboardError> {
    let Json(form) = form?;
    let job: JobId = form.job.parse().map_err(|why: &str| DashboardError::Invalid(why.into()))?;
    let order = match form.order.as_str() {
        "pause" => JobOrder::Pause,
        "resume" => JobOrder::Resume,
        "cancel" => JobOrder::Cancel,
        _ => return Err(DashboardError::Invalid("the order must be pause, resume or cancel".into())),
    };
    let reply = from_redis(dashboard.services.frontier.control(&job, order)).await?;
    let job = reply.ok_or_else(|| DashboardError::NoSuchJob("no unfinished job has this id".into()))?;
    if job.state.has_ended() && (job.state, order) != (JobState::Cancelled, JobOrder::Cancel) {
        return Err(DashboardError::JobEnded(format!("the job is already {}", job.state)));
    }
    tracing::info!(job = %job.id, "the dashboard ordered: {}", form.order);
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn order_domain(
    State(dashboard): State<Arc<Dashboard>>,
    form: Result<Json<DomainForm>, JsonRejection>,
) -> Result<StatusCode, DashboardError> {
    let Json(form) = form?;
    let domain = lookup::domain(&dashboard, &form.domain).await?;
    let order = form.to_order().map_err(DashboardError::Invalid)?;
    let report = from_redis(orders::order_domain(&dashboard.services, domain, order)).await?;
    tracing::info!(domain = %report.domain, "the dashboard ordered: {}", form.order);
    Ok(StatusCode::NO_CONTENT)
}

impl DomainForm {
    fn to_order(&self) -> Result<DomainOrder, String> {
        Ok(match self.order.as_str() {
            "set" => DomainOrder::Set(self.limits()?),
            "reset" => DomainOrder::Reset,
            "pause" => DomainOrder::Pause(filled(&self.length).map_or(Ok(Duration::MAX), parse_duration)?),
            "resume" => DomainOrder::Resume,
            "block" => DomainOrder::block(filled(&self.reason).unwrap_or(DomainOrder::NO_REASON).into())
                .map_err(|why| format!("the reason {why}"))?,
            "unblock" => DomainOrder::Unblock,
            _ => return Err("the order must be set, reset, pause, resume, block or unblock".into()),
        })
    }

    fn limits(&self) -> Result<Limits, String> {
        let limits = Limits {
            rate: number(&self.rate, "rate must be a number")?,
            burst: number(&self.burst, "burst must be a whole number")?,
            concurrency: number(&self.concurrency, "concurrency must be a whole number")?,
        };
        if limits == Limits::default() {
            return Err("give a rate, a burst or a concurrency".into());
        }
        limits.check().map(|()| limits).map_err(|(name, why)| format!("{name} {why}"))
    }
}

fn filled(field: &str) -> Option<&str> {
    Some(field.trim()).filter(|text| !text.is_empty())
}

fn number<T: FromStr>(field: &str, complaint: &'static str) -> Result<Option<T>, &'static str> {
    filled(field).map(|text| text.parse().or(Err(complaint))).transpose()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn order(form: Value) -> Result<DomainOrder, String> {
        serde_json::from_value::<DomainForm>(form).unwrap().to_order()
    }

    #[test]
    fn an_empty_field_is_left_out() {
        let only_rate = Limits { rate: Some(0.5), ..Limits::default() };
        let set = order(json!({ "order": "set", "rate": " 0.5 ", "burst": "" }));
        assert!(matches!(set, Ok(DomainOrder::Set(limits)) if limits == only_rate));
        assert!(matches!(order(json!({ "order": "pause" })), Ok(DomainOrder::Pause(Duration::MAX))));
        let block = order(json!({ "order": "block" }));
        assert!(matches!(block, Ok(DomainOrder::Block(reason)) if reason == DomainOrder::NO_REASON));
    }

    #[test]
    fn what_the_commands_refuse_is_refused_with_its_reason() {
        for (form, complaint) in [
            (json!({ "order": "set" }), "give a rate"),
            (json!({ "order": "set", "rate": "0" }), "rate must be from"),
            (json!({ "order": "set", "rate": "NaN" }), "rate must be from"),
            (json!({ "order": "set", "burst": "1.5" }), "burst must be a whole number"),
            (json!({ "order": "set", "concurrency": "0" }), "concurrency must be from"),
            (json!({ "order": "pause", "length": "30" }), "not a duration"),
            (json!({ "order": "block", "reason": "two\nlines" }), "one line"),
            (json!({ "order": "block", "reason": "x".repeat(501) }), "500 bytes"),
            (json!({ "order": "delete" }), "the order must be"),
        ] {
            let said = order(form).unwrap_err();
            assert!(said.contains(complaint), "{said}");
        }
    }
}
