//! A job's seeds and options, as the commands that start jobs take them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use mosey_content::pagination::Paginate;
use mosey_model::budget::Limits;
use mosey_model::job::{Incremental, JobName, JobSpec, Mode};
use mosey_model::scope::Scope;
use mosey_model::text::parse_duration;
use mosey_runtime::settings::Settings;
use mosey_scheduler::jobs::incremental::series_name;
use mosey_scheduler::jobs::seeds::SeedRules;

use crate::exit::usage;
use crate::{credentials, embedded};

#[derive(Args)]
pub(crate) struct SeedArgs {
    /// The seeds: pages, or sitemaps and feeds, whose entries are then seeds too
    #[arg(value_name = "URL", required_unless_present = "from")]
    pub urls: Vec<String>,
    /// Read seeds from text, CSV, TSV or JSON Lines, gzipped or not; - is stdin
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// The column or field of that file with the URLs, by name or number [default: the one that has them]
    #[arg(long, value_name = "NAME", requires = "from")]
    pub column: Option<String>,
}

#[derive(Args)]
pub(crate) struct JobArgs {
    #[command(flatten)]
    pub seeds: SeedArgs,
    /// Call the job this; wherever a JOB is taken, a name means its newest job
    #[arg(long)]
    pub name: Option<JobName>,
    #[command(flatten)]
    pub options: JobOptions,
}

#[derive(Args)]
pub(crate) struct JobOptions {
    /// How many links away from a seed to go [default: all for crawl, 0 for enqueue]
    #[arg(help_heading = "Which links to follow", long, value_name = "N|all", value_parser = depth)]
    pub depth: Option<DepthArg>,
    /// Which links belong to the job
    #[arg(help_heading = "Which links to follow", long, value_enum, default_value = "host")]
    pub scope: ScopeName,
    /// Follow only links whose URL matches; may be repeated
    #[arg(help_heading = "Which links to follow", long, value_name = "REGEX")]
    pub include: Vec<String>,
    /// Follow no link whose URL matches; may be repeated
    #[arg(help_heading = "Which links to follow", long, value_name = "REGEX")]
    pub exclude: Vec<String>,
    /// Remove a query parameter from seeds and links, such as 'utm_*'; may be repeated
    #[arg(
        help_heading = "Which links to follow",
        long = "drop-param",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub drop_params: Vec<String>,
    /// Follow the seeds' next pages, whatever the depth: rel, css:SELECTOR or json:PATH
    #[arg(help_heading = "Which links to follow", long, value_name = "HOW", value_parser = paginate)]
    pub paginate: Option<String>,
    /// A link that matches leads to a listing's next page, as rel=next does; may be repeated
    #[arg(help_heading = "Which links to follow", long, value_name = "REGEX")]
    pub next: Vec<String>,
    /// Also fetch what the sitemaps in the seeds' robots.txt list
    #[arg(help_heading = "Which links to follow", long)]
    pub sitemaps: bool,
    /// Also fetch each page's images, styles, scripts and fonts, from any domain
    #[arg(help_heading = "Which links to follow", long)]
    pub assets: bool,
    /// Also request each link that is not followed, once, to see whether it works
    #[arg(help_heading = "Which links to follow", long)]
    pub check_links: bool,
    /// Accept at most this many URLs, not counting assets and the targets of redirects
    #[arg(help_heading = "Limits and pace", long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 53))]
    pub max_pages: Option<u64>,
    /// The same for each domain
    #[arg(help_heading = "Limits and pace", long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 53))]
    pub max_pages_per_domain: Option<u64>,
    /// After this long, skip the URLs that still wait
    #[arg(help_heading = "Limits and pace", long, value_name = "DURATION", value_parser = parse_duration)]
    pub max_time: Option<Duration>,
    /// Requests a second for each domain; in a fleet, it can only slow this job [default: 5]
    #[arg(help_heading = "Limits and pace", long, value_name = "N")]
    pub rate: Option<f64>,
    /// Requests open at once for each domain; in a fleet, it can only lower this job's [default: 10]
    #[arg(help_heading = "Limits and pace", long, value_name = "N")]
    pub concurrency: Option<u32>,
    /// Among the jobs on a domain, higher goes first
    #[arg(
        help_heading = "Limits and pace",
        long,
        value_name = "N",
        default_value_t = 0,
        allow_negative_numbers = true
    )]
    #[arg(value_parser = clap::value_parser!(i32).range(-1000..=1000))]
    pub priority: i32,
    /// Send a header, or with @FILE those in a file; a credential goes only to the seeds' own hosts; may be repeated
    #[arg(help_heading = "Requests", long = "header", short = 'H', value_name = "'NAME: VALUE'")]
    // Text, because clap would quote a bad value.
    pub headers: Vec<String>,
    /// Send the cookies in a Netscape cookie file or Playwright's storage state, and keep them up to date
    #[arg(help_heading = "Requests", long, value_name = "FILE")]
    pub cookies: Option<PathBuf>,
    /// What to keep of each page; all but html need Chromium
    #[arg(help_heading = "Requests", long, value_enum, default_value = "html")]
    pub mode: ModeName,
    /// A rendered page is ready when it has this, and not when its network is idle
    #[arg(help_heading = "Requests", long, value_name = "SELECTOR")]
    pub wait_for: Option<String>,
    /// Use stored pages up to this old; 0s asks the site about every page, which finds those that changed [default: 1h]
    #[arg(help_heading = "Stored pages", long, value_name = "DURATION", value_parser = parse_duration)]
    pub max_age: Option<Duration>,
    /// Find new pages: fetch only what the earlier jobs of this name have not. To find changed pages, use --max-age 0s
    ///
    /// The seeds are always asked for, and their next pages while those offer new links. A known URL is left
    /// alone unless a sitemap or feed gives it a newer date.
    #[arg(help_heading = "Stored pages", long, value_name = "NAME", value_parser = series_name)]
    pub incremental: Option<String>,
    /// Keep records only
    #[arg(help_heading = "Stored pages", long)]
    pub no_bodies: bool,
    /// Also send each record to the fleet's results exchange
    #[arg(help_heading = "Stored pages", long)]
    pub publish: bool,
}

