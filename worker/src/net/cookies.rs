//! A job's jar. It is a secret, so it stays in the frontier.
//!
//! A job that was given cookies uses it for every request. In any other it has only the cookies that redirects
//! have set, which go with the rest of such a chain.

use std::cmp::Reverse;
use std::collections::HashSet;

use cookie_store::{Cookie, CookieDomain, CookieExpiration};
use mosey_frontier::steps::{JarCookie, ReadCookies, SaveCookies};
use mosey_model::Fault;
use mosey_model::cookies::SavedCookie;
use mosey_model::failure::Failure;
use mosey_model::task::mark_of;
use reqwest::header::{self, HeaderMap, HeaderValue};
use url::Url;

use crate::context::Context;

/// As in a browser, with room for the attributes.
const LONGEST: usize = 5 << 10;
const MOST_IN_A_REPLY: usize = 180;

/// One domain's cookies, the oldest first. One that has expired stays, since it overrules what the job was given.
pub(crate) struct Jar(Vec<Cookie<'static>>);

fn identity(cookie: &Cookie<'_>) -> String {
    format!("{:?} {} {}", cookie.domain.as_cow(), &*cookie.path, cookie.name())
}

fn set_by<'a>(lines: impl IntoIterator<Item = &'a HeaderValue>, url: &Url) -> Vec<Cookie<'static>> {
    let lines = lines.into_iter().filter(|line| line.len() <= LONGEST);
    let cookies = lines.filter_map(|line| Cookie::parse(str::from_utf8(line.as_bytes()).ok()?, url).ok());
    cookies.take(MOST_IN_A_REPLY).map(Cookie::into_owned).collect()
}

fn of_saved(saved: &SavedCookie) -> Option<Cookie<'static>> {
    let SavedCookie { name, value, domain, path, expires, secure, http_only } = saved;
    let expiry = jiff::Timestamp::from_second(*expires as i64).ok().filter(|_| *expires > 0.0);
    let attributes = [
        domain.starts_with('.').then(|| format!("; Domain={domain}")),
        expiry.map(|time| time.strftime("; Expires=%a, %d %b %Y %H:%M:%S GMT").to_string()),
        secure.then(|| "; Secure".into()),
        http_only.then(|| "; HttpOnly".into()),
    ];
    let attributes: String = attributes.into_iter().flatten().collect();
    Cookie::parse(format!("{name}={value}; Path={path}{attributes}"), &saved.home()?).ok()
}

impl Jar {
    /// That of the URL in hand.
    pub(crate) async fn read(Context { services, job, charge, .. }: &Context<'_>) -> Result<Self, Fault> {
        let read = ReadCookies { job: charge.job.clone(), domain: charge.domain.clone() };
        let later = services.frontier.insist(read).await?;
        let later: Vec<Cookie<'static>> =
            later.iter().filter_map(|cookie| serde_json::from_str(cookie).ok()).collect();
        let replaced: HashSet<_> = later.iter().map(identity).collect();
        let first = job.first_cookies.get(&charge.domain).into_iter().flatten().filter_map(of_saved);
        Ok(Self(first.filter(|cookie| !replaced.contains(&identity(cookie))).chain(later).collect()))
    }

    /// Those that `url` gets, and then those of `given` that have other names.
    pub(crate) fn header_for(&self, url: &Url, given: Option<&HeaderValue>) -> Option<HeaderValue> {
        let mut cookies: Vec<_> =
            self.0.iter().filter(|cookie| cookie.matches(url) && !cookie.is_expired()).collect();
        cookies.first()?;
        cookies.sort_by_key(|cookie| Reverse(cookie.path.len()));
        let given = given.and_then(|given| given.to_str().ok()).unwrap_or_default().split(';').map(str::trim);
        let stays = |pair: &&str| {
            !pair.is_empty() && cookies.iter().all(|new| pair.split('=').next() != Some(new.name()))
        };
        let pairs = cookies.iter().map(|cookie| format!("{}={}", cookie.name(), cookie.value()));
        let pairs: Vec<_> = pairs.chain(given.filter(stays).map(String::from)).collect();
        let mut value = HeaderValue::from_bytes(pairs.join("; ").as_bytes()).ok()?;
        value.set_sensitive(true);
        Some(value)
    }

