//! The URL in hand: all that a step may know of the ticket that it works for.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use mosey_frontier::steps::{Charge, Guest, HasAnchor};
use mosey_model::record::Record;
use mosey_model::retry::Moment;
use mosey_model::task::Task;
use mosey_model::{Domain, Fault, Origin, Time};
use mosey_runtime::Services;
use mosey_runtime::telemetry::Span;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::jobs::JobRules;

pub(crate) struct Context<'a> {
    pub services: &'a Services,
    pub job: Arc<JobRules>,
    pub charge: Charge,
    pub task: Task,
    pub claimed_at: Time,
    /// The ticket's domain has no token before then.
    pub token_due: Instant,
    /// Once it is cancelled, no new request starts.
    pub withdraw: &'a CancellationToken,
    pub span: &'a Span,
    /// Set for a request of a rendered page. It counts those of them that wait for a permit.
    pub page_waits: Option<&'a AtomicU32>,
}

impl Context<'_> {
    /// For a request of this page's render.
    pub(crate) fn for_resource<'b>(
        &'b self,
        task: Task,
        withdraw: &'b CancellationToken,
        waits: &'b AtomicU32,
    ) -> Context<'b> {
        let charge = Charge { origin: Origin::of(&task.url), ..self.charge_to(Domain::of(&task.url)) };
        let token_due = Instant::now();
        Context { job: self.job.clone(), charge, task, token_due, withdraw, page_waits: Some(waits), ..*self }
    }

    /// For a request that another domain's budget may pay for.
    pub(crate) fn charge_to(&self, domain: Domain) -> Charge {
        let guest = Guest { tenant: self.job.spec.tenant.clone(), limits: self.job.spec.limits };
        Charge { domain, guest: Some(Arc::new(guest)), ..self.charge.clone() }
    }

    /// With nothing yet known of the reply.
    pub(crate) fn record(&self) -> Record {
        Record::of(&self.task, self.charge.domain.clone())
    }

    /// For the retry policy.
    pub(crate) fn moment(&self, now: Time) -> Moment<'_> {
        Moment { now, rules: &self.services.settings.retry, jitter: fastrand::f64() }
    }

    /// `domain` is that of the URL which the anchor is for.
    pub(crate) async fn has_anchor(&self, domain: &Domain, anchor: String) -> Result<bool, Fault> {
        if self.job.anchors.get(&anchor).is_none() {
            let ask = HasAnchor { job: self.charge.job.clone(), anchor: anchor.clone() };
            if !self.services.frontier.of(domain).insist(ask).await? {
                return Ok(false);
            }
            self.job.anchors.insert(anchor, ());
        }
        Ok(true)
    }
}
