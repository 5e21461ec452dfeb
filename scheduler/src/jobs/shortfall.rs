//! What a job's records tell of pages that it never got: a listing that broke off, or a login that ran out.

use std::collections::HashSet;

use jiff::Timestamp;
use mosey_model::cookies::{is_login, sends_to_login};
use mosey_model::job::JobSpec;
use mosey_model::record::{Reason, Record};
use mosey_model::task::Role;
use mosey_model::{Domain, Fault, JobId, redact};
use mosey_runtime::Services;

use super::records::RecordReader;
use super::results::find_spec;
use crate::words;

const ENDINGS_SHOWN: usize = 3;
/// Fewer may be pages that are for administrators, unless they are most of the site.
const LEAST_DENIALS: u64 = 3;
const MOST_REMEMBERED: usize = 1000;

#[derive(Default)]
pub struct Shortfall {
    paginates: bool,
    has_credentials: bool,
    has_cookies: bool,
    /// A sentence for each of the first listings that ended otherwise than on a last page.
    endings: Vec<String>,
    /// The same for those that broke off.
    breaks: Vec<String>,
    broken_listings: u64,
    /// The sites of its seeds, where its login holds.
    sites: HashSet<Domain>,
    /// Where it was sent to log in.
    forms: HashSet<String>,
    /// Those that these sites have given.
    pages: u64,
    /// All that were asked for a login, of which `denials` has only the latest stretch.
    denied: u64,
    denials: Option<Denials>,
}

/// The requests that were asked for a login.
struct Denials {
    first: (String, Option<Timestamp>),
    count: u64,
    /// Pages that the site has given since the first.
    pages_since: u64,
    has_seed_or_next: bool,
}

impl Shortfall {
    pub(crate) fn of(spec: Option<&JobSpec>) -> Self {
        let of_spec = |spec: &JobSpec| Self {
            paginates: spec.paginates() && spec.incremental.is_none(),
            has_credentials: spec.has_credentials(),
            has_cookies: spec.cookies.is_some(),
            ..Self::default()
        };
        spec.map(of_spec).unwrap_or_default()
    }

    /// It reads the records only of a job that can have any.
    pub async fn of_job(services: &Services, job: &JobId) -> Result<Self, Fault> {
        let mut shortfall = Self::of(find_spec(services, job).await?.as_ref());
        if shortfall.paginates || shortfall.has_credentials {
            let mut reader = RecordReader::open(services, job.clone()).await?;
            while let records @ [_, ..] = &reader.next_records().await?[..] {
                records.iter().for_each(|record| shortfall.meet(record));
            }
        }
        Ok(shortfall)
    }

    pub(crate) fn meet(&mut self, record: &Record) {
        let is_of_listing = matches!(record.role, Role::Seed | Role::Next);
        if self.paginates && is_of_listing {
            self.meet_listing(record);
        }
        if self.has_credentials && !record.role.is_aside() {
            self.meet_login(record, is_of_listing);
        }
    }

    fn meet_listing(&mut self, record: &Record) {
        let is_broken = match (record.reason, record.status) {
            // It had nothing new.
            (Some(Reason::Trap), Some(_)) => false,
            (Some(_), _) => true,
            (None, Some(404 | 410)) => record.role == Role::Seed,
            (None, _) => record.partial.is_some() || (record.location.is_none() && !record.is_page()),
        };
        self.broken_listings += u64::from(is_broken);
        let is_error = is_broken || record.status >= Some(400);
        let ends = if is_broken { "" } else { ", so the listing is taken to end before it" };
        let why = record
            .detail
            .clone()
            .or_else(|| Some(format!("it answered {}{ends}", record.status?)).filter(|_| is_error));
        let said = if is_broken { &mut self.breaks } else { &mut self.endings };
        // The summary has a line for those that were skipped or failed.
        if let Some(why) =
            why.filter(|_| said.len() < ENDINGS_SHOWN && (is_broken || record.reason.is_none()))
        {
            said.push(redact::urls(&format!("{}: {why}.", record.url)));
        }
    }