    /// For a browser.
    pub(crate) fn saved(&self) -> Vec<SavedCookie> {
        let saved = |cookie: &Cookie<'_>| SavedCookie {
            name: cookie.name().into(),
            value: cookie.value().into(),
            domain: match &cookie.domain {
                CookieDomain::Suffix(suffix) => format!(".{suffix}"),
                host => host.as_cow().unwrap_or_default().into(),
            },
            path: cookie.path.to_string(),
            expires: match cookie.expires {
                CookieExpiration::AtUtc(time) => time.unix_timestamp().max(1) as f64,
                CookieExpiration::SessionEnd => 0.0,
            },
            secure: cookie.secure() == Some(true),
            http_only: cookie.http_only() == Some(true),
        };
        self.0.iter().map(saved).collect()
    }
}

/// Those that a reply to the URL in hand sets. Returns whether there are any.
pub(crate) async fn save(context: &Context<'_>, headers: &HeaderMap) -> Result<bool, Fault> {
    put(context, set_by(headers.get_all(header::SET_COOKIE), &context.task.url)).await
}

pub(crate) async fn save_of_failure(context: &Context<'_>, failure: &Failure) -> Result<(), Fault> {
    put(context, set_by(&failure.cookies, &context.task.url)).await.map(drop)
}

/// Those that a browser has changed.
pub(crate) async fn save_changed(context: &Context<'_>, changed: &[SavedCookie]) -> Result<(), Fault> {
    put(context, changed.iter().filter_map(of_saved).take(MOST_IN_A_REPLY).collect()).await.map(drop)
}

async fn put(
    Context { services, charge, .. }: &Context<'_>,
    cookies: Vec<Cookie<'_>>,
) -> Result<bool, Fault> {
    if cookies.is_empty() {
        return Ok(false);
    }
    let for_the_jar = |cookie| JarCookie {
        name: mark_of(&identity(cookie)),
        cookie: serde_json::to_string(cookie).expect("a cookie is plain data"),
    };
    let cookies = cookies.iter().map(for_the_jar).collect();
    services
        .frontier
        .insist(SaveCookies { job: charge.job.clone(), domain: charge.domain.clone(), cookies })
        .await?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_goes_where_its_domain_its_path_and_its_life_say() {
        for (line, target, expected) in [
            ("a=1", "https://www.a.test/x/z", Some("a=1; b=2")),
            ("a=1", "https://www.a.test/y", None),
            ("a=1; Path=/", "https://a.test/", None),
            ("a=1; Path=/; Domain=.a.test", "http://shop.a.test/", Some("a=1; b=2")),
            ("a=1; Path=/; Domain=b.test", "https://www.a.test/", None),
            ("a=1; Path=/; Secure", "http://www.a.test/", None),
            ("a=1; Path=/; Max-Age=0", "https://www.a.test/", None),
            ("a=1; Path=/; Expires=Thu, 01-Jan-1970 00:00:01 GMT", "https://www.a.test/", None),
            ("a=\"x%20y=\"; Path=/; HttpOnly; Max-Age=60", "https://www.a.test/", Some("a=\"x%20y=\"; b=2")),
        ] {
            let jar = Jar(set_by([&line.parse().unwrap()], &"https://www.a.test/x/y".parse().unwrap()));
            let sent = jar.header_for(&target.parse().unwrap(), Some(&HeaderValue::from_static("a=0; b=2")));
            assert_eq!(sent.as_ref().map(|sent| sent.to_str().unwrap()), expected, "{line} to {target}");
        }
    }

    #[test]
    fn a_saved_cookie_comes_back_from_the_jar_as_it_was() {
        let file = ".a.test\tTRUE\t/x\tTRUE\t4102444800\ta\t\"1 2\"\n#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\tb\t%3D=";
        let saved = mosey_model::cookies::parse(file, Default::default()).unwrap();
        assert_eq!(Jar(saved.iter().filter_map(of_saved).collect()).saved(), saved);
    }
}
