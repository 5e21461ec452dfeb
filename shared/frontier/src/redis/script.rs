//! Joins the modules in `lua/` into the one script that Redis runs.
//!
//! Redis has no `require`, so the script brings its own. Each module is a branch of one function, which the
//! first `require` of a batch runs. So a batch builds only the modules that its steps use.

use std::collections::HashMap;
use std::sync::LazyLock;

use mosey_model::Time;
use mosey_model::budget::Budget;

use crate::limits;

macro_rules! modules {
    ($($name:ident)*) => {
        [$((stringify!($name), include_str!(concat!("lua/", stringify!($name), ".lua"))),)*]
    };
}

const MODULES: &[(&str, &str)] = &modules!(
    accounts addresses admission answers backlog batch budgets cache cells chores condemned context cookies decide delays dispatch
    domains fleet gates heads health holds insight intake issued jobs journal keys leases leftovers lifecycle loans
    mail marks meta orders packed parts pending permits places pools pressure queues quotas records release
    retirement robots room routes server settle sites spill status sweep tenants tickets turns upgrade wake webhooks window
);

const REQUIRE: &str = "
local loaded, build = {}, nil
local function require(name)
  local module = loaded[name]
  if not module then
    module = build(name)
    loaded[name] = module
  end
  return module
end
";

/// Constants are written into the text, since each batch would otherwise build them. `.luacheckrc` names them.
pub(super) fn source(format: u32) -> String {
    let mut script = format!("{REQUIRE}function build(name)\n");
    for (name, module) in MODULES {
        script += &format!("if name == '{name}' then\n{module}end\n");
    }
    script += "end\nreturn require('batch')\n";
    let Budget { rate, burst, concurrency } = Budget::default();
    let value = |word: &str| match word {
        "FORMAT" => Some(format.to_string()),
        "SECOND" => Some("1000000".into()),
        "NEVER" => Some(Time::NEVER.0.to_string()),
        "DEFAULT_BUDGET" => {
            Some(format!("{{ rate = {rate}, burst = {burst}, concurrency = {concurrency} }}"))
        }
        _ => word.strip_prefix("LIMIT.").and_then(limits::value).map(|limit| limit.to_string()),
    };
    let ends_word = |c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c);
    let mut text = String::with_capacity(script.len());
    for piece in script.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        text.extend([value(word).as_deref().unwrap_or(word), &piece[word.len()..]]);
    }
    text
}

/// The one that has `function <module>.<step>(`. It is empty for a step that only SQLite has.
pub(super) fn module_of(step: &str) -> &'static str {
    static BY_STEP: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let name =
            |line: &'static str| Some(line.strip_prefix("function ")?.split_once('(')?.0.split_once('.')?.1);
        let functions = MODULES
            .iter()
            .flat_map(|(module, text)| text.lines().filter_map(name).map(|name| (name, *module)));
        functions.collect()
    });
    BY_STEP.get(step).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use regex::Regex;

    use super::MODULES;

    fn matches<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
        let pattern = Regex::new(pattern).unwrap();
        pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
    }

    fn imports(module: &str) -> Vec<&str> {
        matches(r"require\('(\w+)'\)", module)
    }

    #[test]
    fn no_module_imports_another_in_a_circle() {
        let mut left: BTreeMap<_, _> = MODULES.iter().map(|(name, text)| (*name, imports(text))).collect();
        while let Some((&leaf, _)) =
            left.iter().find(|(_, imports)| imports.iter().all(|name| !left.contains_key(name)))
        {
            left.remove(leaf);
        }
        assert!(left.is_empty(), "{left:?}");
    }

    #[test]
    fn every_limit_that_a_module_names_has_a_value() {
        assert_eq!(matches(r"(LIMIT\.\w*)", &super::source(2)), [""; 0]);
    }

    /// luacheck sees one file at a time.
    #[test]
    fn a_module_has_every_function_that_another_calls() {
        let modules = BTreeMap::from_iter(MODULES.iter().copied());
        for (user, text) in MODULES {
            for import in imports(text) {
                for function in matches(&format!(r"[^\w.]{import}\.(\w+)\("), text) {
                    let definition = format!("function {import}.{function}(");
                    assert!(modules[import].contains(&definition), "{user} lacks `{definition}`");
                }
            }
        }
    }
}
