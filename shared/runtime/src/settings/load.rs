//! Reads the settings and says what is wrong with them, without showing a password.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use config::{Config, ConfigError, Environment, Map, Source, Value};
use encoding_rs_io::DecodeReaderBytes;
use mosey_model::text::is_word;
use mosey_model::{Layout, redact};

use super::Settings;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub String);

pub struct Loaded {
    pub settings: Settings,
    pub warnings: Vec<String>,
}

/// `file` is `--config`. Without it `mosey.toml` is read if it exists.
pub fn load(
    file: Option<&Path>,
    variables: impl Iterator<Item = (String, String)>,
) -> Result<Loaded, SettingsError> {
    let path = file.unwrap_or(Path::new("mosey.toml"));
    let text = match File::open(path).map(DecodeReaderBytes::new).and_then(io::read_to_string) {
        Err(error) if file.is_none() && error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.map_err(|error| SettingsError(format!("cannot read {}: {error}", path.display())))?,
    };
    parse(&path.display().to_string(), &text, variables)
}

fn parse(
    name: &str,
    text: &str,
    variables: impl Iterator<Item = (String, String)>,
) -> Result<Loaded, SettingsError> {
    // The parser's own display quotes the line, which may hold a password.
    let table: Map<String, Value> = toml::from_str(text).map_err(|error| {
        let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
        SettingsError(format!("{name}, line {line}: {}", error.message()))
    })?;
    let (_, unknown) =
        read(Value::from(table.clone())).map_err(|error| SettingsError(format!("{name}: {error}")))?;
    if let Some(key) = unknown.first() {
        return Err(SettingsError(format!(
            "{name}: unknown setting `{key}`; docs/settings.md lists them all"
        )));
    }
    let variables: Vec<_> =
        variables.filter(|(name, value)| name.starts_with("MOSEY_") && !value.is_empty()).collect();
    let mut known = HashMap::new();
    let mut warnings = Vec::new();
    // Each alone first, so that a fault can be traced to it.
    for (name, value) in variables {
        let is_a_key =
            name["MOSEY_".len()..].split("__").all(|word| !word.is_empty() && !word.contains(['[', ' ']));
        match with_variables(Map::new(), [(name.clone(), value.clone())].into()) {
            Ok((alone, unknown)) if unknown.is_empty() => {
                check_values(&alone).map_err(|why| SettingsError(format!("{name}: {why}")))?;
                known.insert(name, value);
            }
            Err(error) if is_a_key => return Err(SettingsError(format!("{name}: {error}"))),
            _ if is_misspelt(&name, &value) => {
                return Err(SettingsError(format!(
                    "{name} is not a setting: docs/settings.md lists them all, and `__` follows a table's name"
                )));
            }
            _ => warnings.push(format!("{name} is not a setting, and is ignored")),
        }
    }
    let (settings, _) = with_variables(table, known).map_err(|error| SettingsError(error.to_string()))?;
    if settings.redis.is_some() != settings.amqp.is_some() {
        return Err(SettingsError(
            "`redis` and `amqp` go together: set both for a fleet, or neither to crawl in one process".into(),
        ));
    }
    check_values(&settings).and_then(|()| settings.api.check()).map_err(SettingsError)?;
    warnings.sort();
    Ok(Loaded { settings, warnings })
}

/// Whether an unknown variable was meant as a setting, unlike the `MOSEY_PORT` that Kubernetes injects.
/// Ignoring it could crawl without the proxies, or above the rate, that were asked for.
fn is_misspelt(name: &str, value: &str) -> bool {
    let is_setting = |name: String| {
        with_variables(Map::new(), [(name, value.into())].into()).is_ok_and(|(_, unknown)| unknown.is_empty())
    };
    let mut with_one_doubled =
        name.match_indices('_').skip(1).map(|(at, _)| [&name[..at], &name[at..]].join("_"));
    name.contains("__") || with_one_doubled.any(is_setting)
}

/// The settings, and the keys that are none.
fn read(tree: Value) -> Result<(Settings, Vec<String>), ConfigError> {
    let mut unknown = Vec::new();
    let settings = serde_ignored::deserialize(tree, |key| unknown.push(key.to_string()))
        .map_err(|error| ConfigError::Message(redact::type_error(error)))?;
    unknown.sort();
    Ok((settings, unknown))
}

