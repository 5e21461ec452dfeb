//! An incremental job follows its seeds' pagination for as long as that offers something new.

use std::collections::HashSet;

use mosey_content::found::FoundUrls;
use mosey_frontier::Frontier;
use mosey_frontier::steps::Candidate;
use mosey_model::failure::Failure;
use mosey_model::task::{Role, Task, seen_mark};
use mosey_model::{Fault, Time};
use url::Url;

use super::links::{LinkSource, Links};

/// A sidebar offers the same new links on every page. So does a listing that has moved on by a page
/// between two requests, but hardly twice in a row.
const MOST_REPEATS: u32 = 1;
/// Marks that the next pages of one page carry between them.
const MOST_MARKS: usize = 2000;

impl LinkSource {
    pub(crate) fn is_paged(&self) -> bool {
        self.job.spec.incremental.is_some() && matches!(self.page.role(), Role::Seed | Role::Next)
    }

    /// The page's links, with its next pages first.
    pub(crate) async fn paged_links(
        &self,
        frontier: &Frontier,
        mut found: FoundUrls,
    ) -> Result<Result<Links, Failure>, Fault> {
        let mut next: HashSet<_> = found.next.iter().cloned().collect();
        next.extend(found.urls.iter().filter(|url| self.job.filter.is_next(url)).cloned());
        if next.is_empty() {
            return Ok(self.links(found));
        }
        // Such as "3" and "last". As plain links they would lie a step deeper, and end the pagination there.
        let shapes: HashSet<_> = next.iter().map(shape).collect();
        let (pages, others): (Vec<_>, Vec<_>) = found.urls.into_iter().partition(|url| {
            next.contains(url) || (shapes.contains(&shape(url)) && self.job.filter.passes(url))
        });
        let new_pages =
            self.sift(frontier, pages.iter().map(|url| self.page.beside(url.clone(), Role::Next))).await?;
        let mut new = self.sift(frontier, others.iter().map(|url| self.page.link(url.clone()))).await?;
        new.extend(new_pages.iter().cloned());

        let thorough = self.job.spec.incremental.as_ref().is_some_and(|incremental| incremental.thorough);
        let (streak, mut offered) = novelty(&self.page, &new);
        let goes_on = thorough || (!new.is_empty() && streak <= MOST_REPEATS);
        offered.truncate(MOST_MARKS / next.len());
        let followed =
            pages.into_iter().filter(|url| new_pages.contains(url) || (goes_on && next.contains(url)));
        let tasks = followed.map(|url| {
            let offered = if next.contains(&url) { offered.clone() } else { Vec::new() };
            let mut task = self.page.beside(url, Role::Next);
            (task.changed, task.streak, task.offered) = (Time::NEVER, streak, offered);
            task
        });
        found.urls = others;
        Ok(self.links(found).map(|mut links| {
            links.new.put_first(tasks.filter_map(|task| Some((None, self.candidate(&task)?))));
            links
        }))
    }

    /// Those that the job wants, and that no earlier run has fetched.
    async fn sift(
        &self,
        frontier: &Frontier,
        tasks: impl Iterator<Item = Task>,
    ) -> Result<HashSet<Url>, Fault> {
        let wanted: Vec<(Candidate, Url)> =
            tasks.filter_map(|task| Some((self.candidate(&task)?, task.url))).collect();
        let candidates: Vec<_> = wanted.iter().map(|(candidate, _)| candidate).collect();
        let sifted = frontier.sift(&self.job.id, &candidates, true).await?;
        let new =
            wanted.into_iter().zip(sifted).filter(|(_, link)| link.is_in_scope && link.known_since.is_none());
        Ok(new.map(|((_, url), _)| url).collect())
    }
}

/// The URL with each number in it blanked.
fn shape(url: &Url) -> String {
    let mut shape: Vec<_> = url.as_str().chars().map(|c| if c.is_ascii_digit() { '#' } else { c }).collect();
    shape.dedup_by(|a, b| (*a, *b) == ('#', '#'));
    shape.into_iter().collect()
}

/// How many pages in a row have offered only what the one before them did, and this one's marks.
fn novelty(page: &Task, new: &HashSet<Url>) -> (u32, Vec<String>) {
    let mut marks: Vec<String> = new.iter().map(|url| seen_mark(url)[..6].into()).collect();
    marks.sort();
    let only_repeats = marks.iter().all(|mark| page.offered.binary_search(mark).is_ok());
    (if only_repeats { page.streak + 1 } else { 0 }, marks)
}
