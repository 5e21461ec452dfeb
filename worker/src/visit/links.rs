//! Which of the URLs that a reply names its job is offered, and in what role.

use std::sync::Arc;

use mosey_content::dates::Changed;
use mosey_content::found::FoundUrls;
use mosey_content::personal;
use mosey_frontier::limits::HOPS;
use mosey_frontier::steps::Candidate;
use mosey_model::Time;
use mosey_model::failure::Failure;
use mosey_model::task::{Role, Task};
use url::Url;

use super::pile::{Link, LinkPile};
use super::traps::Descent;
use crate::jobs::JobRules;
use crate::offered::KnownLinks;

/// The protocol allows no index inside an index, but sites have them. Style sheets may nest as deep.
const DEEPEST_INDEX: u32 = 5;

/// What a page adds to its job.
#[derive(Default)]
pub(crate) struct Links {
    pub redirect: Option<Box<Redirect>>,
    pub new: LinkPile,
    pub note: Option<String>,
    pub counts_as_page: CountsAsPage,
}

pub(crate) struct Redirect {
    pub target: Candidate,
    /// What it adds to the job's scope.
    pub anchors: Vec<String>,
}

/// Whether a 2xx reply counts among its job's pages. A sitemap or a feed is only the way to them, and a
/// job that got nothing else has not succeeded.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum CountsAsPage {
    #[default]
    Yes,
    No,
    /// In an incremental job, a listing stands for those of its entries that earlier runs got.
    IfAnEntryIsKnown,
}

/// A page, as the source of links.
#[derive(Clone)]
pub(crate) struct LinkSource {
    pub job: Arc<JobRules>,
    pub page: Task,
    pub known: KnownLinks,
    pub now: Time,
}

impl LinkSource {
    /// `checked` are the links that are asked for, and not followed.
    pub(crate) fn links(&self, found: FoundUrls, checked: Vec<Url>) -> Result<Links, Failure> {
        let counts_as_page = self.counts_as_page(&found);
        let FoundUrls { urls, refresh, likeness, listed, sitemaps, mut assets, imports, mut note, .. } =
            found;
        let Self { job, page, .. } = self;
        let descent = Descent::of(page, likeness);
        // A seed that only sends its visitors on has moved.
        let has_moved = |target: &Url| {
            page.role() == Role::Seed && page.hops < HOPS && *target != page.url && urls.len() <= 3
        };
        let redirect = refresh
            .filter(has_moved)
            .filter(|target| !self.covers(target) && !job.filter.excludes(target))
            .and_then(|target| self.redirect(page.redirect(target)).redirect);
        let widened = redirect.is_some().then(|| self.known.widened());
        let links = urls.into_iter().filter_map(|url| {
            let key = widened.as_ref().unwrap_or(&self.known).key_if_new(&url, Role::Link)?;
            let mut task = page.link(url);
            task.likeness = descent.passed_to(&task.url);
            Some((Some(key), self.candidate(&task)?))
        });
        // A server may answer a missing image with a page, whose own images are missing too.
        if page.role() == Role::Asset {
            assets.clear();
        }
        assets.extend(imports.into_iter().filter(|_| page.streak <= DEEPEST_INDEX));
        let assets = assets.into_iter().filter(|url| *url != page.url).filter_map(|url| {
            let key = self.known.key_if_new(&url, Role::Asset)?;
            let mut task = page.beside(url, Role::Asset);
            task.streak = if page.role() == Role::Asset { page.streak + 1 } else { 0 };
            Some((Some(key), self.candidate(&task)?))
        });
        let listed = listed.into_iter().map(|(url, changed)| {
            let mut task = page.beside(url, Role::Listed);
            task.changed = changed.map_or(Time(0), |changed| self.outdated_before(changed));
            task
        });
        let is_too_deep = page.streak >= DEEPEST_INDEX && !sitemaps.is_empty();
        if is_too_deep {
            note = Some(format!("its sitemaps were not read: it lies inside {DEEPEST_INDEX} other indexes"));
        }
        let sitemaps = sitemaps.into_iter().filter(|_| !is_too_deep).map(|url| self.sitemap(url));
        let others = sitemaps.chain(listed).filter_map(|task| Some((None, self.candidate(&task)?)));
        // Last, since a URL keeps the role in which it first comes.
        let checked = checked.into_iter().filter_map(|url| {
            let key = self.known.key_if_new(&url, Role::Checked)?;
            Some((Some(key), self.candidate(&page.link(url).in_role(Role::Checked))?))
        });
        let new = LinkPile::of(links.chain(assets).chain(others).chain(checked)).map_err(Failure::local)?;
        Ok(Links { redirect, new, note, counts_as_page })
    }

