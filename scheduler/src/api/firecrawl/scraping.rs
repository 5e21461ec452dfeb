//! Firecrawl's options for a page.

use std::collections::BTreeMap;
use std::time::Duration;

use mosey_content::selection::{Main, Selection};
use mosey_model::job::Mode;
use mosey_model::task::Meta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::request::{Options, unsupported};
use crate::api::options::{GivenUrl, JobOptions, UrlWithMeta};
use crate::api::refusal::Refusal;
use crate::api::row_query::each;

/// In a seed's `meta`.
pub(super) const SOURCE_URL: &str = "sourceURL";
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_PATIENCE: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Format {
    Markdown,
    Html,
    RawHtml,
    Links,
    Images,
    Screenshot,
}

/// What to give of each page. A job keeps it, since the request for its results does not say.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Presentation {
    pub formats: Vec<Format>,
    whole_page: bool,
    main: Vec<String>,
    remove: Vec<String>,
}

impl Default for Presentation {
    fn default() -> Self {
        Self { formats: vec![Format::Markdown], whole_page: false, main: Vec::new(), remove: Vec::new() }
    }
}

impl Presentation {
    pub(super) fn selection(&self) -> Result<Selection, Refusal> {
        Ok(Selection {
            main: Main::new(each("includeTags", &self.main, str::parse)?, self.whole_page),
            remove: each("excludeTags", &self.remove, str::parse)?,
            no_links: false,
        })
    }
}

#[derive(Clone)]
pub(super) struct Scraping {
    pub presentation: Presentation,
    pub renders: bool,
    pub patience: Duration,
    headers: Option<BTreeMap<String, String>>,
    max_age_ms: Option<u64>,
}

impl Scraping {
    pub(super) fn take(options: &mut Options) -> Result<Self, Refusal> {
        let formats: Vec<Value> = options.take_or_default("formats")?;
        let mut formats: Vec<_> = formats.into_iter().map(format).collect::<Result<_, _>>()?;
        if formats.is_empty() {
            formats.push(Format::Markdown);
        }
        let presentation = Presentation {
            formats,
            whole_page: options.take("onlyMainContent")? == Some(false),
            main: options.take_or_default("includeTags")?,
            remove: options.take_or_default("excludeTags")?,
        };
        presentation.selection()?;
        // A bad certificate fails the page with its cause, and so changes no result in silence.
        for name in ["blockAds", "fastMode", "skipTlsVerification"] {
            options.take::<bool>(name)?;
        }
        options.allow("removeBase64Images", &[json!(true)])?;
        options.allow("storeInCache", &[json!(true)])?;
        options.allow("proxy", &[json!("basic"), json!("auto")])?;
        options.allow("parsers", &[json!(["pdf"]), json!([{ "type": "pdf" }])])?;
        Ok(Self {
            presentation,
            renders: options.take_or_default::<u64>("waitFor")? > 0,
            patience: options.take("timeout")?.map_or(PATIENCE, Duration::from_millis).min(MOST_PATIENCE),
            headers: options.take("headers")?,
            max_age_ms: options.take("maxAge")?,
        })
    }

    pub(super) fn wants(&self, format: Format) -> bool {
        self.presentation.formats.contains(&format)
    }

    pub(super) fn wants_more_than_a_picture(&self) -> bool {
        self.presentation.formats.iter().any(|format| *format != Format::Screenshot)
    }

    /// A job keeps one body for a URL, which is its page or its picture.
    pub(super) fn mode(&self) -> Result<Mode, Refusal> {
        match (self.wants(Format::Screenshot), self.wants_more_than_a_picture()) {
            (true, true) => Err(unsupported("`screenshot` beside other `formats`, except in a scrape")),
            (true, false) => Ok(Mode::Screenshot),
            (false, _) => Ok(if self.renders { Mode::Javascript } else { Mode::Html }),
        }
    }

    /// Each URL comes with the way in which it was written, by which clients look its page up.
    pub(super) fn job(&self, urls: impl IntoIterator<Item = (Url, String)>, mode: Mode) -> JobOptions {
        let seed = |(url, written): (Url, String)| {
            let meta = Meta::from_iter([(SOURCE_URL.into(), written.into())]);
            GivenUrl::WithMeta(UrlWithMeta { url: url.into(), meta: Some(meta) })
        };
        JobOptions {
            urls: urls.into_iter().map(seed).collect(),
            mode: Some(mode),
            headers: self.headers.clone(),
            max_age: self.max_age_ms.map(|age| format!("{age}ms")),
            presentation: serde_json::to_string(&self.presentation).ok(),
            ..JobOptions::default()
        }
    }
}

/// A name, or an object with a `type`.
fn format(given: Value) -> Result<Format, Refusal> {
    let name = given.get("type").unwrap_or(&given);
    let format = serde_json::from_value(name.clone());
    let format = format.map_err(|_| unsupported(format_args!("{:.50} in `formats`", name.to_string())))?;
    if given.is_object() {
        let mut options = Options::parse(given.to_string().as_bytes())?;
        options.take::<Value>("type")?;
        // A screenshot is always of the whole page.
        options.take::<bool>("fullPage")?;
        options.finish()?;
    }
    Ok(format)
}
