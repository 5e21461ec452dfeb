//! A page's links, until its job has taken them. Those beyond a bound wait in a temporary file: a sitemap has
//! 50,000, and a worker may have a thousand replies in hand.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use mosey_frontier::BATCH_WEIGHT;
use mosey_frontier::steps::{Candidate, Scale};
use mosey_model::failure::Failure;
use mosey_model::task::Task;

use crate::readers;

const MOST_BYTES: usize = 128 << 10;

/// A plain link comes with its key in `KnownLinks`.
pub(crate) type Link = (Option<u128>, Candidate);

#[derive(Default)]
pub(crate) struct LinkPile {
    first: VecDeque<Link>,
    /// `None` once it has been read to its end.
    rest: Option<BufReader<File>>,
}

impl LinkPile {
    pub(crate) fn of(mut links: impl Iterator<Item = Link>) -> io::Result<Self> {
        let first = take_bytes(|| Ok(links.next()))?;
        let Some(next) = links.next() else { return Ok(Self { first, rest: None }) };
        let mut file = BufWriter::new(tempfile::tempfile()?);
        for (key, Candidate { needs, task, .. }) in [next].into_iter().chain(links) {
            writeln!(file, "{}\t{}", serde_json::to_string(&(key, needs))?, task.0)?;
        }
        let mut file = file.into_inner()?;
        file.rewind()?;
        Ok(Self { first, rest: Some(BufReader::new(file)) })
    }

    pub(crate) fn put_first(&mut self, links: impl IntoIterator<Item = Link>) {
        self.first = links.into_iter().chain(self.first.drain(..)).collect();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_empty() && self.rest.is_none()
    }

    /// As many as one step can admit.
    pub(crate) async fn take_some(&mut self) -> Result<Vec<Link>, Failure> {
        if self.first.is_empty()
            && let Some(file) = self.rest.take()
        {
            *self = Box::pin(readers::run_ahead(move || Self::read_on(file).map_err(Failure::local))).await?;
        }
        let mut scale = Scale::default();
        let fits = |(_, candidate): &&Link| {
            let has_room = scale.weight() < BATCH_WEIGHT;
            scale.add(candidate);
            has_room
        };
        let count = self.first.iter().take_while(fits).count();
        Ok(self.first.drain(..count).collect())
    }

    fn read_on(mut file: BufReader<File>) -> io::Result<Self> {
        let mut lines = (&mut file).lines();
        let first = take_bytes(|| lines.next().map(|line| read_link(&line?)).transpose())?;
        Ok(Self { first, rest: (!file.fill_buf()?.is_empty()).then_some(file) })
    }
}

fn take_bytes(mut next: impl FnMut() -> io::Result<Option<Link>>) -> io::Result<VecDeque<Link>> {
    let mut links = VecDeque::new();
    let mut bytes = 0;
    while bytes < MOST_BYTES
        && let Some(link) = next()?
    {
        bytes += size_of::<Link>() + link.1.bytes();
        links.push_back(link);
    }
    Ok(links)
}

fn read_link(line: &str) -> io::Result<Link> {
    let (head, task) = line.split_once('\t').ok_or(io::ErrorKind::InvalidData)?;
    let (key, needs) = serde_json::from_str(head)?;
    Ok((key, Candidate::new(&serde_json::from_str::<Task>(task)?, needs)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn many_links_come_back_in_their_order_and_few_are_in_memory() {
        let link = |n: u32| {
            let task = Task::seed(format!("http://a.test/{n}").parse().unwrap());
            (
                n.is_multiple_of(2).then_some(u128::MAX - u128::from(n)),
                Candidate::new(&task, vec![format!("\t{n}")]),
            )
        };
        let mut pile = LinkPile::of((1..5000).map(link)).unwrap();
        pile.put_first([link(0)]);

        let mut taken = Vec::new();
        while !pile.is_empty() {
            assert!(pile.first.len() < 1000);
            taken.extend(pile.take_some().await.unwrap());
        }
        let shown = |(key, link): Link| (key, link.mark, link.needs, link.task);
        assert!(taken.into_iter().map(shown).eq((0..5000).map(link).map(shown)));
    }
}
