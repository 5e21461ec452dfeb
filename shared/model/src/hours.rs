//! Budgets by weekday and time of day. The settings are worked out here into two tables, so that a
//! back end needs no calendar.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::budget::Limits;

const MINUTE: i64 = 60_000_000;
const DAY_MINUTES: usize = 24 * 60;
const WEEK_MINUTES: usize = 7 * DAY_MINUTES;
const WEEK: i64 = WEEK_MINUTES as i64 * MINUTE;
/// The Unix epoch was a Thursday.
const EPOCH_IN_WEEK: i64 = 3 * DAY_MINUTES as i64 * MINUTE;
/// How far ahead a scheduler looks up a zone's changes when it starts.
const FORESIGHT: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// One entry of `hours`.
#[derive(Clone, Debug, PartialEq)]
pub struct HoursEntry {
    /// The days on which it begins, from Monday as 0.
    pub days: Vec<usize>,
    /// Minutes after midnight. Unless `to` is later, it ends on the next day.
    pub from: usize,
    pub to: usize,
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timetable {
    /// From each time on, the microseconds that turn it into a time since some Monday's local midnight.
    shifts: Vec<(Time, i64)>,
    /// From each point in the week on, the limits.
    week: Vec<(i64, Limits)>,
}

impl Timetable {
    /// It has the same week, and the same time zone as far as today shows.
    pub fn is_like(&self, other: &Self, now: Time) -> bool {
        let shift =
            |table: &Self| table.shifts.iter().rfind(|(from, _)| *from <= now).map(|(_, shift)| *shift);
        self.week == other.week && shift(self) == shift(other)
    }

    /// Where entries overlap, the first counts.
    pub fn new(entries: &[HoursEntry], zone: &TimeZone, now: Timestamp) -> Self {
        let mut minutes = vec![Limits::default(); WEEK_MINUTES];
        for HoursEntry { days, from, to, limits } in entries.iter().rev() {
            let end = if to > from { *to } else { to + DAY_MINUTES };
            for minute in days.iter().flat_map(|day| (*from..end).map(move |at| day * DAY_MINUTES + at)) {
                minutes[minute % WEEK_MINUTES] = *limits;
            }
        }
        let mut week: Vec<_> = (0..).map(|minute| minute * MINUTE).zip(minutes).collect();
        week.dedup_by_key(|(_, limits)| *limits);

        // From well before now, since this machine's clock is not the frontier's.
        let start = now - SignedDuration::from_hours(30 * 24);
        let changes = zone.following(start).take_while(|change| change.timestamp() < now + FORESIGHT);
        let changes = changes.map(|change| (Time(change.timestamp().as_microsecond()), change.offset()));
        let shifts = [(Time(0), zone.to_offset(start))].into_iter().chain(changes);
        let shifts =
            shifts.map(|(time, offset)| (time, i64::from(offset.seconds()) * 1_000_000 + EPOCH_IN_WEEK));
        Self { shifts: shifts.collect(), week }
    }

    /// The limits in force, and when they may next change.
    pub fn at(&self, now: Time) -> (Limits, Time) {
        let later = self.shifts.partition_point(|(from, _)| *from <= now).max(1);
        let point = (now.0 + self.shifts[later - 1].1).rem_euclid(WEEK);
        let next = self.week.partition_point(|(from, _)| *from <= point);
        let ends = Time(now.0 + self.week.get(next).map_or(WEEK, |(from, _)| *from) - point);
        (self.week[next - 1].1, self.shifts.get(later).map_or(ends, |(from, _)| ends.min(*from)))
    }
}

/// Reads the likes of `mon-fri` and `sat, sunday`.
pub fn parse_days(text: &str) -> Option<Vec<usize>> {
    let day = |name: &str| {
        let name = name.trim().to_ascii_lowercase();
        DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(&name))
    };
    let range = |part: &str| {
        let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
        let first = day(first)?;
        let last = day(last)?;
        Some((0..=(last + 7 - first) % 7).map(|after| (first + after) % 7).collect::<Vec<_>>())
    };
    Some(text.split(',').map(range).collect::<Option<Vec<_>>>()?.concat())
}

/// Minutes after midnight, from `9:30` or `24:00`.
pub fn parse_clock(text: &str) -> Option<usize> {
    let (hour, minute) = text.trim().split_once(':')?;
    let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok().filter(|minute| *minute < 60)?);
    Some(usize::from(hour) * 60 + usize::from(minute)).filter(|minutes| *minutes <= DAY_MINUTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(days: &str, from: &str, to: &str, rate: f64) -> HoursEntry {
        let from = parse_clock(from).unwrap();
        let to = parse_clock(to).unwrap();
        HoursEntry {
            days: parse_days(days).unwrap(),
            from,
            to,
            limits: Limits { rate: Some(rate), ..Limits::default() },
        }
    }

    fn time(text: &str) -> Time {
        Time(text.parse::<Timestamp>().unwrap().as_microsecond())
    }

    fn berlin(entries: &[HoursEntry]) -> Timetable {
        Timetable::new(
            entries,
            &TimeZone::get("Europe/Berlin").unwrap(),
            time("2027-01-01T00:00Z").timestamp(),
        )
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_begins_and_the_first_span_wins() {
        let table =
            berlin(&[entry("fri-sun", "22:00", "06:00", 20.0), entry("mon-fri", "5:00", "17:00", 1.0)]);
        for (now, rate) in [
            ("2027-01-08T05:30+01:00", Some(1.0)),
            ("2027-01-08T17:00+01:00", None),
            ("2027-01-08T22:00+01:00", Some(20.0)),
            ("2027-01-09T00:00+01:00", Some(20.0)),
            ("2027-01-09T12:00+01:00", None),
            ("2027-01-11T05:59+01:00", Some(20.0)),
            ("2027-01-11T06:00+01:00", Some(1.0)),
        ] {
            assert_eq!(table.at(time(now)).0.rate, rate, "{now}");
        }
    }

    #[test]
    fn it_agrees_with_the_calendar_through_years_of_daylight_saving() {
        let table = berlin(&[entry("sun", "02:30", "03:30", 1.0)]);
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let is_inside = |now: Time| {
            let local = now.timestamp().to_zoned(zone.clone());
            local.weekday() == jiff::civil::Weekday::Sunday
                && (150..210).contains(&(i32::from(local.hour()) * 60 + i32::from(local.minute())))
        };
        let mut now = time("2027-01-01T00:00Z");
        while now < time("2036-01-01T00:00Z") {
            let (limits, ends) = table.at(now);
            assert_eq!(
                [is_inside(now), is_inside(Time(ends.0 - 1))],
                [limits.rate.is_some(); 2],
                "{}",
                now.timestamp()
            );
            now = ends;
        }
    }

    #[test]
    fn days_and_times_are_read_as_people_write_them() {
        assert_eq!(parse_days("Sat-Mon, wednesday").unwrap(), [5, 6, 0, 2]);
        assert_eq!(["", "m", "mon-", "weekdays"].map(parse_days), [const { None }; 4]);
        assert_eq!(["24:00", "24:01", "9:60", "9am"].map(parse_clock), [Some(1440), None, None, None]);
    }
}
