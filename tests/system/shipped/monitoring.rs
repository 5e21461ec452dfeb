//! The alert rules and the Grafana dashboard, held against a real Prometheus.

use std::collections::BTreeSet;

use super::{items, read, text, tool, yaml};
use crate::support::prelude::*;

pub(super) struct Prometheus {
    pub(super) port: u16,
}

impl Prometheus {
    /// Fails if the query does not parse.
    fn series(&self, query: &str) -> Vec<Value> {
        let (url, form) = (format!("http://127.0.0.1:{}/api/v1/query", self.port), format!("query={query}"));
        let reply = tool("curl", &["-s", "--noproxy", "*", "--data-urlencode", &form, &url]);
        let reply: Value = serde_json::from_str(&reply).unwrap();
        assert_eq!(reply["status"], "success", "{query}: {reply}");
        items(&reply["data"]["result"]).cloned().collect()
    }

    #[track_caller]
    pub(super) fn await_value(&self, query: &str, wanted: usize) {
        let wanted = wanted.to_string();
        wait_until(&format!("{query} to be {wanted}"), PATIENCE, || {
            self.series(query).first().is_some_and(|series| series["value"][1] == wanted)
        });
    }
}

pub(super) fn assert_every_query_has_data(prometheus: &Prometheus) {
    let dashboard: Value = serde_json::from_str(&read("deploy/monitoring/grafana.json")).unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let mut queries: Vec<_> =
        targets.map(|target| text(&target["expr"]).replace("$__rate_interval", "1m")).collect();
    assert!(!queries.is_empty());

    let scaler = yaml(&read("deploy/kubernetes/autoscaled/workers.yaml")).remove(0);
    queries.push(text(&scaler["spec"]["triggers"][0]["metadata"]["query"]));

    // A quiet alert has no result, so ask for each series that it looks at.
    for alert in alerts() {
        let condition = text(&alert["expr"]);
        assert!(!selectors(&condition).is_empty(), "{condition}");
        queries.extend(selectors(&condition));
    }
    queries.retain(|query| prometheus.series(query).is_empty());
    assert!(queries.is_empty(), "no data for {queries:#?}");
}

fn alerts() -> Vec<Value> {
    let file = yaml(&read("deploy/monitoring/alerts.yml")).remove(0);
    items(&file["groups"]).flat_map(|group| items(&group["rules"])).cloned().collect()
}

/// Each metric that the query names, with its label matchers.
fn selectors(query: &str) -> Vec<String> {
    let starts = query.match_indices("mosey_").chain(query.match_indices("up{"));
    let selector = |(start, _): (usize, &str)| {
        let rest = &query[start..];
        let name = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let end = if rest[name..].starts_with('{') { rest.find('}').unwrap() + 1 } else { name };
        rest[..end].to_owned()
    };
    starts.map(selector).collect()
}

#[test]
fn every_alert_is_shown_to_fire_and_to_stay_quiet_and_is_in_the_manual() {
    tool("promtool", &["test", "rules", "deploy/monitoring/alerts.test.yml"]);

    let file = yaml(&read("deploy/monitoring/alerts.test.yml")).remove(0);
    let checks = items(&file["tests"]).flat_map(|test| items(&test["alert_rule_test"]));
    let tested: BTreeSet<_> =
        checks.map(|check| (text(&check["alertname"]), check["exp_alerts"].is_array())).collect();
    let names: Vec<_> = alerts().iter().map(|alert| text(&alert["alert"])).collect();
    assert_eq!(tested, names.iter().flat_map(|name| [(name.clone(), true), (name.clone(), false)]).collect());
    for name in names {
        assert!(read("docs/deployment.md").contains(&format!("`{name}`")), "{name}");
    }
}