fn with_variables(
    table: Map<String, Value>,
    variables: HashMap<String, String>,
) -> Result<(Settings, Vec<String>), ConfigError> {
    let environment =
        Environment::with_prefix("MOSEY").prefix_separator("_").separator("__").source(Some(variables));
    let mut builder = Config::builder();
    for (key, value) in table {
        builder = builder.set_default(key, value)?;
    }
    for (key, value) in environment.collect()? {
        builder = match key.as_str() {
            "network.allow" | "network.proxies" | "api.trusted_proxies" => builder
                .set_override(key, value.into_string()?.split(',').map(str::trim).collect::<Vec<_>>())?,
            _ => builder.set_override(key, value)?,
        };
    }
    read(builder.build()?.cache)
}

fn check_values(settings: &Settings) -> Result<(), String> {
    let require = |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(otherwise.to_owned()) };
    let Settings { api, fetch, retry, worker, .. } = settings;
    require(
        api.operator_key
            .as_ref()
            .is_none_or(|key| key.reveal().len() >= 16 && key.reveal().chars().all(|c| c.is_ascii_graphic())),
        "`api.operator_key` must be at least 16 ASCII characters, with no space: `openssl rand -hex 16` makes one",
    )?;
    require(
        api.trace_url.as_ref().is_none_or(|url| {
            url.contains("{trace_id}") && (url.starts_with("http://") || url.starts_with("https://"))
        }),
        "`api.trace_url` must be an http:// or https:// URL with {trace_id} in it",
    )?;
    require(is_word(&settings.agent, "_-"), "`agent` must be one word of letters, digits, `_` and `-`")?;
    if let Some(name) = borrowed_name(&settings.agent) {
        return Err(format!(
            "`agent` must be your own name: mosey does not pose as {name}, or any browser or other crawler"
        ));
    }
    require(
        is_word(&settings.namespace, "_-.")
            && !settings.namespace.starts_with('.')
            && !settings.namespace.starts_with("amq."),
        "`namespace` must be up to 64 letters, digits, `_`, `-` and `.`, and not start with `.` or `amq.`",
    )?;
    require(
        settings.shards.is_none_or(|shards| (1..=Layout::LARGEST.0).contains(&shards.0)),
        "`shards` must be from 1 to 256",
    )?;
    require(settings.backlog_window >= 1000, "`backlog_window` must be at least 1kB")?;
    settings.contact.as_deref().map(check_contact).transpose().map_err(|why| format!("`contact` {why}"))?;
    require(
        (Duration::from_millis(1)..=Duration::from_hours(1)).contains(&fetch.timeout),
        "`fetch.timeout` must be from 1ms to 1h",
    )?;
    require(settings.browser.tabs <= 100, "`browser.tabs` must be at most 100")?;
    require(
        (Duration::from_secs(1)..=Duration::from_hours(1)).contains(&settings.browser.timeout),
        "`browser.timeout` must be from 1s to 1h",
    )?;
    require(fetch.max_body > 0, "`fetch.max_body` must be above zero")?;
    require((1..=2000).contains(&worker.capacity), "`worker.capacity` must be from 1 to 2000")?;
    require(
        (Duration::from_millis(1)..=Duration::from_millis(900)).contains(&worker.permit_slack),
        "`worker.permit_slack` must be from 1ms to 900ms",
    )?;
    for (name, backoff) in [("refused", retry.refused), ("transient", retry.transient)] {
        require(
            backoff.attempts > 0,
            &format!("`retry.{name}.attempts` must be 1 or more: it counts the first try"),
        )?;
        for (key, span) in [("base", backoff.base), ("cap", backoff.cap)] {
            require(
                span <= Duration::from_hours(24 * 30),
                &format!("`retry.{name}.{key}` must be at most 30days"),
            )?;
        }
    }
    settings.budget.check().map_err(|(key, why)| format!("`budget.{key}` {why}"))?;
    settings.address_budget.limits().check().map_err(|(key, why)| format!("`address_budget.{key}` {why}"))?;
    super::domains::plans(&settings.domains).map(drop)
}

