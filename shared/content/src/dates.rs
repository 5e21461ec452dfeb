//! The dates in sitemaps and feeds. Sites mix ISO 8601, RFC 2822 and their own variants of both, so a
//! text is first split into its day, its time and its zone. Where it leaves the moment open, the result
//! is the whole period that it may mean.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::civil::{self, Date};
use jiff::fmt::strtime;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use mosey_model::Time;
use regex::{Captures, Regex};

use crate::pattern::pattern;

const DAY: Duration = Duration::from_hours(24);
/// The zone in which a day ends last.
const LATEST_ZONE: Offset = Offset::constant(-12);
/// A short year is tried first, since `%Y` would read `27` as the year 27. Forms such as `01/02/2027`
/// are missing because their order differs by country.
const DAY_FORMATS: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];

static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    let parts = r"(?xi-u) ^
        (?: (?:mon|tue|wed|thu|fri|sat|sun) [a-z]* \s+ )?
        (?<day> [[:ascii:]]+? )
        (?: [T\s] (?<hour>\d\d?) : (?<minute>\d\d) (?: : (?<second>\d\d) (?:\.\d+)? )? \s* (?<half>[ap]m)? \s*
            (?<zone> [a-z]{1,5} | (?:gmt|utc)? [+-]\d\d (?: :?\d\d )? )? (?: \s\([a-z\s]+\) )?
          | z | [+-]\d\d:\d\d )?
        $";
    pattern(parts)
});

/// When a page changed: at some moment in this period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Changed {
    from: Time,
    pub to: Time,
}

impl Changed {
    /// For a date that cannot be read: the page may have changed just now.
    pub(crate) const UNKNOWN: Self = Self { from: Time::NEVER, to: Time::NEVER };

    /// `None` if the text is blank.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = plain(text);
        if text.is_empty() {
            return None;
        }
        Some(from_parts(&text).or_else(|| from_iso_timestamp(&text)).unwrap_or(Self::UNKNOWN))
    }

    /// A cached copy from before this is out of date. The cache's own lifetime bounds the harm of a date
    /// that is vague or wrong.
    pub fn outdates_cache(self, now: Time) -> Time {
        if self.to <= now {
            self.to
        } else if self.from <= now + DAY {
            self.from
        } else {
            Time(0)
        }
    }
}

/// In ISO 8601, with its time and its zone if it has them.
pub(crate) fn as_iso(text: &str) -> Option<String> {
    let text = plain(text);
    let parts = PARTS.captures(&text)?;
    let (day, next_day) = days(&parts["day"])?;
    if day.tomorrow().ok()? != next_day {
        return Some(parts["day"].into());
    } else if parts.name("hour").is_none() {
        return Some(day.to_string());
    }
    let time = day.to_datetime(time_of_day(&parts)?);
    Some(match parts.name("zone").and_then(|zone| offset(zone.as_str())) {
        Some(zone) => zone.to_timestamp(time).ok()?.display_with_offset(zone).to_string(),
        None => time.to_string(),
    })
}

/// With one space between its words, and no commas.
fn plain(text: &str) -> String {
    let words: Vec<_> = text.split([',', ' ', '\t', '\r', '\n']).filter(|word| !word.is_empty()).collect();
    words.join(" ")
}

/// For the rarer forms of ISO 8601, such as `20270102T030405Z`.
fn from_iso_timestamp(text: &str) -> Option<Changed> {
    let from = Time::of(text.parse::<Timestamp>().ok()?);
    Some(Changed { from, to: from + Duration::from_secs(60) })
}

fn from_parts(text: &str) -> Option<Changed> {
    let parts = PARTS.captures(text)?;
    let (first_day, next_day) = days(&parts["day"])?;
    let (start, end) = if parts.name("hour").is_some() {
        let start = first_day.to_datetime(time_of_day(&parts)?);
        let precision = if parts.name("second").is_some() { 1.second() } else { 1.minute() };
        (start, start.checked_add(precision).ok()?)
    } else {
        (first_day.into(), next_day.into())
    };
    let zone = parts.name("zone").and_then(|zone| offset(zone.as_str()));
    Some(Changed {
        from: Time::of(zone.unwrap_or(Offset::UTC).to_timestamp(start).ok()?),
        to: Time::of(zone.unwrap_or(LATEST_ZONE).to_timestamp(end).ok()?),
    })
}