    /// As far as this worker knows.
    pub(super) fn is_new(&self, url: &Url, role: Role) -> bool {
        self.known.key_if_new(url, role).is_some()
    }

    /// An incremental job may never look at the page again, so it assumes the latest moment of change.
    fn outdated_before(&self, changed: Changed) -> Time {
        if self.job.spec.incremental.is_some() { changed.to } else { changed.outdates_cache(self.now) }
    }

    fn counts_as_page(&self, found: &FoundUrls) -> CountsAsPage {
        let filter = &self.job.filter;
        let is_seed = self.page.role() == Role::Seed;
        if !found.is_listing {
            return if self.page.role() == Role::Sitemap { CountsAsPage::No } else { CountsAsPage::Yes };
        }
        let entries = || found.listed.iter().map(|(url, _)| url);
        let named = || entries().chain(&found.sitemaps);
        // As with `--exclude .`, which asks for the listing itself.
        if is_seed && named().next().is_some() && named().all(|url| filter.excludes(url)) {
            return CountsAsPage::Yes;
        }
        if self.job.spec.incremental.is_none() || !found.sitemaps.is_empty() {
            return CountsAsPage::No;
        }
        let has_no_news = is_seed && found.note.is_none() && !entries().any(|url| filter.passes(url));
        if has_no_news { CountsAsPage::Yes } else { CountsAsPage::IfAnEntryIsKnown }
    }

    /// For `--sitemaps`: those that a seed's robots.txt names.
    pub(crate) fn sitemaps(&self, named: &[String]) -> Vec<Link> {
        let wanted = named.iter().filter(|_| self.job.spec.sitemaps && self.page.role() == Role::Seed);
        let candidate = |(number, url): (usize, &String)| {
            let url = mosey_model::crawlable(self.page.url.join(url).ok()?).ok()?;
            let key = self.known.key_if_new(&url, Role::Sitemap)?;
            let is_uncounted = number < self.job.spec.uncounted_sitemaps;
            Some((Some(key), Candidate { is_uncounted, ..self.candidate(&self.sitemap(url))? }))
        };
        wanted.enumerate().filter_map(candidate).collect()
    }

    /// An incremental job asks for every sitemap: an index's dates are too often stale.
    fn sitemap(&self, url: Url) -> Task {
        let mut task = self.page.beside(url, Role::Sitemap);
        task.streak = self.page.streak + 1;
        task.changed = if self.job.spec.incremental.is_some() { Time::NEVER } else { Time(0) };
        task
    }

    /// Whether it lies in the scope that this page would make as a seed.
    fn covers(&self, url: &Url) -> bool {
        let scope = self.job.spec.scope;
        scope.anchor(&self.page.url).is_none_or(|own| scope.anchors_covering(url).contains(&own))
    }

    /// Where a seed redirects to is a seed too, as far as the scope goes.
    pub(crate) fn redirect(&self, mut task: Task) -> Links {
        let spec = &self.job.spec;
        let is_seed = spec.has_scope() && self.page.role() == Role::Seed;
        let anchors = (is_seed && !self.page.left_scope)
            .then(|| spec.scope.anchor_after_redirect(&self.page.url, &task.url))
            .flatten();
        task.left_scope = is_seed && anchors.is_none();
        let target = self.candidate(&task);
        let redirect =
            target.map(|target| Box::new(Redirect { target, anchors: anchors.into_iter().collect() }));
        Links { redirect, ..Links::default() }
    }

    /// `None` if the job's patterns or its policy rule the URL out.
    pub(crate) fn candidate(&self, task: &Task) -> Option<Candidate> {
        let JobRules { spec, filter, personal_data, .. } = &*self.job;
        let url = &task.url;
        let (passes, needs_scope) = match task.role() {
            Role::Seed => (true, false),
            Role::Link => (filter.passes(url), true),
            // `--include` names the pages that are wanted, not the way to them.
            Role::Sitemap | Role::Asset | Role::Checked => (!filter.excludes(url), false),
            Role::Next => (!filter.excludes(url), true),
            // Whoever gives a sitemap or a feed wants what it lists, wherever that is.
            Role::Listed => (filter.passes(url), spec.sitemaps),
        };
        let needs = || if needs_scope { spec.scope.anchors_covering(url) } else { Vec::new() };
        (passes && !personal::forbids(*personal_data, url)).then(|| Candidate::new(task, needs()))
    }
}
