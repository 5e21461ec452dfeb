//! A seed's next pages. An incremental job follows them for as long as they offer something new, and any other
//! to their end.

use std::collections::HashSet;

use mosey_content::found::FoundUrls;
use mosey_content::pagination::{ListingPage, shape};
use mosey_frontier::Frontier;
use mosey_frontier::steps::{Candidate, Sifted};
use mosey_model::task::{PageMarks, Role, Task, seen_mark};
use mosey_model::{Fault, Time};
use url::Url;

use super::links::LinkSource;
use super::trail::{self, Verdict};

/// A sidebar offers the same new links on every page. So does a listing that has moved on by a page
/// between two requests, but hardly twice in a row.
const MOST_REPEATS: u32 = 1;
/// Marks that the next pages of one page carry between them.
const MOST_MARKS: usize = 2000;

/// Where a listing goes from one of its pages.
#[derive(Default)]
pub(super) struct NextPages {
    pub tasks: Vec<Task>,
    /// Why it ends here, though the page names a next one.
    pub note: Option<String>,
    /// Set if the page itself is of no use.
    pub objection: Option<String>,
}

impl LinkSource {
    pub(super) fn is_paged(&self) -> bool {
        let spec = &self.job.spec;
        let is_of_series = spec.incremental.is_some() && spec.follows_links_at(self.page.depth);
        (spec.paginates() || is_of_series) && matches!(self.page.role(), Role::Seed | Role::Next)
    }

    /// Leaves in `found.next` the next pages as the job tells them.
    pub(super) fn find_next(&self, page: &ListingPage, found: &mut FoundUrls) -> PageMarks {
        if let Some(how) = &self.job.paginate {
            found.next = page.next(how, std::mem::take(&mut found.next)).unwrap_or_else(|why| {
                found.note = Some(why.to_string());
                Vec::new()
            });
            found.next.iter_mut().for_each(|url| self.job.filter.drop_params(url));
        }
        found.next.extend(found.urls.iter().filter(|url| self.job.filter.is_next(url)).cloned());
        page.marks(&found.next)
    }

    /// Takes the listing's pages out of `found`.
    pub(super) async fn next_pages(
        &self,
        frontier: &Frontier,
        found: &mut FoundUrls,
        marks: PageMarks,
    ) -> Result<NextPages, Fault> {
        let mut next = HashSet::new();
        let mut pages = std::mem::take(&mut found.next);
        pages.retain(|url| next.insert(url.clone()));
        let shapes: HashSet<_> = next.iter().map(shape).collect();
        if self.job.spec.follows_links_at(self.page.depth) {
            // Such as "3" and "last". As plain links they would lie a step deeper, and end the pagination there.
            let is_page = |url: &mut Url| {
                next.contains(url) || (shapes.contains(&shape(url)) && self.job.filter.passes(url))
            };
            pages.extend(found.urls.extract_if(.., is_page).filter(|url| !next.contains(url)));
        }
        // A page that has been checked would not be read when the listing comes to it.
        found.urls.retain(|url| !self.job.spec.check_links || !shapes.contains(&shape(url)));
        match &self.job.spec.incremental {
            Some(_) if pages.is_empty() => Ok(NextPages::default()),
            Some(series) => self.while_new(frontier, pages, &next, &found.urls, series.thorough).await,
            None => self.to_the_end(frontier, pages, &next, marks, &mut found.note).await,
        }
    }