    fn meet_login(&mut self, record: &Record, is_of_listing: bool) {
        if record.is_given_seed() && self.sites.len() < MOST_REMEMBERED {
            self.sites.insert(record.domain.clone());
        }
        let form = record.location.as_ref().filter(|target| sends_to_login(&record.url, target));
        let is_denied = form.is_some() || matches!(record.status, Some(401 | 403));
        if !self.sites.contains(&record.domain) || self.forms.contains(&record.url) {
            return;
        } else if !is_denied {
            let is_page = record.is_page() && !is_login(&record.url);
            self.pages += u64::from(is_page);
            return self.denials.iter_mut().for_each(|denials| denials.pages_since += u64::from(is_page));
        }
        self.denied += 1;
        self.forms.extend(form.filter(|_| self.forms.len() < MOST_REMEMBERED).cloned());
        let first = || (redact::urls(&record.url), record.fetched_at);
        let denials = self.denials.get_or_insert_with(|| Denials {
            first: first(),
            count: 0,
            pages_since: 0,
            has_seed_or_next: false,
        });
        denials.count += 1;
        denials.has_seed_or_next |= is_of_listing;
        // The site has gone on giving pages, so those were only closed to this user.
        if denials.pages_since > 2 * denials.count + LEAST_DENIALS {
            *denials = Denials { first: first(), count: 1, pages_since: 0, has_seed_or_next: is_of_listing };
        }
    }

    fn lost_login(&self) -> Option<&Denials> {
        let is_lost = |denials: &&Denials| {
            denials.count > denials.pages_since
                && (denials.count >= LEAST_DENIALS.min(self.pages + 1) || denials.has_seed_or_next)
        };
        self.denials.as_ref().filter(is_lost)
    }

    /// Whether the job lacks pages that it was meant to have.
    pub fn is_grave(&self) -> bool {
        self.broken_listings > 0 || (self.has_cookies && self.lost_login().is_some())
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = [&self.endings[..], &self.breaks].concat();
        if self.broken_listings > 0 {
            notes.push(format!(
                "{} broke off, so its later pages are missing.",
                words::count(self.broken_listings, "listing")
            ));
        }
        if let Some(Denials { first: (url, time), count, .. }) = self.lost_login() {
            let when = time.map(|time| format!(" at {time:.0}")).unwrap_or_default();
            let remedy = if self.has_cookies { "Log in, save the cookies" } else { "Renew the credential" };
            notes.push(format!(
                "The login has run out, or was not accepted: from {url}{when} on, the site asked for one or refused {}. {remedy}, and crawl again.",
                words::count(*count, "URL")
            ));
        } else if let Some(Denials { first: (url, _), .. }) = &self.denials {
            notes.push(format!(
                "The site asked for a login or refused {}, such as {url}. Your user may not be allowed there, or the login ran out at the end.",
                words::count(self.denied, "URL")
            ));
        }
        notes
    }
}

#[cfg(test)]
mod tests {
    use mosey_model::task::Task;

    use super::*;

    /// Each letter is a link's answer: a page, a 401, or a redirect to the form.
    fn after(answers: &str) -> Shortfall {
        let mut shortfall = Shortfall::of(Some(&JobSpec { cookies: Some(Vec::new()), ..JobSpec::default() }));
        let seed = Task::seed("http://a.test/".parse().unwrap());
        shortfall.meet(&Record { status: Some(200), ..Record::of(&seed, Domain::of(&seed.url)) });
        for (number, answer) in answers.chars().enumerate() {
            let link = seed.link(seed.url.join(&number.to_string()).unwrap());
            let status = match answer {
                'p' => 200,
                'x' => 401,
                _ => 302,
            };
            let location = (answer == 'r').then(|| "http://a.test/users/sign_in".into());
            shortfall.meet(&Record {
                status: Some(status),
                location,
                ..Record::of(&link, Domain::of(&seed.url))
            });
        }
        shortfall
    }

    fn has_lost_login(answers: &str) -> bool {
        after(answers).is_grave()
    }

    #[test]
    fn even_one_request_for_a_login_is_mentioned() {
        let notes = ["ppp", "ppr", "xppppppppx"].map(|answers| after(answers).notes().concat());
        assert!(
            notes[0].is_empty() && notes[1].contains("1 URL") && notes[2].contains("2 URLs"),
            "{notes:?}"
        );
    }

    #[test]
    fn a_login_that_ends_is_told_from_a_few_closed_pages() {
        assert_eq!(["pppxxx", "pprrprr", "xppppppppppppxxx", "rr"].map(has_lost_login), [true; 4]);
        assert_eq!(["pppp", "pppx", "pxpppxppxpp", "xxxpppp", "x", "pxx"].map(has_lost_login), [false; 6]);
    }
}
