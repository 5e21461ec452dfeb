//! deploy/kubernetes, as kustomize renders it.

use std::fs;

use super::stack::{Container, Stack};
use super::{drain_seconds, drill, image, items, text, tool, yaml};
use crate::support::prelude::*;
use crate::support::scratch;

struct Manifests(Vec<Value>);

fn render() -> String {
    tool("kubectl", &["kustomize", "deploy/kubernetes/autoscaled"])
}

/// The value of a key in the Secret, which the manual must say how to make.
fn secret(key: &Value) -> String {
    let key = text(key);
    assert!(super::read("docs/deployment.md").contains(&format!("--from-literal={key}=")), "{key}");
    format!("the-test-s-{key}")
}

impl Manifests {
    fn find(&self, kinds: &[&str], name: &str) -> &Value {
        let is_it =
            |object: &&Value| object["metadata"]["name"] == name && kinds.contains(&&*text(&object["kind"]));
        self.0.iter().find(is_it).unwrap_or_else(|| panic!("there is no {kinds:?} called {name}"))
    }

    fn template(&self, name: &str) -> &Value {
        &self.find(&["Deployment", "StatefulSet"], name)["spec"]["template"]
    }

    fn container(&self, name: &str) -> Container {
        let pod = &self.template(name)["spec"];
        let spec = &pod["containers"][0];
        let mut container = Container { name: name.into(), probe: probe(spec), ..Container::default() };
        for variable in items(&spec["env"]) {
            let value = match variable["value"].as_str() {
                Some(value) => expand(value, &container.env),
                None => secret(&variable["valueFrom"]["secretKeyRef"]["key"]),
            };
            container.env.push((text(&variable["name"]), value));
        }
        let entrypoint = match name {
            "redis" => None,
            "rabbitmq" => Some("rabbitmq-server"),
            "prometheus" => Some("prometheus"),
            _ => Some("mosey"),
        };
        let args = items(&spec["args"]).map(|arg| expand(&text(arg), &container.env));
        container.command = entrypoint.map(String::from).into_iter().chain(args).collect();
        for mount in items(&spec["volumeMounts"]) {
            // A StatefulSet's own claim is not among its volumes.
            let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]);
            self.mount(&mut container, mount, volume.unwrap_or(&Value::Null));
        }
        container
    }

    fn mount(&self, container: &mut Container, mount: &Value, volume: &Value) {
        let target = text(&mount["mountPath"]);
        if let Some(map) = volume["configMap"]["name"].as_str() {
            let data = self.find(&["ConfigMap"], map)["data"].as_object().unwrap();
            match mount["subPath"].as_str() {
                Some(key) => container.files.push((target, text(&data[key]))),
                None => container
                    .files
                    .extend(data.iter().map(|(key, file)| (format!("{target}/{key}"), text(file)))),
            }
        } else if volume["secret"].is_object() {
            let file = |item: &Value| (format!("{target}/{}", text(&item["path"])), secret(&item["key"]));
            container.files.extend(items(&volume["secret"]["items"]).map(file));
        } else if volume["emptyDir"].is_null() {
            let claim = volume["persistentVolumeClaim"]["claimName"].as_str().unwrap_or(&container.name);
            container.volumes.push((target, claim.into()));
        }
    }
}

/// As the kubelet does: `$(NAME)` sees only the variables before it.
fn expand(value: &str, env: &[(String, String)]) -> String {
    env.iter().fold(value.into(), |value, (name, known)| value.replace(&format!("$({name})"), known))
}

/// The readiness probe, as a command.
fn probe(container: &Value) -> Vec<String> {
    let probe = &container["readinessProbe"];
    let port = |how: &str| {
        let named = items(&container["ports"]).find(|port| port["name"] == probe[how]["port"]);
        &named.unwrap()["containerPort"]
    };
    if let Some(path) = probe["httpGet"]["path"].as_str() {
        let url = format!("http://127.0.0.1:{}{path}", port("httpGet"));
        ["curl", "-sf", "--noproxy", "*", &url].map(String::from).into()
    } else if probe["tcpSocket"].is_object() {
        ["bash", "-c", &format!(": < /dev/tcp/127.0.0.1/{}", port("tcpSocket"))].map(String::from).into()
    } else {
        items(&probe["exec"]["command"]).map(text).collect()
    }
}

#[test]
fn the_manifests_fit_the_schemas() {
    let (folder, rendered) = (scratch::folder(), render());
    let file = folder.path().join("rendered.yaml");
    fs::write(&file, &rendered).unwrap();

    let report = tool("kubernetes-validate", &["--strict", file.to_str().unwrap()]);

    // It has no schema for KEDA's.
    let built_in = yaml(&rendered).iter().filter(|object| object["kind"] != "ScaledObject").count();
    assert_eq!(report.matches(" passed for ").count(), built_in, "{report}");
}

#[test]
fn every_pod_is_pinned_unprivileged_and_behind_its_service() {
    let manifests = Manifests(yaml(&render()));
    for name in ["scheduler", "worker", "redis", "rabbitmq", "prometheus"] {
        let (template, service) = (manifests.template(name), &manifests.find(&["Service"], name)["spec"]);
        let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
        image::assert_pinned(&text(&container["image"]));
        assert_eq!(pod["securityContext"]["runAsNonRoot"], true, "{name}");
        assert_eq!(pod["enableServiceLinks"], false, "{name}");
        assert_eq!(service["selector"], template["metadata"]["labels"], "{name}");
        assert_eq!(service["ports"][0]["port"], container["ports"][0]["containerPort"], "{name}");
    }
    for name in ["scheduler", "worker"] {
        let grace = &manifests.template(name)["spec"]["terminationGracePeriodSeconds"];
        assert!(grace.as_u64() > Some(drain_seconds()), "{name}");
    }
}

#[test]
fn the_pods_make_a_working_fleet() {
    let manifests = Manifests(yaml(&render()));

    drill::run(&Stack::new(0), |name| manifests.container(name), &secret(&"operator-key".into()));
}
