//! The robots.txt that a job obeyed, for its archive.

use std::io::{self, Read, Seek};

use mosey_frontier::Outage;
use mosey_model::Fault;
use mosey_model::job::Policy;
use mosey_store::warc;

use crate::context::Context;
use crate::reply::Reply;

/// Whether the job keeps it, and this worker has yet to see to that. Its comments may name people.
pub(super) fn is_wanted(Context { job, charge, .. }: &Context<'_>) -> bool {
    job.spec.assets
        && !job.spec.no_bodies
        && job.personal_data == Policy::Keep
        && !job.archived_robots.contains_key(&charge.origin)
}

pub(super) fn member_of(reply: &mut Reply) -> io::Result<Vec<u8>> {
    let mut member = Vec::new();
    let mut spooled = reply.member_without_cookies()?;
    spooled.rewind()?;
    spooled.read_to_end(&mut member).map(|_| member)
}

/// For the fleet's copy, which has only the text.
pub(super) async fn keep_text(context: &Context<'_>, text: &[u8]) -> Result<(), Fault> {
    let url = format!("{}/robots.txt", context.charge.origin);
    let member = warc::resource_member(&url, context.claimed_at.timestamp(), "text/plain", text);
    keep(context, member.ok().filter(|_| !text.is_empty())).await
}

pub(super) async fn keep(context: &Context<'_>, member: Option<Vec<u8>>) -> Result<(), Fault> {
    let Context { services, job, charge, .. } = context;
    if let Some(member) = member {
        let add = || async {
            if services.store.purges().await?.covers(&charge.domain, context.claimed_at) {
                return Ok(());
            }
            services.store.add_robots(&job.id, &charge.origin, member.clone()).await
        };
        Outage::of("the store to take a robots.txt").outlast(add).await?;
    }
    job.archived_robots.insert(charge.origin.clone(), ());
    Ok(())
}
