//! Joins the modules in `lua/` into the one script that Redis runs.
//!
//! Redis has no `require`, so the script brings its own. Each module becomes a function, which the first
//! `require` of a batch calls. So a batch builds only the modules that its steps use.

use mosey_model::Time;
use mosey_model::budget::Budget;

use crate::limits;

macro_rules! modules {
    ($($name:ident)*) => {
        [$((stringify!($name), include_str!(concat!("lua/", stringify!($name), ".lua"))),)*]
    };
}

const MODULES: &[(&str, &str)] = &modules!(
    accounts admission backlog batch budgets cache cells chores condemned context decide delays dispatch
    domains fleet gates heads health holds insight intake issued jobs journal keys leases lifecycle loans
    mail marks meta orders parts permits places pools prefetch pressure queues quotas records release retirement robots room
    server settle sites spill status strain sweep tenants tickets turns upgrade wake webhooks window
);

const REQUIRE: &str = "
local modules, loaded = {}, {}
local function require(name)
  local module = loaded[name]
  if not module then
    module = modules[name]()
    loaded[name] = module
  end
  return module
end
";

/// The constants come first. `.luacheckrc` names them too.
pub(super) fn source(format: u32) -> String {
    let Budget { rate, burst, concurrency } = Budget::default();
    let mut script = format!(
        "local FORMAT, SECOND, NEVER = {format}, 1000000, {}\n\
         local DEFAULT_BUDGET = {{ rate = {rate}, burst = {burst}, concurrency = {concurrency} }}\n",
        Time::NEVER.0
    );
    script += &limits::as_lua();
    script += REQUIRE;
    for (name, module) in MODULES {
        script += &format!("function modules.{name}()\n{module}end\n");
    }
    script + "return require('batch')\n"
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
