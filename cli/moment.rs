//! A time as a flag gives it.

use std::str::FromStr;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use mosey_model::Time;
use mosey_model::text::parse_duration;

#[derive(Clone, Copy)]
pub(crate) enum Moment {
    Ago(Duration),
    At(Time),
}

impl Moment {
    pub(crate) fn time(self, now: Time) -> Time {
        match self {
            Self::Ago(span) => now.earlier_by(span),
            Self::At(time) => time,
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
        let time = || text.parse().or_else(|_| in_utc()).map(|time| Self::At(Time::of(time)));
        let expected =
            "expected a duration such as 3h, or a time such as 2026-05-01T14:00 or 2026-05-01T16:00+02:00";
        parse_duration(text).map(Self::Ago).or_else(|_| time()).or(Err(expected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_duration_or_a_time_which_is_in_utc_unless_it_says_otherwise() {
        let at = |text: &str| Time::of(text.parse().unwrap());
        let read = |text: &str| text.parse::<Moment>().map(|moment| moment.time(at("2026-05-01T17:00Z")));
        for text in ["3h", "2026-05-01T14:00Z", "2026-05-01 14:00:00", "2026-05-01T16:00+02:00"] {
            assert_eq!(read(text), Ok(at("2026-05-01T14:00Z")), "{text}");
        }
        assert_eq!(read("2026-05-01"), Ok(at("2026-05-01T00:00Z")));
        assert!(read("14:00").is_err() && read("3").is_err());
    }
}
