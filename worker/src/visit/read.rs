//! From a reply, new or stored, to its record and the links that it adds to its job.

use mosey_content::extent::Extent;
use mosey_content::found::FoundUrls;
use mosey_content::pagination::ListingPage;
use mosey_frontier::Frontier;
use mosey_model::Fault;
use mosey_model::failure::Failure;
use mosey_model::job::{Mode, Policy};
use mosey_model::record::{Partial, Reason, Record};
use mosey_model::report::Ending;
use mosey_model::task::{PageMarks, Role};
use mosey_store::Spool;

use super::links::{LinkSource, Links};
use super::page::{self, PageReading, ReadOptions};
use super::paging::NextPages;
use super::redirects;
use super::settle::Settled;
use super::traps::Descent;
use crate::context::Context;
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
    source: LinkSource,
    mut reply: Box<Reply>,
    via: Via,
    record: &Record,
) -> Result<ReadResult, Fault> {
    let Context { services, job, charge, .. } = context;
    let settings = services.settings.clone();
    if source.page.role() == Role::Checked {
        return Box::pin(of_check(context, source, reply, record)).await;
    }
    let status = Some(reply.status.as_u16());
    let mut notes = std::mem::take(&mut reply.rendering.notes);
    let has_some_items = reply.extent() == Extent::SomeItems;
    notes.extend(has_some_items.then(|| "the site sent only some of its items".into()));
    let is_part = reply.rendering.is_partial || has_some_items;
    let is_light = reply.is_light() && job.personal_data == Policy::Keep && !source.is_paged();
    let record = Record { status, ..record.clone() };

    let work = Box::new(move || {
        let LinkSource { job, page: task, .. } = &source;
        let personal_data = if via == Via::Site { job.personal_data } else { Policy::Keep };
        let redirect = reply.redirect();
        let redacted = personal_data != Policy::Keep && reply.redact_headers();
        let picture_type = reply.rendering.picture.as_ref().map(|picture| picture.content_type.into());
        let content_type = picture_type.or_else(|| reply.content_type());
        let location = reply.redirect().as_ref().map(Target::shown);
        let record = Record { content_type, location, redacted, ..record };
        let options = ReadOptions {
            links: (job.spec.follows_links_at(task.depth) || job.spec.check_links || source.is_paged())
                && task.role() != Role::Asset,
            paged: source.is_paged(),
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
        let head = source.is_paged().then(|| (reply.url.clone(), reply.headers.clone()));
        let mut page = page::read(*reply, options)?;
        page.found.drop_params(&job.filter);
        let of_listing =
            head.zip(page.whole.take()).map(|((url, headers), body)| ListingPage::new(&url, &headers, body));
        let marks = of_listing.map(|listing| source.find_next(&listing, &mut page.found));
        // These need the frontier, which this thread cannot wait for.
        let must_ask = source.is_paged() || job.spec.check_links;
        let links = (!must_ask).then(|| source.links(std::mem::take(&mut page.found), Vec::new()));
        Ok(Box::new((source, record, redirect, page, marks, links)))
    });
    let done =
        if is_light { job.readers.run_light(work).await } else { Box::pin(job.readers.run(work)).await };
    let (source, mut record, redirect, page, marks, links) = match done {
        Ok(done) => *done,
        Err(failure) => return Ok(ReadResult::Unreadable(Failure { status, ..failure })),
    };

    let PageReading {
        mut withheld, noarchive, redacted, size, digest, title, found, offers, mut member, ..
    } = page;
    let (links, NextPages { note, objection, .. }) = match links {
        Some(links) => (links, NextPages::default()),
        None => Box::pin(choose_links(&services.frontier, &source, found, marks)).await?,
    };
    notes.extend(note);
    if let Some(detail) = objection {
        (withheld, member) = (withheld.or(Some(Ending { reason: Reason::Trap, detail })), None);
    }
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

/// For a page with next pages, or with links to check. `marks` are those of a listing's page.
async fn choose_links(
    frontier: &Frontier,
    source: &LinkSource,
    mut found: FoundUrls,
    marks: Option<PageMarks>,
) -> Result<(Result<Links, Failure>, NextPages), Fault> {
    let spec = &source.job.spec;
    let next = match marks {
        Some(marks) => source.next_pages(frontier, &mut found, marks).await?,
        None => NextPages::default(),
    };
    let checked =
        if spec.check_links { source.take_checks(frontier, &mut found.urls).await? } else { Vec::new() };
    if !spec.follows_links_at(source.page.depth) {
        (found.urls, found.refresh) = (Vec::new(), None);
    }
    let links = source.links(found, checked).map(|mut links| {
        links.new.put_first(next.tasks.iter().filter_map(|task| Some((None, source.candidate(task)?))));
        links
    });
    Ok((links, next))
}

/// Only its head has been received.
async fn of_check(
    context: &Context<'_>,
    source: LinkSource,
    mut reply: Box<Reply>,
    record: &Record,
) -> Result<ReadResult, Fault> {
    let redirect = reply.redirect();
    let record = Record {
        redacted: source.job.personal_data != Policy::Keep && reply.redact_headers(),
        status: Some(reply.status.as_u16()),
        content_type: reply.content_type(),
        location: reply.redirect().as_ref().map(Target::shown),
        ..record.clone()
    };
    let (record, links) = match redirect {
        Some(target) => redirects::follow(&context.services.frontier, &source, target, record).await?,
        None => (record, Links::default()),
    };
    Ok(ReadResult::Read(Settled { links, ..Settled::of(record) }, None))
}
