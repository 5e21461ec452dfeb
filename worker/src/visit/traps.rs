//! URLs that only a site that generates them without end would have, or that would end a job's login.

use std::collections::HashMap;

use mosey_model::cookies::is_logout;
use mosey_model::job::JobSpec;
use mosey_model::task::{Role, Task};
use url::{Position, Url};

use super::trail;

/// nginx and Apache refuse a longer request line unless they are told otherwise.
const LONGEST_URL: usize = 8 << 10;
const DEEPEST_PATH: usize = 50;
const MOST_REPEATS: usize = 6;

/// Why it is not to be asked for. A seed always is.
pub(crate) fn objection_to(task: &Task, job: &JobSpec) -> Option<String> {
    if task.role() == Role::Seed {
        None
    } else if job.cookies.is_some() && is_logout(&task.url[Position::BeforePath..]) {
        Some("it looks like a way to log out".into())
    } else {
        trail::is_too_long(task.trail, job).or_else(|| sign_of_trap(&task.url))
    }
}

/// What gives it away, in words.
fn sign_of_trap(url: &Url) -> Option<String> {
    let segments = || url.path().split('/').skip(1);
    // Tiles and sharded files repeat numbers.
    let names =
        segments().filter(|segment| segment.is_empty() || !segment.bytes().all(|byte| byte.is_ascii_digit()));
    // An array in a query repeats its name and may repeat a value.
    let parameters = url
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.contains("[]") && !pair.contains("%5B%5D"));
    if url.as_str().len() > LONGEST_URL {
        Some(format!("the URL is longer than {LONGEST_URL} characters"))
    } else if segments().count() > DEEPEST_PATH {
        Some(format!("its path is deeper than {DEEPEST_PATH} folders"))
    } else {
        (repeats(names) || repeats(parameters))
            .then(|| format!("it repeats a folder or a parameter more than {MOST_REPEATS} times"))
    }
}

fn repeats<'a>(mut parts: impl Iterator<Item = &'a str> + Clone) -> bool {
    let mut counts = HashMap::new();
    parts.clone().count() > MOST_REPEATS
        && parts.any(|part| *counts.entry(part).and_modify(|count| *count += 1).or_insert(1) > MOST_REPEATS)
}

/// A site that answers every path with one page sends a crawl down its relative links without end. Two such pages
/// in a row may be real, as two versions of a manual are.
pub(crate) struct Descent<'a> {
    page: &'a Task,
    likeness: Option<u32>,
}

impl<'a> Descent<'a> {
    pub(crate) fn of(page: &'a Task, likeness: Option<u32>) -> Self {
        Self { page, likeness }
    }

    /// The likeness with which the page would be the third of its kind.
    pub(crate) fn endless_likeness(page: &Task) -> Option<u32> {
        page.likeness.filter(|(_, repeated)| *repeated).map(|(likeness, _)| likeness)
    }

    fn leads_down(&self, link: &Url) -> bool {
        let own = &self.page.url[..Position::AfterPath];
        let folder = &own[..own.rfind('/').map_or(0, |slash| slash + 1)];
        link[..Position::AfterPath].strip_prefix(folder).is_some_and(|rest| rest.contains('/'))
    }

    /// For the link's `Task::likeness`.
    pub(crate) fn passed_to(&self, link: &Url) -> Option<(u32, bool)> {
        let likeness = self.likeness.filter(|_| self.leads_down(link))?;
        Some((likeness, self.page.likeness.is_some_and(|(above, _)| above == likeness)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_urls_pass_and_endless_ones_do_not() {
        let is_trap = |tail: String| sign_of_trap(&format!("http://a.test{tail}").parse().unwrap()).is_some();
        let real = [
            "/0".repeat(12),
            "/docs/api".repeat(6),
            format!("/?{}", "size[]=1&".repeat(20)),
            format!("/?q={}", "x".repeat(8000)),
        ];
        assert_eq!(real.map(is_trap), [false; 4]);
        let endless = [
            "/1".repeat(51),
            "/a/b".repeat(7),
            "/".repeat(8),
            format!("/?{}", "sort=up&".repeat(7)),
            format!("/?q={}", "x".repeat(8200)),
        ];
        assert_eq!(endless.map(is_trap), [true; 5]);
    }
}