/// The name of a browser or a well-known crawler, if `text` has it as a word.
fn borrowed_name(text: &str) -> Option<&'static str> {
    const NAMES: &str = "mozilla applewebkit chrome chromium crios edg firefox gecko msie opera safari trident \
        ahrefsbot amazonbot applebot baiduspider bingbot bytespider ccbot claudebot discordbot duckduckbot \
        facebookexternalhit googlebot googleother gptbot heritrix linkedinbot msnbot perplexitybot petalbot \
        semrushbot slackbot slurp twitterbot yandex yandexbot";
    let words = || text.split(|c: char| !c.is_ascii_alphanumeric());
    NAMES.split_whitespace().find(|name| words().any(|word| word.eq_ignore_ascii_case(name)))
}

/// A contact goes into a comment of the User-Agent header.
pub fn check_contact(contact: &str) -> Result<String, &'static str> {
    let fits = |c: char| (c == ' ' || c.is_ascii_graphic()) && !"()\\".contains(c);
    if contact.len() <= 200 && contact.chars().all(fits) && (contact.contains('@') || contact.contains('.')) {
        // An address may well have such a word in it, as `ops@yandex.ru` does. A product's name has a version.
        let products = contact
            .split([' ', ';'])
            .filter_map(|word| word.split_once('/'))
            .filter(|(name, _)| is_word(name, "_-"));
        match products.filter_map(|(name, _)| borrowed_name(name)).next() {
            Some(_) => Err("must not name a browser or another crawler"),
            None => Ok(contact.trim().into()),
        }
    } else {
        Err(
            "must be an e-mail address or a URL at which a site's owner reaches you, in ASCII and without parentheses",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use mosey_model::budget::Budget;

    fn parsed(text: &str, variables: &[(&str, &str)]) -> Result<Loaded, SettingsError> {
        parse("mosey.toml", text, variables.iter().map(|(name, value)| ((*name).into(), (*value).into())))
    }

    #[test]
    fn variables_outrank_the_file_and_a_domain_inherits_the_rest() {
        let text = "\u{feff}[budget]\r\nrate = 2\r\nburst = 3\r\n[domains.\"Example.org\"]\r\nconcurrency = 1\r\n\
                    [retry.refused]\nbase = '5s'\n[network]\nhosts = { 'WWW.a.test' = '127.0.0.1' }";
        let variables =
            [("MOSEY_BUDGET__RATE", "0.5"), ("MOSEY_NETWORK__ALLOW", "10.0.0.0/8, ::1"), ("MOSEY_PORT", "1")];
        let Loaded { settings, warnings } = parsed(text, &variables).unwrap();
        let own = settings.budgets().of(&"example.org".parse().unwrap(), mosey_model::Time(0));
        assert_eq!(own, Budget { rate: 0.5, burst: 3, concurrency: 1 });
        assert_eq!((settings.retry.refused.base.as_secs(), settings.retry.refused.attempts), (5, 4));
        assert_eq!(settings.network.allow.len(), 2);
        assert!(settings.network.hosts.contains_key("www.a.test"));
        assert_eq!(warnings, ["MOSEY_PORT is not a setting, and is ignored"]);
    }

    #[test]
    fn a_file_may_be_in_utf_16() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            Vec::from_iter("\u{feff}agent = 'tea'".encode_utf16().flat_map(u16::to_le_bytes)),
        )
        .unwrap();
        assert_eq!(load(Some(file.path()), std::iter::empty()).unwrap().settings.agent, "tea");
    }

    #[test]
    fn a_misspelt_variable_is_refused_and_those_of_kubernetes_are_not() {
        for (name, value) in [
            ("MOSEY_BUDGET__RAT", "1"),
            ("MOSEY_BUDGET_RATE", "1"),
            ("MOSEY_NETWORK_PROXIES", "http://me:hunter2@127.0.0.1:3128"),
            ("MOSEY_API", "hunter2"),
            ("MOSEY_API_OPERATOR_KEY", "hunter2-hunter2-hunter2"),
        ] {
            let message = parsed("", &[(name, value)]).err().unwrap().0;
            assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
        }
        let injected = ["MOSEY_REDIS_PORT", "MOSEY_API_SERVICE_HOST", "MOSEY_WORKER_PORT_7475_TCP"];
        assert_eq!(parsed("", &injected.map(|name| (name, "1"))).unwrap().warnings.len(), 3);
    }

    #[test]
    fn own_values_outrank_a_preset_and_a_shared_budget_fills_in_the_rest() {
        let text = "[domains.'a.org']\npreset = 'small'\nrate = 3\n[domains.'b.org']\nshare = 'www.a.org'\nburst = 4";
        let budgets = parsed(text, &[]).unwrap().settings.budgets();
        let [a, b] = ["a.org", "b.org"].map(|name| budgets.of(&name.parse().unwrap(), mosey_model::Time(0)));
        assert_eq!([a, b], [1, 4].map(|burst| Budget { rate: 3.0, burst, concurrency: 2 }));
    }

    #[test]
    fn a_wrong_setting_is_named_and_no_password_is_shown() {
        for (text, named) in [
            ("[budget]\nrat = 2", "`budget.rat`"),
            ("[retry.refused]\nbass = '1s'", "`retry.refused.bass`"),
            ("[budget]\nrate = 0", "`budget.rate`"),
            ("[address_budget]\nconcurrency = 0", "`address_budget.concurrency`"),
            ("[budget]\nrate = nan", "`budget.rate`"),
            ("[budget]\nrate = 'fast'", "budget.rate"),
            ("[budget]\nburst = -1", "budget.burst"),
            ("[fetch]\ntimeout = 30", "fetch.timeout"),
            ("[fetch]\nmax_body = 'big'", "fetch.max_body"),
            ("[network]\nallow = ['10.0.0.0/33']", "network.allow"),
            ("[domains.'www.example.org']\nrate = 1", "[domains.\"example.org\"]"),
            ("[domains.'a.org']\npreset = 'tiny'", "preset"),
            ("[domains.'a.org']\nhours = [{ rate = 1 }]", "`domains.\"a.org\".timezone`"),
            ("[domains.'a.org']\ntimezone = 'UTC'\nhours = [{ from = '9am', rate = 1 }]", "hours.from`"),
            ("[domains.'a.org']\ntimezone = 'UTC'\nhours = [{ day = 'mon', rate = 1 }]", "hours.0.day`"),
            ("[domains.'a.org']\nhosts.'b.org'.rate = 1", "not a host in a.org"),
            ("[domains.'a.org']\nshare = 'b.org'\n[domains.'b.org']\nshare = 'a.org'", "`share`"),
            ("[network]\nproxies = ['ftp://me:hunter2@127.0.0.1']", "network.proxies"),
            ("[network]\nproxies = 'me:hunter2@127.0.0.1:3128'", "network.proxies"),
            ("[domains.'a.org']\nheaders = 'Authorization: \"Bearer\" hunter2'", "headers"),
            ("[domains.'a.org']\nheaders = ['Authorization: Bearer hunter2']", "headers"),
            ("[domains.'a.org']\nheaders = { 'Authorization: Bearer hunter2' = '' }", "headers"),
            ("api = 'hunter2'", "api"),
            ("personal_data = 'hide'", "personal_data"),
            ("agent = 'Googlebot-News'", "googlebot"),
            ("agent = 'Mozilla'", "mozilla"),
            ("contact = 'a@b.c Chrome/120.0'", "`contact`"),
            ("contact = \"a@b.c\\r\\nX: y\"", "`contact`"),
            ("redis = 'redis://:hunter2@127.0.0.1'", "`amqp`"),
            ("\nredis = \"redis://:hunter2@127.0.0.1", "line 2"),
            ("redis = 'http://:hunter2@127.0.0.1'", "redis"),
            ("redis = 'redis://:hunter2/x@127.0.0.1'", "redis"),
            ("amqp = 'amqp://guest:hunter2@127.0.0.1:port'", "amqp"),
            ("store = 'gs://bucket'", "store"),
            ("store = '~/data'", "`~`"),
        ] {
            let message = parsed(text, &[]).err().unwrap().0;
            assert!(message.contains(named) && !message.contains("hunter2"), "{text:?} gave {message:?}");
        }
    }
}
