//! The `[domains."…"]` tables.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use mosey_model::Domain;
use mosey_model::budget::Limits;
use mosey_model::headers::Header;
use mosey_model::hours::{HoursEntry, Timetable, parse_clock, parse_days};
use mosey_model::plan::Plan;
use mosey_model::secret::Secret;
use serde::Deserialize;
use url::Host;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DomainSettings {
    rate: Option<f64>,
    burst: Option<u32>,
    concurrency: Option<u32>,
    preset: Option<Preset>,
    share: Option<String>,
    timezone: Option<String>,
    hours: Vec<Hours>,
    hosts: BTreeMap<String, Limits>,
    headers: BTreeMap<String, Secret>,
    /// The credentials among `headers` go with tenants' requests too.
    pub lend_credentials: bool,
    pub cache: DomainCache,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DomainCache {
    #[serde(deserialize_with = "super::values::some_duration")]
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Hours {
    days: Option<String>,
    from: Option<String>,
    to: Option<String>,
    rate: Option<f64>,
    burst: Option<u32>,
    concurrency: Option<u32>,
    preset: Option<Preset>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Preset {
    Small,
}

fn checked(written: Limits, preset: Option<Preset>) -> Result<Limits, String> {
    written.check().map_err(|(key, why)| format!("{key}` {why}"))?;
    let small = Limits { rate: Some(1.0), burst: Some(1), concurrency: Some(2) };
    Ok(preset.map_or(written, |Preset::Small| written.or(small)))
}

/// Errors in this file start with the end of a key, and its closing backtick.
impl Hours {
    fn span(&self) -> Result<HoursEntry, String> {
        let Self { rate, burst, concurrency, preset, .. } = *self;
        let clock = |key, text: &Option<String>| {
            parse_clock(text.as_deref().unwrap_or("00:00"))
                .ok_or(format!("{key}` must be a time such as \"17:30\""))
        };
        let days = parse_days(self.days.as_deref().unwrap_or("mon-sun"))
            .ok_or("days` must be weekdays such as \"mon-fri\" or \"sat,sun\"")?;
        let limits = checked(Limits { rate, burst, concurrency }, preset)?;
        if limits == Limits::default() {
            return Err("rate`, `burst`, `concurrency` or `preset` must be set".into());
        }
        Ok(HoursEntry { days, from: clock("from", &self.from)?, to: clock("to", &self.to)?, limits })
    }
}

impl DomainSettings {
    pub fn headers(&self) -> Result<Vec<Header>, String> {
        self.headers.iter().map(|(name, value)| Header::new(name, value.reveal())).collect()
    }

    fn plan(&self, domain: &Domain) -> Result<Plan, String> {
        let Self { rate, burst, concurrency, preset, .. } = *self;
        let pool =
            self.share.as_deref().map(str::parse).transpose().map_err(|why| format!("share`: {why}"))?;
        let host = |(name, limits): (&String, &Limits)| match (Host::parse(name), name.parse::<Domain>()) {
            (Ok(host), Ok(of)) if of == *domain => {
                let limits = checked(*limits, None).map_err(|why| format!("hosts.{name:?}.{why}"))?;
                Ok((host.to_string().trim_end_matches('.').into(), limits))
            }
            _ => Err(format!("hosts.{name:?}` is not a host in {domain}")),
        };
        let hosts = self.hosts.iter().map(host).collect::<Result<_, String>>()?;
        Ok(Plan {
            limits: checked(Limits { rate, burst, concurrency }, preset)?,
            hours: self.timetable()?,
            pool,
            hosts,
        })
    }

    fn timetable(&self) -> Result<Option<Timetable>, String> {
        if self.hours.is_empty() {
            return Ok(None);
        }
        let zone = self.timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
        let zone =
            zone.ok_or("timezone` must be the site's, such as \"Europe/Berlin\", for `hours` to be read in")?;
        let spans: Result<Vec<_>, _> = self.hours.iter().map(Hours::span).collect();
        Ok(Some(Timetable::new(&spans.map_err(|why| format!("hours.{why}"))?, &zone, Timestamp::now())))
    }
}

pub(super) fn plans(tables: &BTreeMap<String, DomainSettings>) -> Result<BTreeMap<Domain, Plan>, String> {
    let mut plans = BTreeMap::new();
    for (name, table) in tables {
        let domain: Domain = name.parse().map_err(|why| format!("`domains.{name:?}`: {why}"))?;
        let written = Host::parse(name).map_or(name.clone(), |host| host.to_string());
        if written.trim_matches(['[', ']']) != domain.as_str() {
            return Err(format!(
                "`domains.{name:?}`: a budget belongs to a whole domain, so write [domains.\"{domain}\"], \
                 or [domains.\"{domain}\".hosts.{written:?}] for a stricter limit inside it"
            ));
        }
        table.headers().map_err(|why| format!("`domains.{name:?}.headers`: {why}"))?;
        let plan = table.plan(&domain).map_err(|why| format!("`domains.{name:?}.{why}"))?;
        if plans.insert(domain.clone(), plan).is_some() {
            return Err(format!("`domains` has {domain} twice, in two spellings"));
        }
    }
    for lender in plans.values().filter_map(|plan| plan.pool.clone()).collect::<Vec<_>>() {
        let pool = plans.entry(lender.clone()).or_default().pool.get_or_insert(lender.clone());
        if *pool != lender {
            return Err(format!("`share` names {lender}, which itself shares {pool}'s budget: name {pool}"));
        }
    }
    Ok(plans)
}
