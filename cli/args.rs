//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use mosey_content::pagination::Paginate;
use mosey_model::Domain;
use mosey_model::budget::Limits;
use mosey_model::job::{JobName, JobRef, Mode};
use mosey_model::orders::DomainOrder;
use mosey_model::scope::Scope;
use mosey_model::text::parse_duration;
use mosey_runtime::settings::check_contact;
use mosey_scheduler::jobs::incremental::series_name;

use crate::export::{ExportArgs, ExportCommand};
use crate::key::KeyCommand;

/// A web crawler that a site sees as one polite client, however many workers it has.
///
/// With no servers in the settings, one process does everything. Try:
///
///   mosey crawl https://example.org/ --contact you@example.com
#[derive(Parser)]
#[command(version, verbatim_doc_comment)]
#[command(after_help = "Exit status: 0 done; 1 could not run; 2 bad usage or settings; \
                        3 the job ended with failed URLs, with no page, or unfinished, or the export is partial.")]
pub(crate) struct Cli {
    /// The settings file [default: mosey.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Settings")]
    pub config: Option<PathBuf>,
    /// Where results are kept: a folder, or s3://BUCKET/PREFIX for a fleet [default: mosey-data]
    #[arg(long, global = true, help_heading = "Settings")]
    // Text, because clap would quote a bad value, and with it any password.
    pub store: Option<String>,
    /// An e-mail address or URL at which a site's owner reaches you; it goes into the User-Agent
    #[arg(long, global = true, value_name = "ADDRESS", value_parser = check_contact, help_heading = "Settings")]
    pub contact: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start a job that follows links, wait for it, and with -o export it
    Crawl(Box<CrawlArgs>),
    /// Start a job that fetches only the given URLs, print its id and return
    Enqueue(Box<JobArgs>),
    /// Wait for a job to end
    Wait {
        /// [default: the newest]
        job: Option<JobRef>,
    },
    /// Describe a job, or else the fleet
    Status {
        job: Option<JobRef>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print one record for each URL of a job, in the order they settled
    Export(Box<ExportCommand>),
    /// Print the stored body of a URL, with its Content-Encoding removed
    #[command(allow_missing_positional = true)]
    Cat {
        /// [default: the newest]
        job: Option<JobRef>,
        url: String,
    },
    /// Stop fetching a job's URLs until it is resumed
    Pause {
        /// [default: the newest, unless in a fleet]
        job: Option<JobRef>,
    },
    /// Go on with a job; without a fleet, run it to its end
    Resume {
        /// [default: the newest, unless in a fleet]
        job: Option<JobRef>,
    },
    /// End a job, keeping the records that it has
    Cancel {
        /// [default: the newest, unless in a fleet]
        job: Option<JobRef>,
    },
    /// List the jobs, newest first
    Jobs(JobsArgs),
    /// Fetch a job's failed URLs again, in the same job; without a fleet, run it to its end
    Retry {
        job: JobRef,
        /// A credential that the job had, since those are not kept; may be repeated
        #[arg(long = "header", short = 'H', value_name = "'NAME: VALUE'")]
        headers: Vec<String>,
        /// The same for its cookies
        #[arg(long, value_name = "FILE")]
        cookies: Option<PathBuf>,
    },
    /// Remove a job that has ended, and its records
    Delete { job: JobRef },
    /// Remove the stored bodies that no record points to
    Gc {
        /// First delete the jobs that ended this long ago, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        older_than: Option<Duration>,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// See and change what domains are sent, for all jobs and at once
    #[command(subcommand)]
    Domain(DomainCommand),
    /// Make, list and revoke keys for a fleet's API
    #[command(subcommand)]
    Key(KeyCommand),
    /// Say what became of a URL, or what it waits for and until when
    Why {
        url: String,
        /// Look in this job only [default: the newest job that has the URL]
        #[arg(long)]
        job: Option<JobRef>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show what was sent to a domain, and for which jobs, against its budget
    Audit {
        domain: Domain,
        /// How far back to look
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
        since: Duration,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Run the API, the dashboard and the crawl in one process, with no servers
    Serve,
    /// Run a fleet's scheduler, which hands out the URLs that are due
    Scheduler,
    /// Run one of a fleet's workers, which fetch them
    Worker,
    /// Print a shell's completions for mosey
    Completions { shell: clap_complete::Shell },
    #[command(name = mosey_scheduler::rows::pdf::COMMAND, hide = true)]
    ReadPdf,
}

#[derive(Args)]
pub(crate) struct JobsArgs {
    /// Only those of this name
    #[arg(long)]
    pub name: Option<JobName>,
    /// Only those in this state; may be repeated
    #[arg(long, value_delimiter = ',', value_parser = ["running", "paused", "done", "cancelled"])]
    pub state: Vec<String>,
    /// Only those of this API key
    #[arg(long, value_name = "NAME")]
    pub key: Option<String>,
    /// At most this many
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Print a JSON array
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct CrawlArgs {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub export: ExportArgs,
}

#[derive(Args)]
pub(crate) struct JobArgs {
    /// The seeds: pages, or sitemaps and feeds, whose entries are then seeds too
    #[arg(value_name = "URL", required_unless_present = "from")]
    pub urls: Vec<String>,
    /// Read seeds from text, CSV, TSV or JSON Lines, gzipped or not; - is stdin
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// The column or field of that file with the URLs, by name or number [default: the one that has them]
    #[arg(long, value_name = "NAME", requires = "from")]
    pub column: Option<String>,
    /// Call the job this; wherever a JOB is taken, a name means its newest job
    #[arg(long)]
    pub name: Option<JobName>,
    /// Follow the seeds' next pages, whatever the depth: rel, css:SELECTOR or json:PATH
    #[arg(long, value_name = "HOW", value_parser = paginate)]
    pub paginate: Option<String>,
    /// Also ask once for each link that is not followed, as to other sites
    #[arg(long)]
    pub check_links: bool,
    /// How many links away from a seed to go [default: all for crawl, 0 for enqueue]
    #[arg(long, value_name = "N|all", value_parser = depth)]
    pub depth: Option<DepthArg>,
    /// Accept at most this many URLs, not counting assets and the targets of redirects
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 53))]
    pub max_pages: Option<u64>,
    /// The same for each domain
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 53))]
    pub max_pages_per_domain: Option<u64>,
    /// After this long, skip the URLs that still wait
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub max_time: Option<Duration>,
    /// What to keep of each page; all but html need Chromium
    #[arg(long, value_enum, default_value = "html")]
    pub mode: ModeName,
    /// A rendered page is ready when it has this, and not when its network is idle
    #[arg(long, value_name = "SELECTOR")]
    pub wait_for: Option<String>,
    /// Also fetch each page's images, styles, scripts and fonts, from any domain
    #[arg(long)]
    pub assets: bool,
    /// Remove a query parameter from seeds and links, such as 'utm_*'; may be repeated
    #[arg(long = "drop-param", value_name = "NAME", value_delimiter = ',')]
    pub drop_params: Vec<String>,
    /// Send the cookies in a Netscape cookie file or Playwright's storage state, and keep them up to date
    #[arg(long, value_name = "FILE")]
    pub cookies: Option<PathBuf>,
    /// Send a header, or with @FILE those in a file; a credential goes only to the seeds' own hosts; may be repeated
    #[arg(long = "header", short = 'H', value_name = "'NAME: VALUE'")]
    // Text, because clap would quote a bad value.
    pub headers: Vec<String>,
    /// Which links belong to the job
    #[arg(long, value_enum, default_value = "host")]
    pub scope: ScopeName,
    /// Follow only links whose URL matches; may be repeated
    #[arg(long, value_name = "REGEX")]
    pub include: Vec<String>,
    /// Follow no link whose URL matches; may be repeated
    #[arg(long, value_name = "REGEX")]
    pub exclude: Vec<String>,
    /// Among the jobs on a domain, higher goes first
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-1000..=1000))]
    pub priority: i32,
    /// Also fetch what the sitemaps in the seeds' robots.txt list
    #[arg(long)]
    pub sitemaps: bool,
    /// Find new pages: fetch only what the earlier jobs of this name have not. To find changed pages, use --max-age 0s
    ///
    /// The seeds are always asked for, and their next pages while those offer new links. A known URL is left
    /// alone unless a sitemap or feed gives it a newer date.
    #[arg(long, value_name = "NAME", value_parser = series_name)]
    pub incremental: Option<String>,
    /// A link that matches leads to a listing's next page, as rel=next does; may be repeated
    #[arg(long, value_name = "REGEX")]
    pub next: Vec<String>,
    /// Use stored pages up to this old; 0s asks the site about every page, which finds those that changed [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub max_age: Option<Duration>,
    /// Keep records only
    #[arg(long)]
    pub no_bodies: bool,
    /// Requests a second for each domain; in a fleet, it can only slow this job [default: 5]
    #[arg(long, value_name = "N")]
    pub rate: Option<f64>,
    /// Requests open at once for each domain; in a fleet, it can only lower this job's [default: 10]
    #[arg(long, value_name = "N")]
    pub concurrency: Option<u32>,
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