fn paginate(text: &str) -> Result<String, String> {
    text.parse::<Paginate>().map(|_| text.into())
}

/// `None` is any depth.
#[derive(Clone, Copy)]
pub(crate) struct DepthArg(pub Option<u32>);

fn depth(text: &str) -> Result<DepthArg, &'static str> {
    if text == "all" {
        Ok(DepthArg(None))
    } else {
        text.parse().map(|n| DepthArg(Some(n))).or(Err("expected a whole number, or `all`"))
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ModeName {
    /// As the site sends it
    Html,
    /// As its scripts leave it
    Javascript,
    /// A PNG of all of it
    Screenshot,
    /// As it prints
    Pdf,
}

impl From<ModeName> for Mode {
    fn from(name: ModeName) -> Self {
        Self::ALL[name as usize]
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ScopeName {
    /// The seeds' hosts, with or without www., and where a seed redirects to
    Host,
    /// The seeds' domains, with all their subdomains
    Domain,
    /// The seeds' folders and what is below them
    Prefix,
    /// Any site
    Any,
}

impl From<ScopeName> for Scope {
    fn from(name: ScopeName) -> Self {
        match name {
            ScopeName::Host => Self::Host,
            ScopeName::Domain => Self::Domain,
            ScopeName::Prefix => Self::Prefix,
            ScopeName::Any => Self::Any,
        }
    }
}

impl JobOptions {
    /// It checks all that can be checked.
    pub(crate) fn spec(
        self,
        settings: &Settings,
        name: Option<JobName>,
        default_depth: DepthArg,
    ) -> Result<(JobSpec, SeedRules)> {
        let spec = JobSpec {
            name,
            paginate: self.paginate,
            next: self.next,
            check_links: self.check_links,
            cookies: credentials::cookies(self.cookies.as_deref())?,
            depth: self.depth.unwrap_or(default_depth).0,
            scope: self.scope.into(),
            include: self.include,
            exclude: self.exclude,
            max_pages: self.max_pages,
            priority: self.priority,
            no_bodies: self.no_bodies,
            limits: checked(Limits { rate: self.rate, burst: None, concurrency: self.concurrency })?,
            contact: settings.contact.clone(),
            trust_seeds: !settings.is_fleet(),
            max_age: self.max_age,
            sitemaps: self.sitemaps,
            incremental: self.incremental.map(|name| Incremental { name, ..Incremental::default() }),
            personal_data: settings.personal_data,
            assets: self.assets,
            drop_params: self.drop_params,
            headers: credentials::headers(&self.headers)?,
            max_pages_per_domain: self.max_pages_per_domain,
            max_time: self.max_time,
            mode: self.mode.into(),
            wait_for: self.wait_for,
            publish: self.publish,
            ..JobSpec::default()
        };
        spec.check_rendering().map_err(|why| usage(format!("--wait-for {why}")))?;
        if spec.publish && !settings.is_fleet() {
            return Err(usage("--publish needs a fleet: set `redis` and `amqp`"));
        } else if !settings.is_fleet() {
            embedded::require_browser(settings, &spec)?;
        }
        let rules = SeedRules::new(&spec, settings)
            .map_err(|error| usage(format!("in --include, --exclude or --next: {error}")))?;
        Ok((spec, rules))
    }
}

/// For jobs that start later, and so have their options in the store.
pub(crate) fn refuse_credentials(spec: &JobSpec) -> Result<()> {
    if spec.has_credentials() {
        return Err(usage(
            "the store keeps no credential: put the header in its domain's `headers` in the settings",
        ));
    }
    Ok(())
}

pub(crate) fn checked(limits: Limits) -> anyhow::Result<Limits> {
    limits.check().map(|()| limits).map_err(|(name, why)| crate::exit::usage(format!("--{name} {why}")))
}
