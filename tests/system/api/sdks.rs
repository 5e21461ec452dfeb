//! Firecrawl's own clients, and LangChain's loader. `scripts/test-sdks` installs them.

use std::path::Path;

use super::firecrawl::site;
use super::{Client, on_both_servers};
use crate::support::prelude::*;
use crate::support::process;

on_both_servers!(the_python_client_and_langchain_work, the_node_client_works);

fn run(lab: &Lab, client: &Client, program: &str, script: &str) {
    let origin = site();
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let script = root.join("tests/sdks").join(script);
    let api = format!("http://127.0.0.1:{}", client.port);
    let mut command =
        lab.command(program, &[script.to_str().unwrap(), &api, &client.key, &origin.url(A, "")]);
    command.env("NODE_PATH", root.join("target/tools/firecrawl-js/node_modules"));
    assert_eq!(process::run(command).exits(0).text().trim(), "done");
    assert_within_budget(&origin.hits(), 200.0, 1, 10);
}

fn the_python_client_and_langchain_work(lab: &Lab, client: &Client) {
    run(lab, client, process::tool("firecrawl", "python").to_str().unwrap(), "with_python.py");
}

fn the_node_client_works(lab: &Lab, client: &Client) {
    run(lab, client, "node", "with_node.cjs");
}