    /// `lack` says why pages are missing.
    async fn to_the_end(
        &self,
        frontier: &Frontier,
        pages: Vec<Url>,
        next: &HashSet<Url>,
        marks: PageMarks,
        lack: &mut Option<String>,
    ) -> Result<NextPages, Fault> {
        let Verdict { trail, objection } = trail::judge(self.page.trail, marks);
        let task = |url| {
            let mut task = self.page.beside(url, Role::Next);
            (task.trail, task.meta) = (trail, self.page.meta.clone());
            task
        };
        let tasks: Vec<_> = pages.into_iter().filter(|_| trail.is_some()).map(task).collect();
        let sifted = self.sift(frontier, tasks.iter().cloned()).await?;
        if sifted.iter().any(|(url, link)| next.contains(url) && !link.is_in_scope) {
            *lack = Some("its next page lies outside the job's --scope".into());
        }
        // With links to several pages, it is usual that the job has them all.
        let is_loop = matches!(&sifted[..], [(_, only)] if only.is_seen) && self.job.paginate.is_some();
        let is_alone = next.is_empty() && lack.is_none() && self.page.role() == Role::Seed;
        let note = match (is_loop, is_alone) {
            (true, _) => Some("its listing ends here: the next page is one that the job has already".into()),
            (_, true) => Some("no next page was found on it".into()),
            _ => None,
        };
        Ok(NextPages { tasks, note, objection })
    }

    /// Whether the listing breaks off at a redirect to `target`.
    pub(super) async fn is_led_astray(&self, frontier: &Frontier, target: &Task) -> Result<bool, Fault> {
        if target.role() != Role::Next {
            return Ok(false);
        }
        Ok(self.sift(frontier, [target.clone()].into_iter()).await?.iter().any(|(_, link)| !link.is_in_scope))
    }

    async fn while_new(
        &self,
        frontier: &Frontier,
        pages: Vec<Url>,
        next: &HashSet<Url>,
        others: &[Url],
        is_thorough: bool,
    ) -> Result<NextPages, Fault> {
        let new_pages = self
            .new_among(frontier, pages.iter().map(|url| self.page.beside(url.clone(), Role::Next)))
            .await?;
        let mut new = self.new_among(frontier, others.iter().map(|url| self.page.link(url.clone()))).await?;
        new.extend(new_pages.iter().cloned());

        let (streak, mut offered) = novelty(&self.page, &new);
        let goes_on = is_thorough || (!new.is_empty() && streak <= MOST_REPEATS);
        offered.truncate(MOST_MARKS / next.len());
        let followed =
            pages.into_iter().filter(|url| new_pages.contains(url) || (goes_on && next.contains(url)));
        let tasks = followed.map(|url| {
            let offered = if next.contains(&url) { offered.clone() } else { Vec::new() };
            let mut task = self.page.beside(url, Role::Next);
            (task.changed, task.streak, task.offered) = (Time::NEVER, streak, offered);
            task
        });
        Ok(NextPages { tasks: tasks.collect(), ..NextPages::default() })
    }

    /// Those that the job wants, and that no earlier run has fetched.
    async fn new_among(
        &self,
        frontier: &Frontier,
        tasks: impl Iterator<Item = Task>,
    ) -> Result<HashSet<Url>, Fault> {
        let sifted = self.sift(frontier, tasks).await?.into_iter();
        Ok(sifted
            .filter(|(_, link)| link.is_in_scope && link.known_since.is_none())
            .map(|(url, _)| url)
            .collect())
    }

    /// Those that pass the job's patterns.
    async fn sift(
        &self,
        frontier: &Frontier,
        tasks: impl Iterator<Item = Task>,
    ) -> Result<Vec<(Url, Sifted)>, Fault> {
        let wanted: Vec<(Candidate, Url)> =
            tasks.filter_map(|task| Some((self.candidate(&task)?, task.url))).collect();
        let candidates: Vec<_> = wanted.iter().map(|(candidate, _)| candidate).collect();
        let sifted = frontier.sift(&self.job.id, &candidates, true).await?;
        Ok(wanted.into_iter().map(|(_, url)| url).zip(sifted).collect())
    }
}

/// How many pages in a row have offered only what the one before them did, and this one's marks.
fn novelty(page: &Task, new: &HashSet<Url>) -> (u32, Vec<String>) {
    let mut marks: Vec<String> = new.iter().map(|url| seen_mark(url)[..6].into()).collect();
    marks.sort();
    let only_repeats = marks.iter().all(|mark| page.offered.binary_search(mark).is_ok());
    (if only_repeats { page.streak + 1 } else { 0 }, marks)
}
