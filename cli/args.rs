//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use mosey_model::Domain;
use mosey_model::budget::Limits;
use mosey_model::job::{JobName, JobRef};
use mosey_model::orders::DomainOrder;
use mosey_model::text::parse_duration;
use mosey_runtime::settings::check_contact;

use crate::audit::AuditArgs;
use crate::export::ExportCommand;
use crate::filter::FilterArgs;
use crate::job_args::JobArgs;
use crate::key::KeyCommand;
use crate::schedule::ScheduleCommand;
use crate::start::CrawlArgs;
use crate::stream::StreamCommand;

/// A web crawler that a site sees as one polite client, however many workers it has.
///
/// With no servers in the settings, one process does everything. Try:
///
///   mosey crawl https://example.org/ --contact you@example.com
#[derive(Parser)]
#[command(version, verbatim_doc_comment)]
#[command(after_help = "Exit status: 0 done; 1 could not run; 2 bad usage or settings; \
                        3 the job ended with failed URLs, with no page, or unfinished, or the export lacks pages \
                        for another reason than a --max-* limit.")]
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
        /// A job's id or name [default: the newest]
        job: Option<JobRef>,
        /// After this long, exit 3 and let the job go on
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
    /// Describe a job, or else the fleet
    Status {
        /// A job's id or name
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
        /// A job's id or name [default: the newest]
        job: Option<JobRef>,
        /// A URL that the job has fetched
        url: String,
    },
    /// Stop fetching a job's URLs until it is resumed
    Pause {
        /// A job's id or name [default: the newest, unless in a fleet]
        job: Option<JobRef>,
    },
    /// Go on with a job; without a fleet, run it to its end
    Resume {
        /// A job's id or name [default: the newest, unless in a fleet]
        job: Option<JobRef>,
    },
    /// End a job, keeping the records that it has; `retry` fetches the rest
    Cancel {
        /// A job's id or name [default: the newest, unless in a fleet]
        job: Option<JobRef>,
    },
    /// List the jobs, newest first
    Jobs(JobsArgs),
    /// Fetch what a job failed on or never got to, in the same job; without a fleet, run it to its end
    ///
    /// --domain and --url narrow that down. --outcome, --status and --broken choose among all of its records.
    Retry(Box<RetryArgs>),
    /// Remove a job that has ended, and its records
    Delete {
        /// Its id or name
        job: JobRef,
    },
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
    ///
    /// An order for an IP address also covers every name that is reached at it.
    #[command(subcommand)]
    Domain(DomainCommand),
    /// Make, list and revoke keys for a fleet's API
    #[command(subcommand)]
    Key(KeyCommand),
    /// Start jobs at set times
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Take URLs from a queue, and publish their results
    #[command(subcommand)]
    Stream(StreamCommand),
    /// Check the settings
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Say what became of a URL, or what it waits for and until when
    Why {
        /// A URL that a job may have
        url: String,
        /// Look in this job only [default: the newest job that has the URL]
        #[arg(long)]
        job: Option<JobRef>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show what was sent to a domain, or to all names at an IP address, against its budget
    Audit(AuditArgs),
    /// Run the API, the dashboard and the crawl in one process, with no servers
    Serve,
    /// Run a fleet's scheduler, which hands out the URLs that are due
    Scheduler,
    /// Run one of a fleet's workers, which fetch them
    Worker,
    /// Print a shell's completions for mosey
    Completions {
        /// The shell that is to read them
        shell: clap_complete::Shell,
    },
    #[command(name = mosey_scheduler::rows::pdf::COMMAND, hide = true)]
    ReadPdf,
}

#[derive(Subcommand)]
pub(crate) enum ConfigCommand {
    /// Try each server, and show how the settings differ from those in force; it changes nothing
    Check,
}

#[derive(Args)]
pub(crate) struct JobsArgs {
    /// Only those of this name: your own, or with --key that key's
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
pub(crate) struct RetryArgs {
    /// A job's id or name
    pub job: JobRef,
    /// A credential that the job had, since those are not kept; may be repeated
    #[arg(long = "header", short = 'H', value_name = "'NAME: VALUE'")]
    pub headers: Vec<String>,
    /// The same for its cookies
    #[arg(long, value_name = "FILE")]
    pub cookies: Option<PathBuf>,
    #[command(flatten)]
    pub filter: FilterArgs,
}

#[derive(Subcommand)]
pub(crate) enum DomainCommand {
    /// List the domains that have waiting URLs, or a budget, pause or block that you set
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a domain's budget, any pause or block, and its waiting URLs
    Show {
        /// Such as example.org, or an IP address
        domain: Domain,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Give a domain a budget that outranks the settings
    Set {
        /// Such as example.org, or an IP address
        domain: Domain,
        #[command(flatten)]
        budget: NewBudget,
    },
    /// Undo `set`, and nothing else
    Reset {
        /// Such as example.org, or an IP address
        domain: Domain,
    },
    /// Send a domain nothing; its URLs wait
    Pause {
        /// Such as example.org, or an IP address
        domain: Domain,
        /// Such as 30m or 12h [default: until `domain resume`]
        #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
        length: Option<Duration>,
    },
    /// Undo `pause`; a pause that the site asked for runs its course
    Resume {
        /// Such as example.org, or an IP address
        domain: Domain,
    },
    /// Send a domain nothing; its URLs end as skipped
    Block {
        /// Such as example.org, or an IP address
        domain: Domain,
        /// Kept in each skipped URL's record
        #[arg(long, default_value = DomainOrder::NO_REASON)]
        reason: String,
    },
    /// Undo `block`
    Unblock {
        /// Such as example.org, or an IP address
        domain: Domain,
    },
    /// Block a domain, and remove its content from the store and the cache; its records stay
    Purge {
        /// Such as example.org, or an IP address
        domain: Domain,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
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
