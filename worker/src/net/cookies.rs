//! A job's jar. It has the cookies that redirects have set, and they go with the rest of such a chain. They
//! are secrets, so they stay in the frontier, and a task says only that there are some.

use cookie_store::Cookie;
use mosey_frontier::steps::{JarCookie, ReadCookies, SaveCookies};
use mosey_model::Fault;
use mosey_model::task::mark_of;
use reqwest::header::{self, HeaderMap, HeaderValue};
use url::Url;

use crate::context::Context;

/// As in a browser.
const LONGEST: usize = 4096;
const MOST_IN_A_REPLY: usize = 180;

fn set_by(headers: &HeaderMap, url: &Url) -> Vec<JarCookie> {
    let lines = headers.get_all(header::SET_COOKIE).iter().filter(|line| line.len() <= LONGEST);
    let cookies = lines.filter_map(|line| Cookie::parse(str::from_utf8(line.as_bytes()).ok()?, url).ok());
    let for_the_jar = |cookie: Cookie<'_>| JarCookie {
        name: mark_of(&format!("{:?} {} {}", cookie.domain.as_cow(), &*cookie.path, cookie.name())),
        cookie: serde_json::to_string(&cookie).expect("a cookie is plain data"),
    };
    cookies.take(MOST_IN_A_REPLY).map(for_the_jar).collect()
}

/// Those that `url` gets, and then those of `given` that have other names.
fn header_for(url: &Url, jar: &[String], given: Option<&HeaderValue>) -> Option<HeaderValue> {
    let cookies = jar.iter().filter_map(|cookie| serde_json::from_str::<Cookie<'static>>(cookie).ok());
    let mut cookies: Vec<_> = cookies.filter(|cookie| cookie.matches(url) && !cookie.is_expired()).collect();
    cookies.first()?;
    cookies.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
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

/// For the headers of a redirect. Returns whether it set any.
pub(crate) async fn save(context: &Context<'_>, headers: &HeaderMap) -> Result<bool, Fault> {
    let Context { services, charge, task, .. } = context;
    let cookies = set_by(headers, &task.url);
    if cookies.is_empty() {
        return Ok(false);
    }
    let step = SaveCookies { job: charge.job.clone(), domain: charge.domain.clone(), cookies };
    services.frontier.insist(step).await.map(|()| true)
}

/// Returns whether it added any.
pub(crate) async fn add(context: &Context<'_>, headers: &mut HeaderMap) -> Result<bool, Fault> {
    let Context { services, charge, task, .. } = context;
    let jar = services
        .frontier
        .insist(ReadCookies { job: charge.job.clone(), domain: charge.domain.clone() })
        .await?;
    let value = header_for(&task.url, &jar, headers.get(header::COOKIE));
    Ok(value.map(|value| headers.insert(header::COOKIE, value)).is_some())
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
            let headers = HeaderMap::from_iter([(header::SET_COOKIE, line.parse().unwrap())]);
            let set = set_by(&headers, &"https://www.a.test/x/y".parse().unwrap());
            let jar: Vec<_> = set.into_iter().map(|set| set.cookie).collect();
            let sent =
                header_for(&target.parse().unwrap(), &jar, Some(&HeaderValue::from_static("a=0; b=2")));
            assert_eq!(sent.as_ref().map(|sent| sent.to_str().unwrap()), expected, "{line} to {target}");
        }
    }
}