/// The first day that the text covers, and the day after its last. A sitemap may give only a month or a year.
fn days(text: &str) -> Option<(Date, Date)> {
    // An earlier year is a misreading, or a placeholder such as `0001-01-01`.
    let read = |format: &str, text: &str| Date::strptime(format, text).ok().filter(|date| date.year() > 1970);
    let (first, length) = match text.len() {
        4 => (read("%Y-%m-%d", &format!("{text}-01-01"))?, 1.year()),
        7 => (read("%Y-%m-%d", &format!("{text}-01"))?, 1.month()),
        _ => (DAY_FORMATS.iter().find_map(|format| read(format, text))?, 1.day()),
    };
    Some((first, first.checked_add(length).ok()?))
}

fn time_of_day(parts: &Captures<'_>) -> Option<civil::Time> {
    let number = |name| parts.name(name).map_or(Some(0), |digits| digits.as_str().parse::<i8>().ok());
    let hour = match parts.name("half") {
        Some(half) if half.as_str().eq_ignore_ascii_case("pm") => number("hour")? % 12 + 12,
        Some(_) => number("hour")? % 12,
        None => number("hour")?,
    };
    civil::Time::new(hour, number("minute")?, number("second")?, 0).ok()
}

/// `None` for a name other than UTC's: one such as `CST` or `IST` stands for several zones.
fn offset(zone: &str) -> Option<Offset> {
    let digits = zone.trim_start_matches(|c: char| c.is_ascii_alphabetic()).replace(':', "");
    if digits.is_empty() {
        let is_utc = ["Z", "UT", "UTC", "GMT"].iter().any(|name| zone.eq_ignore_ascii_case(name));
        return is_utc.then_some(Offset::UTC);
    }
    strtime::parse("%z", format!("{digits:0<5}")).ok()?.offset()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Time {
        Time::of(text.parse().unwrap())
    }

    #[track_caller]
    fn assert_end(texts: &[&str], end: &str) {
        for text in texts {
            assert_eq!(Changed::parse(text).unwrap().to.timestamp(), time(end).timestamp(), "{text}");
        }
    }

    #[test]
    fn a_time_with_an_offset_is_exact() {
        let to_the_second = [
            "2027-01-02T15:04:05Z",
            "2027-01-02T10:04:05.1234567-05:00",
            "2027-01-02T16:04:05+0100",
            "2027-01-02T16:04:05+01",
            "2027-01-02 20:34:05 +0530",
            " 2027/01/02  15:04:05 UTC\n",
            "Sat, 02 Jan 2027 15:04:05 GMT",
            "Sat, 2 Jan 2027 16:04:05 +01:00",
            "Sat, 02 Jan 2027 16:04:05 +0100 (CET)",
            "Thurs, 02 Jan 27 15:04:05 -0000",
            "Saturday, 02 January 2027 15:04:05 UT",
            "Sat Jan 02 2027 16:04:05 GMT+0100 (Central European Time)",
            "January 2, 2027 3:04:05 PM GMT",
        ];
        assert_end(&to_the_second, "2027-01-02T15:04:06Z");
        assert_end(&["2027-01-02T17:04+02:00", "02 Jan 27 15:04 GMT", "20270102T1504Z"], "2027-01-02T15:05Z");
    }

    #[test]
    fn a_date_with_no_sure_zone_lasts_until_it_is_over_everywhere() {
        let times = ["2027-01-02T03:04:05", "2027-01-02 03:04:05", "Sat, 02 Jan 2027 03:04:05 AKST"];
        assert_end(&times, "2027-01-02T15:04:06Z");
        assert_end(&["2027-01-02", "2027-01-02+01:00", "20270102", "2 Jan 2027"], "2027-01-03T12:00Z");
        assert_end(&["2027-12", "2027"], "2028-01-01T12:00Z");
    }

    #[test]
    fn a_date_that_cannot_be_read_outdates_every_fetch_and_a_blank_one_none() {
        for text in
            ["soon", "01/02/2027", "02-01-27", "0000-00-00", "2027-13-01", "2027-01-02T25:00Z", "二〇二七"]
        {
            assert_eq!(Changed::parse(text), Some(Changed::UNKNOWN), "{text}");
        }
        assert_eq!(Changed::parse(" \n"), None);
    }

    #[test]
    fn a_cached_copy_from_the_day_of_a_change_serves_until_the_day_is_over() {
        let changed = Changed::parse("2027-01-02").unwrap();
        let is_asked = |fetched, now| time(fetched) < changed.outdates_cache(time(now));
        assert!(is_asked("2027-01-01T23:00Z", "2027-01-02T10:00Z"));
        assert!(!is_asked("2027-01-02T10:00Z", "2027-01-02T11:00Z"));
        assert!(is_asked("2027-01-02T10:00Z", "2027-01-03T13:00Z"));
        assert!(!is_asked("2027-01-03T13:00Z", "2027-01-09T13:00Z"));
        assert!(!is_asked("2020-01-01T00:00Z", "2020-01-02T00:00Z"), "a date in the future says nothing");
    }
}
