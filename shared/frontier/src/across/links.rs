//! What the shards know of a page's links, and whether a redirect closes a loop.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use mosey_model::task::seen_mark;
use mosey_model::{Domain, Fault, JobId, Layout, Shard};
use url::Url;

use crate::limits::HOPS;
use crate::steps::{Candidate, NoteRedirect, Sift, Sifted};
use crate::{BATCH_WEIGHT, Frontier};

/// A shard that is down must not hold up the pages of the others.
const PATIENCE: Duration = Duration::from_millis(500);

impl Frontier {
    /// What each candidate's shard knows of it. With `insists` it outlasts an outage. Otherwise a shard that
    /// does not answer soon is taken to want them all.
    pub async fn sift(
        &self,
        job: &JobId,
        candidates: &[&Candidate],
        insists: bool,
    ) -> Result<Vec<Sifted>, Fault> {
        let layout = self.layout().await?;
        let mut by_shard = BTreeMap::<_, Vec<_>>::new();
        for (position, candidate) in candidates.iter().enumerate() {
            by_shard.entry(layout.shard_of(&candidate.domain)).or_default().push(position);
        }
        let ask = async |shard, positions: &[usize]| {
            let offered = positions.iter().map(|position| candidates[*position].clone()).collect();
            let (shard, step) = (self.shard(shard), Sift { job: job.clone(), candidates: offered });
            if insists {
                return shard.insist(step).await;
            }
            let answer = tokio::time::timeout(PATIENCE, shard.try_once(step)).await.unwrap_or(Ok(None))?;
            Ok(answer.unwrap_or_default())
        };
        let chunks: Vec<_> = by_shard
            .iter()
            .flat_map(|(shard, positions)| positions.chunks(BATCH_WEIGHT / 2).map(|chunk| (*shard, chunk)))
            .collect();
        let mut asked = Vec::new();
        for (shard, chunk) in &chunks {
            asked.push(ask(*shard, chunk));
        }
        let answers = try_join_all(asked).await?;
        let mut all = vec![Sifted { is_in_scope: true, is_seen: false, known_since: None }; candidates.len()];
        for ((_, positions), answer) in chunks.iter().zip(answers) {
            positions.iter().zip(answer).for_each(|(position, sifted)| all[*position] = sifted);
        }
        Ok(all)
    }

    /// Remembers a redirect, and says whether it closes a loop. A loop through a shard that is down goes unnamed.
    pub async fn note_redirect(&self, job: &JobId, from: &Url, to: &Url) -> Result<bool, Fault> {
        let layout = self.layout().await?;
        let own = layout.shard_of(&Domain::of(from));
        let start = seen_mark(from);
        let target = NoteRedirect::target(layout, own, to);
        let step = |to, is_new| NoteRedirect { job: job.clone(), from: start.clone(), to, is_new };
        let mut reached = self.shard(own).insist(step(target, true)).await?;
        for _ in 0..HOPS {
            let Some((mark, shard)) = reached.as_deref().and_then(|last| last.split_once('@')) else { break };
            let Ok(shard) = shard.parse() else { break };
            reached = match mark == start {
                true => Some(start.clone()),
                false => self.shard(Shard(shard)).try_once(step(mark.into(), false)).await?.flatten(),
            };
        }
        Ok(reached == Some(start))
    }
}

impl NoteRedirect {
    /// How the shard `own` names a redirect's target: by its mark, and its shard if that is another.
    pub fn target(layout: Layout, own: Shard, url: &Url) -> String {
        match layout.shard_of(&Domain::of(url)) {
            shard if shard == own => seen_mark(url),
            shard => format!("{}@{shard}", seen_mark(url)),
        }
    }
}