#[derive(Subcommand)]
pub(crate) enum DomainCommand {
    /// List the domains that have waiting URLs or orders
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a domain's budget, orders and backlog
    Show {
        domain: Domain,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Give a domain a budget that outranks the settings
    Set {
        domain: Domain,
        #[command(flatten)]
        budget: NewBudget,
    },
    /// Undo `set`, and nothing else
    Reset { domain: Domain },
    /// Send a domain nothing; its URLs wait
    Pause {
        domain: Domain,
        /// Such as 30m or 12h [default: until `domain resume`]
        #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
        length: Option<Duration>,
    },
    /// Undo `pause`; a pause that the site asked for runs its course
    Resume { domain: Domain },
    /// Send a domain nothing; its URLs end as skipped
    Block {
        domain: Domain,
        /// Kept in each skipped URL's record
        #[arg(long, default_value = DomainOrder::NO_REASON)]
        reason: String,
    },
    /// Undo `block`
    Unblock { domain: Domain },
}

#[derive(Args)]
#[group(required = true)]
pub(crate) struct NewBudget {
    /// Requests a second; fractions are allowed
    #[arg(long, value_name = "N")]
    rate: Option<f64>,
    /// Requests that an idle domain may get at once
    #[arg(long, value_name = "N")]
    burst: Option<u32>,
    /// Requests open at once
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
}

impl From<NewBudget> for Limits {
    fn from(NewBudget { rate, burst, concurrency }: NewBudget) -> Self {
        Self { rate, burst, concurrency }
    }
}

pub(crate) fn checked(limits: Limits) -> anyhow::Result<Limits> {
    limits.check().map(|()| limits).map_err(|(name, why)| crate::exit::usage(format!("--{name} {why}")))
}
