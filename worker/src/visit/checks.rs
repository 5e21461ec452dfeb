//! `--check-links`: a link that the job does not follow is asked for once, and leads nowhere.

use mosey_frontier::Frontier;
use mosey_frontier::steps::Candidate;
use mosey_model::Fault;
use mosey_model::task::{Role, Task};
use url::Url;

use super::links::LinkSource;

impl LinkSource {
    /// Takes those that are only checked out of the page's `links`.
    pub(super) async fn take_checks(
        &self,
        frontier: &Frontier,
        links: &mut Vec<Url>,
    ) -> Result<Vec<Url>, Fault> {
        links.retain(|url| self.is_new(url, Role::Link) && self.is_new(url, Role::Checked));
        let tasks: Vec<_> = links.iter().map(|url| self.page.link(url.clone())).collect();
        let mut are_followed = self.are_followed(frontier, &tasks).await?.into_iter();
        Ok(links.extract_if(.., |_| are_followed.next() != Some(true)).collect())
    }

    /// A redirect may lead a link out of the scope, or a check into it.
    pub(super) async fn in_its_role(&self, frontier: &Frontier, target: Task) -> Result<Task, Fault> {
        if !self.job.spec.check_links || !matches!(target.role(), Role::Link | Role::Checked) {
            return Ok(target);
        }
        let link = target.in_role(Role::Link);
        let is_followed = self.are_followed(frontier, std::slice::from_ref(&link)).await? == [true];
        Ok(if is_followed { link } else { link.in_role(Role::Checked) })
    }

    async fn are_followed(&self, frontier: &Frontier, links: &[Task]) -> Result<Vec<bool>, Fault> {
        let is_near = |link: &&Task| self.job.spec.follows_links_at(link.depth.saturating_sub(1));
        let offered: Vec<Option<Candidate>> = links
            .iter()
            .map(|link| Some(link).filter(is_near).and_then(|link| self.candidate(link)))
            .collect();
        let candidates: Vec<_> = offered.iter().flatten().collect();
        let mut sifted = frontier.sift(&self.job.id, &candidates, true).await?.into_iter();
        Ok(offered
            .iter()
            .map(|offered| offered.is_some() && sifted.next().is_some_and(|link| link.is_in_scope))
            .collect())
    }
}
