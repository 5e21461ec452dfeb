//! When a schedule is due.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use mosey_model::Time;

pub struct Times {
    cron: Cron,
    zone: TimeZone,
    /// It goes by the time that passes, and not by the clock on the wall.
    is_hourly: bool,
}

impl Times {
    pub fn new(cron: &str, zone: &str) -> Result<Self, String> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        Ok(Self {
            is_hourly: cron.trim() == "@hourly" || cron.split_whitespace().nth(1) == Some("*"),
            cron: parser
                .parse(cron)
                .map_err(|why| format!("--cron needs five fields, as in '30 2 * * *': {why}"))?,
            zone: TimeZone::get(zone)
                .map_err(|_| format!("--timezone: `{zone}` is not a name such as Europe/Paris"))?,
        })
    }

    /// A time of day that daylight saving skips comes an hour later, and one that it repeats counts only at first.
    pub fn next_after(&self, time: Time) -> Option<Time> {
        let local = time.timestamp().to_zoned(self.zone.clone());
        if self.is_hourly {
            return self.cron.find_next_occurrence(&local, false).ok().map(|next| Time::of(next.timestamp()));
        }
        // From earlier on, since a time that was skipped lies before the one at which it comes.
        let mut on_the_wall = local
            .datetime()
            .checked_sub(jiff::SignedDuration::from_hours(2))
            .ok()?
            .to_zoned(TimeZone::UTC)
            .ok()?;
        loop {
            on_the_wall = self.cron.find_next_occurrence(&on_the_wall, false).ok()?;
            let next = Time::of(self.zone.to_timestamp(on_the_wall.datetime()).ok()?);
            if next > time {
                return Some(next);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(cron: &str, from: &str, count: usize) -> String {
        let times = Times::new(cron, "Europe/Paris").unwrap();
        let all =
            std::iter::successors(Some(Time::of(from.parse().unwrap())), |time| times.next_after(*time));
        Vec::from_iter(all.skip(1).take(count).map(|time| time.timestamp().strftime("%d %H:%M").to_string()))
            .join(", ")
    }

    /// In 2027 the clocks go forward on 28 March and back on 31 October, both at 01:00 UTC.
    #[test]
    fn daylight_saving_neither_doubles_nor_drops_a_run() {
        assert_eq!(runs("30 2 * * *", "2027-03-27T00:00:00Z", 3), "27 01:30, 28 01:30, 29 00:30");
        assert_eq!(runs("30 2 * * *", "2027-03-28T01:10:00Z", 1), "28 01:30");
        assert_eq!(runs("30 2,14 * * *", "2027-10-30T13:00:00Z", 3), "31 00:30, 31 13:30, 01 01:30");
        assert_eq!(runs("30 * * * *", "2027-10-31T00:00:00.5Z", 3), "31 00:30, 31 01:30, 31 02:30");
        assert_eq!(runs("30 * * * *", "2027-03-28T00:00:00Z", 3), "28 00:30, 28 01:30, 28 02:30");
    }
}
