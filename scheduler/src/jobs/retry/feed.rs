//! Gives a new round its URLs. Every one is either seen or waiting again, and the seeds leave their anchors as they did.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use mosey_frontier::steps::{NoteRedirect, ProbeNow, Seen};
use mosey_model::job::JobSpec;
use mosey_model::record::Record;
use mosey_model::scope::Scope;
use mosey_model::task::{Role, Task, mark_of};
use mosey_model::{Domain, Origin, Shard};
use mosey_runtime::Services;

use super::leftovers::{self, Leftover, LeftoverFile};
use crate::jobs::batches::Batches;
use crate::jobs::choice::Choice;
use crate::jobs::intake::{IntakeError, OpenJob, Seed, anchors_of};
use crate::jobs::records::RecordReader;

/// A database takes marks in their order with a small part of the writes.
const MARKS_SORTED_AT_ONCE: usize = 250_000;
const PROBES_AT_ONCE: usize = 200;

pub(super) struct Feed<'a> {
    pub services: &'a Services,
    pub open: &'a mut OpenJob,
    pub spec: &'a JobSpec,
    pub choice: &'a Choice,
    pub despite_refusals: bool,
}

impl Feed<'_> {
    pub(super) async fn add_records(&mut self, mut earlier: RecordReader<'_>) -> Result<(), IntakeError> {
        let layout = self.open.layout();
        let mut seen = Vec::new();
        // Where a seed was redirected to, without widening the scope.
        let mut out_of_scope = HashSet::new();
        while let records @ [_, ..] = &earlier.next_records().await?[..] {
            let (mut anchors, mut again) = (Batches::default(), Vec::new());
            for record @ Record { url, role, referrer, location, .. } in records {
                let Some(mut task) = record.task_again() else { continue };
                task.left_scope = referrer.as_ref().is_some_and(|from| out_of_scope.contains(from));
                let widens = self.note_anchors(&task, &mut anchors);
                if *role == Role::Seed && !widens && self.spec.scope == Scope::Prefix {
                    out_of_scope.insert(url.clone());
                }
                let shard = layout.shard_of(&record.domain);
                let domain = (!role.is_aside()).then(|| record.domain.clone());
                if self.choice.takes(record) {
                    // Under another mark, so that it counts at its domain and is still new.
                    seen.push((
                        shard,
                        Seen { mark: mark_of(&format!("failed {url}")), domain, target: None },
                    ));
                    (task.attempts, task.left_scope) = (record.attempts, false);
                    again.push((Seed::again(&task), task));
                } else {
                    let target = location.as_ref().and_then(|target| target.parse().ok());
                    let target = target.map(|target| NoteRedirect::target(layout, shard, &target));
                    seen.push((shard, Seen { mark: record.seen_mark(), domain, target }));
                }
            }
            self.open.send(anchors).await?;
            self.add(again).await?;
            if seen.len() >= MARKS_SORTED_AT_ONCE {
                self.tell_seen(std::mem::take(&mut seen)).await?;
            }
        }
        self.tell_seen(seen).await
    }

    /// After the records, whose marks turn away those that have one by now.
    pub(super) async fn add_leftovers(&mut self, files: &[LeftoverFile]) -> Result<(), IntakeError> {
        for file in files {
            let (mut anchors, mut taken) = (Batches::default(), Vec::new());
            for Leftover { task, needs } in leftovers::read(&self.services.store, file).await? {
                self.note_anchors(&task, &mut anchors);
                if self.choice.takes_leftover(&task) {
                    taken.push((Seed::left_over(&task, needs), task));
                }
            }
            self.open.send(anchors).await?;
            self.add(taken).await?;
        }
        Ok(())
    }

    /// Returns whether it is a seed that the user gave, or that widens the scope as a redirect of one.
    fn note_anchors(&self, task: &Task, anchors: &mut Batches) -> bool {
        let own = match (task.role(), task.referrer()) {
            (Role::Seed, None) => Some(anchors_of(&task.url, self.spec)),
            (Role::Seed, Some(from)) if !task.left_scope => from
                .parse()
                .ok()
                .and_then(|from| self.spec.scope.anchor_after_redirect(&from, &task.url))
                .map(|anchor| vec![anchor]),
            _ => None,
        };
        let Some(own) = own else { return false };
        if !own.is_empty() {
            anchors.to(self.open.layout().shard_of(&Domain::of(&task.url))).anchors.extend(own);
        }
        true
    }

    /// Their sites may have healed, so they wait out no backoff.
    async fn add(&mut self, urls: Vec<(Seed, Task)>) -> Result<(), IntakeError> {
        let sites: HashSet<_> =
            urls.iter().map(|(_, task)| (Domain::of(&task.url), Origin::of(&task.url))).collect();
        let (frontier, despite_refusals) = (&self.services.frontier, self.despite_refusals);
        let probes = Vec::from_iter(sites.into_iter().map(|(domain, origin)| ProbeNow {
            domain,
            origin,
            despite_refusals,
        }));
        stream::iter(probes)
            .map(|probe| frontier.insist(probe))
            .buffer_unordered(PROBES_AT_ONCE)
            .try_collect::<()>()
            .await?;
        self.open.add(urls.into_iter().map(|(seed, _)| seed).collect(), &mut 0).await
    }

    async fn tell_seen(&mut self, mut seen: Vec<(Shard, Seen)>) -> Result<(), IntakeError> {
        seen.sort_unstable_by(|(_, a), (_, b)| a.mark.cmp(&b.mark));
        let mut by_shard = Batches::default();
        seen.into_iter().for_each(|(shard, url)| by_shard.to(shard).seen.push(url));
        self.open.send(by_shard).await
    }
}
