//! From a reply, new or stored, to its record and the links that it adds to its job.

use mosey_content::extent::Extent;
use mosey_model::Fault;
use mosey_model::failure::Failure;
use mosey_model::job::{Mode, Policy};
use mosey_model::record::{Partial, Record};
use mosey_model::report::Ending;
use mosey_model::task::Role;
use mosey_store::Spool;

use super::links::LinkSource;
use super::page::{self, PageReading, ReadOptions};
use super::redirects;
use super::settle::Settled;
use super::traps::Descent;
use crate::context::Context;
use crate::readers::Readers;
use crate::reply::{Reply, Target};

/// Where a reply has just come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Via {
    Site,
    /// It has been screened for personal data and stored before.
    Cache,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum ReadResult {
    /// With its WARC records, if it is to be stored.
    Read(Settled, Option<Spool>),
    Unreadable(Failure),
}

/// `record` has what is known apart from the reply.
pub(super) async fn read(
    context: &Context<'_>,
    readers: &Readers,
    source: LinkSource,
    mut reply: Reply,
    via: Via,
    record: &Record,
) -> Result<ReadResult, Fault> {
    let Context { services, job, charge, .. } = context;
    let settings = services.settings.clone();
    let status = Some(reply.status.as_u16());
    let mut notes = std::mem::take(&mut reply.rendering.notes);
    let has_some_items = reply.extent() == Extent::SomeItems;
    notes.extend(has_some_items.then(|| "the site sent only some of its items".into()));
    let is_part = reply.rendering.is_partial || has_some_items;
    let is_light = reply.is_light() && job.personal_data == Policy::Keep;
    let record = Record { status, ..record.clone() };

    let work = move || {
        let LinkSource { job, page: task, .. } = &source;
        let personal_data = if via == Via::Site { job.personal_data } else { Policy::Keep };
        let redirect = reply.redirect();
        let redacted = personal_data != Policy::Keep && reply.redact_headers();
        let picture_type = reply.rendering.picture.as_ref().map(|picture| picture.content_type.into());
        let content_type = picture_type.or_else(|| reply.content_type());
        let location = reply.redirect().as_ref().map(Target::shown);
        let record = Record { content_type, location, redacted, ..record };
        let options = ReadOptions {
            links: job.spec.follows_links_at(task.depth) && task.role() != Role::Asset,
            routes: job.spec.mode != Mode::Html,
            endless_likeness: Descent::endless_likeness(task),
            assets: job.spec.assets,
            listing: matches!(task.role(), Role::Seed | Role::Sitemap),
            body: via == Via::Site && !job.spec.no_bodies,
            has_redacted_headers: redacted,
            max_body: settings.fetch.max_body,
            personal_data,
            agent: &settings.agent,
        };
        let mut page = page::read(reply, options)?;
        page.found.drop_params(&job.filter);
        // Pagination needs the frontier, which this thread cannot wait for.
        let links = (!source.is_paged()).then(|| source.links(std::mem::take(&mut page.found)));
        Ok((source, record, redirect, page, links))
    };
    let done = if is_light { readers.run_light(work).await } else { Box::pin(readers.run(work)).await };
    let (source, mut record, redirect, page, links) = match done {
        Ok(done) => done,
        Err(failure) => return Ok(ReadResult::Unreadable(Failure { status, ..failure })),
    };

    let PageReading { withheld, noarchive, redacted, size, digest, title, found, offers, member } = page;
    let links = match links {
        Some(links) => links,
        None => Box::pin(source.paged_links(&services.frontier, found)).await?,
    };
    let mut links = match links {
        Ok(links) => links,
        Err(failure) => return Ok(ReadResult::Unreadable(Failure { status, ..failure })),
    };
    record.partial = if is_part { Some(Partial::Body) } else { links.note.as_ref().map(|_| Partial::Links) };
    if noarchive && !job.spec.no_bodies {
        notes.push("its body was not stored: it says noarchive".into());
    }
    notes.extend(links.note.take());
    record = match withheld {
        Some(Ending { reason, detail }) => record.ended_by(reason, detail),
        None => Record {
            size: Some(size),
            digest: Some(digest),
            title,
            detail: (!notes.is_empty()).then(|| notes.join("; ")),
            redacted: redacted || record.redacted,
            ..record
        },
    };
    if let Some(target) = redirect {
        (record, links) = Box::pin(redirects::follow(&services.frontier, &source, target, record)).await?;
    }
    let offers = job.offers(&charge.domain, offers);
    Ok(ReadResult::Read(Settled { links, offers, ..Settled::of(record) }, member))
}
