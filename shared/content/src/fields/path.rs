//! The way to a value in JSON: `data.items.0.id`, or `$.data["a.b"][0]`.

use serde_json::Value;

use crate::syntax::Mistake;

/// The search recurses.
const LONGEST: usize = 64;

/// Its names and numbers. `*` is left out, since a name is looked for in every item of an array anyway.
pub(super) fn parse(text: &str) -> Result<Vec<String>, Mistake> {
    let mut rest =
        text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])).unwrap_or(text);
    rest = rest.strip_prefix('.').unwrap_or(rest);
    let mut path = Vec::new();
    while !rest.is_empty() {
        let here = |rest: &str, why| Mistake::at(text.len() - rest.len(), why);
        let (name, after) = step(rest).map_err(|why| here(rest, why))?;
        path.extend(name.map(String::from));
        rest = match after.strip_prefix('.') {
            _ if path.len() > LONGEST => return Err(here(rest, "a path may have 64 steps")),
            Some("") => return Err(here("", "expected a name after the dot")),
            Some(next) => next,
            None if after.is_empty() || after.starts_with('[') => after,
            None => return Err(here(after, "expected a dot")),
        };
    }
    Ok(path)
}

/// The first step, and what follows it.
fn step(text: &str) -> Result<(Option<&str>, &str), &'static str> {
    if let Some(inner) = text.strip_prefix('[') {
        let (name, after) = match quoted(inner) {
            Some(quoted) => quoted?,
            None => match inner.split_at(inner.find(']').unwrap_or(inner.len())) {
                ("" | "*", after) => (None, after),
                (number, after) if number.parse::<usize>().is_ok() => (Some(number), after),
                _ => return Err("expected a number, or a name in quotes, between brackets"),
            },
        };
        return after.strip_prefix(']').map(|after| (name, after)).ok_or("this bracket is not closed");
    }
    quoted(text).unwrap_or_else(|| {
        match text.split_at(text.find(['.', '[', ']', '|']).unwrap_or(text.len())) {
            (_, after) if after.starts_with('|') => Err("a filter's `|` needs a space on each side"),
            ("", _) => Err("expected a name"),
            ("*", after) => Ok((None, after)),
            (name, after) => Ok((Some(name), after)),
        }
    })
}

fn quoted(text: &str) -> Option<Result<(Option<&str>, &str), &'static str>> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    Some(
        text[1..]
            .split_once(quote)
            .map(|(name, after)| (Some(name), after))
            .ok_or("this quote is not closed"),
    )
}

/// Adds all that the path leads to, other than null.
pub(super) fn follow<'a>(value: &'a Value, path: &[String], found: &mut Vec<&'a Value>) {
    let Some((name, rest)) = path.split_first() else {
        return found.extend(Some(value).filter(|value| !value.is_null()));
    };
    match (value, name.parse::<usize>()) {
        (Value::Array(items), Ok(position)) => {
            items.get(position).into_iter().for_each(|item| follow(item, rest, found))
        }
        (Value::Array(items), Err(_)) => items.iter().for_each(|item| follow(item, path, found)),
        _ => value.get(name).into_iter().for_each(|member| follow(member, rest, found)),
    }
}
