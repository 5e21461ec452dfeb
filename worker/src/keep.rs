//! From a reply, new or stored, to its record: read the body, store it, and pick the links to follow.

use mosey_shared::Fault;
use mosey_shared::frontier::limits::HOPS;
use mosey_shared::frontier::steps::{Fate, NoteRedirect};
use mosey_shared::personal::Policy;
use mosey_shared::record::{Partial, Reason, Record};
use mosey_shared::store::Spool;
use mosey_shared::task::{Role, seen_mark};
use mosey_shared::telemetry::{self, SpanKind};

use crate::cache::Entry;
use crate::extent::Extent;
use crate::links::Links;
use crate::page::{self, Page};
use crate::reply::{Reply, Target};
use crate::settle::Settled;
use crate::visit::Visit;
use mosey_shared::failure::Failure;

impl Visit<'_> {
    pub(crate) async fn keep(
        &self,
        mut reply: Reply,
        record: Record,
    ) -> Result<Result<Settled, Failure>, Fault> {
        if self.credentials > 0 {
            // A cookie that answers a credential is as good as one.
            reply.drop_cookies();
        }
        let entry = Entry::of(&reply, self.credentials);
        let bytes = reply.length;
        let is_picture = reply.rendering.picture.is_some();
        let (mut settled, member) = match self.read(reply, record, true).await? {
            Ok(read) => read,
            Err(failure) => return Ok(Err(failure)),
        };
        if let Some(member) = member {
            let _storing = self.span.child(|| telemetry::span("store", SpanKind::Internal, []));
            settled.record.warc = Some(self.worker.bodies.commit(member).await?);
        }
        let Record { warc, redacted, title, .. } = &*settled.record;
        let mut entry = entry.zip(warc.clone()).map(|(entry, place)| entry.stored_at(place, *redacted));
        entry.iter_mut().filter(|_| is_picture).for_each(|entry| entry.title.clone_from(title));
        Ok(Ok(Settled { bytes, cache: self.cache_change(entry.as_ref()), ..settled }))
    }

    /// `None` if the stored reply has gone, or cannot be read.
    pub(crate) async fn reuse(&self, entry: &Entry, record: Record) -> Result<Option<Settled>, Fault> {
        let Some(reply) = self.stored_reply(entry).await else { return Ok(None) };
        let saved_bytes = reply.length;
        let Ok((mut settled, _)) = self.read(reply, record, false).await? else { return Ok(None) };
        settled.record.redacted = entry.redacted;
        settled.record.title = settled.record.title.take().or(entry.title.clone());
        settled.record.warc = (!self.job.spec.no_bodies).then(|| entry.place());
        Ok(Some(Settled { saved_bytes, ..settled }))
    }

    pub(crate) async fn stored_reply(&self, entry: &Entry) -> Option<Reply> {
        let (place, url, checked) = (entry.place(), self.task.url.clone(), entry.checked);
        let _in_hand = self.worker.cache.room_for(&place).await;
        let member = self.worker.services.store.warc_member(&place).await.ok()?;
        self.off_the_runtime(move || Reply::of_member(member, url, checked)).await.ok()?.ok()
    }

    /// Also gives a new reply's WARC records, if it is to be stored.
    async fn read(
        &self,
        mut reply: Reply,
        record: Record,
        is_new: bool,
    ) -> Result<Result<(Settled, Option<Spool>), Failure>, Fault> {
        let (source, settings, status) =
            (self.source(), self.worker.services.settings.clone(), Some(reply.status.as_u16()));
        let mut notes = std::mem::take(&mut reply.rendering.notes);
        let has_some_items = reply.extent() == Extent::SomeItems;
        notes.extend(has_some_items.then(|| "the site sent only some of its items".into()));
        let is_part = reply.rendering.is_partial || has_some_items;
        let is_light = reply.is_light() && self.job.personal_data == Policy::Keep;
        let read = self.in_turn(is_light, move || {
            let (spec, task) = (&source.job.spec, &source.page);
            let personal_data = if is_new { source.job.personal_data } else { Policy::Keep };
            let redirect = reply.redirect();
            let redacted = personal_data != Policy::Keep && reply.redact_headers();
            let content_type = reply
                .rendering
                .picture
                .as_ref()
                .map(|picture| picture.content_type.into())
                .or_else(|| reply.content_type());
            let location = reply.redirect().as_ref().map(Target::shown);
            let record = Record { status, content_type, location, redacted, ..record };
            let wanted = page::Wanted {
                links: spec.follows_links_at(task.depth) && task.role() != Role::Asset,
                assets: spec.assets,
                listing: matches!(task.role(), Role::Seed | Role::Sitemap),
                body: is_new && !spec.no_bodies,
                has_redacted_headers: redacted,
                max_body: settings.fetch.max_body,
                personal_data,
                agent: &settings.agent,
            };
            let mut page = page::read(reply, wanted)?;
            page.found.drop_params(&source.job.filter);
            let links = (!source.is_paged()).then(|| source.links(std::mem::take(&mut page.found)));
            Ok((record, redirect, page, links))
        });
        let (mut record, redirect, page, links) = match read.await.and_then(|read| read) {
            Ok(read) => read,
            Err(failure) => return Ok(Err(Failure { status, ..failure })),
        };
        let Page { withheld, noarchive, redacted, size, digest, title, found, offers, member } = page;
        let mut links = match links {
            Some(links) => links,
            None => Box::pin(self.source().paged_links(&self.worker.services.frontier, found)).await?,
        };
        let unstored = (noarchive && !self.job.spec.no_bodies)
            .then(|| "its body was not stored: it says noarchive".into());
        record.partial =
            if is_part { Some(Partial::Body) } else { links.note.as_ref().map(|_| Partial::Links) };
        notes.extend(unstored.into_iter().chain(links.note.take()));
        record = match withheld {
            Some(Fate { reason, detail }) => record.ended_by(reason, detail),
            None => {
                let (detail, redacted) =
                    ((!notes.is_empty()).then(|| notes.join("; ")), redacted || record.redacted);
                Record { size: Some(size), digest: Some(digest), title, detail, redacted, ..record }
            }
        };
        if let Some(target) = redirect {
            (record, links) = Box::pin(self.follow(target, record)).await?;
        }
        let offers = self.job.offers(&self.charge.domain, offers);
        Ok(Ok((Settled { links, offers, ..Settled::of(record) }, member)))
    }

    async fn follow(&self, target: Target, record: Record) -> Result<(Record, Links), Fault> {
        let unfollowed = |why| {
            let earlier = record.detail.as_ref().map(|detail| format!("{detail}; ")).unwrap_or_default();
            Record {
                detail: Some(format!("{earlier}the redirect was not followed: {why}")),
                ..record.clone()
            }
        };
        let record = match target.crawlable() {
            Ok(target) if self.job.personal_data.forbids(&target) => {
                unfollowed("its target has personal data in it")
            }
            Ok(target) => {
                let note = NoteRedirect {
                    job: self.charge.job.clone(),
                    from: seen_mark(&self.task.url),
                    to: seen_mark(&target),
                };
                if self.worker.services.frontier.insist(note).await? {
                    record.ended_by(
                        Reason::RedirectLoop,
                        "its redirect leads back to it; the site may want cookies",
                    )
                } else if self.task.hops >= HOPS {
                    record.ended_by(Reason::TooManyRedirects, format!("more than {HOPS} redirects in a row"))
                } else {
                    return Ok((record, self.source().redirect(target)));
                }
            }
            Err(why) => unfollowed(why),
        };
        Ok((record, Links::default()))
    }

    /// Handing a light piece of work to a thread costs as much as the work.
    async fn in_turn<T: Send + 'static>(
        &self,
        is_light: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        if !is_light {
            return Box::pin(self.off_the_runtime(work)).await;
        }
        let _reader = self.worker.readers.acquire().await;
        // Whatever else is ready goes first, since a permit may be waiting in it.
        tokio::task::yield_now().await;
        Ok(work())
    }

    /// A long parse on the runtime's threads would make other visits' permits late.
    pub(crate) async fn off_the_runtime<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let _reader = self.worker.readers.acquire().await;
        tokio::task::spawn_blocking(work)
            .await
            .map_err(|_| Failure::last(Reason::BadReply, "the body could not be read"))
    }
}
