//! When a listing that always names a next page has come to its end.

use mosey_model::job::JobSpec;
use mosey_model::task::{PageMarks, Trail};

/// `/list` and `/list?page=1` are one page, so a repeat is not yet the end.
const MOST_REPEATS: u32 = 3;
const MOST_ALIKE: u32 = 100;
const MOST_PAGES: u32 = 10_000;

#[derive(Debug, PartialEq)]
pub(super) struct Verdict {
    /// For the next page. `None` if that is not to be asked for.
    pub trail: Option<Trail>,
    /// Set if the page itself is of no use.
    pub objection: Option<String>,
}

pub(super) fn judge(before: Option<Trail>, page: PageMarks) -> Verdict {
    let Some(before) = before else {
        return Verdict {
            trail: Some(Trail { pages: 1, first: page.exact, last: page, repeats: 0, alike: 0 }),
            objection: None,
        };
    };
    let is_repeat = page.exact.is_some() && [before.last.exact, before.first].contains(&page.exact);
    let repeats = if is_repeat { before.repeats + 1 } else { 0 };
    let alike = if page.rough == before.last.rough { before.alike + 1 } else { 0 };
    if repeats >= MOST_REPEATS || alike >= MOST_ALIKE {
        let objection =
            format!("its listing never ends, and the last {} pages had nothing new", alike.max(repeats));
        return Verdict { trail: None, objection: Some(objection) };
    }
    Verdict {
        trail: Some(Trail { pages: before.pages + 1, last: page, repeats, alike, ..before }),
        objection: (repeats > 0).then(|| "it only repeats an earlier page".into()),
    }
}

/// In words. A user who has set a limit has thought about it.
pub(super) fn is_too_long(before: Option<Trail>, job: &JobSpec) -> Option<String> {
    let is_over = before.is_some_and(|before| before.pages >= MOST_PAGES) && job.max_pages.is_none();
    is_over.then(|| {
        format!("its listing has not ended after {MOST_PAGES} pages: to go further, give --max-pages")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many pages are fetched, and how many of them are kept.
    fn play(job: &JobSpec, marks: impl Fn(u32) -> (Option<u32>, u32)) -> (u32, u32) {
        let (mut trail, mut kept) = (None, 0);
        for number in 1..=20_000 {
            if is_too_long(trail, job).is_some() {
                return (number - 1, kept);
            }
            let (exact, rough) = marks(number);
            let verdict = judge(trail, PageMarks { exact, rough });
            kept += u32::from(verdict.objection.is_none());
            trail = verdict.trail;
            if trail.is_none() {
                return (number, kept);
            }
        }
        (20_000, kept)
    }

    #[test]
    fn every_listing_ends_and_none_at_a_single_repeat() {
        let job = JobSpec::default();
        assert_eq!(play(&job, |page| (Some(page.clamp(2, 7)), page.clamp(2, 7))), (10, 6));
        let back_to_the_first = |page| if page > 7 { 1 } else { page };
        assert_eq!(play(&job, |page| (Some(back_to_the_first(page)), back_to_the_first(page))), (10, 7));
        assert_eq!(play(&job, |page| (Some(page), page.min(7))), (107, 106));
        assert_eq!(play(&job, |page| (None, page / 50)), (10_000, 10_000));
        assert_eq!(
            play(&JobSpec { max_pages: Some(20_000), ..job }, |page| (Some(page), page)),
            (20_000, 20_000)
        );
    }
}
