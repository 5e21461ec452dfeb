//! S3 as seaweedfs serves it, with the bucket `crawls`. `WEED` names the program.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;
use std::{env, fs};

use tempfile::TempDir;

use crate::deployments::PASSWORD;
use crate::support::clock::{PATIENCE, wait_until};
use crate::support::prelude::*;
use crate::support::process::{self, Process};
use crate::support::{ports, scratch, turns};

const PARTS: [&str; 4] = ["master", "volume", "filer", "s3"];
const ACCESS_KEY: &str = "crawler";

pub(crate) struct Seaweed {
    process: Process,
    filer_port: u16,
    s3_port: u16,
    grpc_ports: [u16; 4],
    _folder: TempDir,
}

impl Seaweed {
    /// It is slow to start, so the tests that leave it whole share one while they overlap.
    pub(crate) fn shared() -> Arc<Self> {
        static LAST: Mutex<Weak<Seaweed>> = Mutex::new(Weak::new());
        turns::take();
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        let seaweed = last.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *last = Arc::downgrade(&seaweed);
        seaweed
    }

    pub(crate) fn start() -> Self {
        turns::take();
        let folder = scratch::folder();
        // No `Admin`, for whom seaweedfs would create a missing bucket.
        let identities = json!({ "identities": [{
            "name": "crawler",
            "credentials": [{ "accessKey": ACCESS_KEY, "secretKey": PASSWORD }],
            "actions": ["Read", "Write", "List"],
        }] });
        fs::write(folder.path().join("s3.json"), identities.to_string()).unwrap();

        let program = env::var_os("WEED").expect("run scripts/test-deployments, which installs seaweedfs");
        let mut command = process::command(program);
        command.current_dir(folder.path()).args(["-logtostderr", "server", "-dir=."]);
        command.args([
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.peers=none",
        ]);
        command.args(["-master.volumeSizeLimitMB=64", "-volume.max=32", "-filer.localSocket=filer.sock"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"]);
        command.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        let [ports, grpc_ports] = [(); 2].map(|()| PARTS.map(|_| ports::free()));
        for ((part, port), grpc_port) in PARTS.iter().zip(ports).zip(grpc_ports) {
            command.arg(format!("-{part}.port={port}")).arg(format!("-{part}.port.grpc={grpc_port}"));
        }
        let ([.., filer_port, s3_port], process) = (ports, Process::spawn(command));
        let mut seaweed = Self { process, filer_port, s3_port, grpc_ports, _folder: folder };
        seaweed.await_ready();
        seaweed
    }

    pub(crate) fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.s3_port)
    }

    /// With all three variables set, the client asks no cloud's metadata address.
    pub(crate) fn admit(&self, lab: &mut Lab) {
        lab.set_variable("AWS_ENDPOINT", self.endpoint());
        lab.set_variable("AWS_ACCESS_KEY_ID", ACCESS_KEY);
        lab.set_variable("AWS_SECRET_ACCESS_KEY", PASSWORD);
        lab.set_variable("NO_PROXY", "127.0.0.1");
    }

    pub(crate) fn kill(&mut self) {
        self.process.kill();
    }

    pub(crate) fn revive(&mut self) {
        self.process.start();
        self.await_ready();
    }

    /// Copies the WARC files under a prefix into a folder, without mosey's help.
    pub(crate) fn download_warc_files(&self, prefix: &str, store: &Path) {
        let get = |name: &str| {
            let mut body = None;
            wait_until(&format!("seaweedfs to serve {name}"), PATIENCE, || {
                body = request(self.filer_port, &format!("GET /buckets/crawls/{prefix}/warc/{name}"), "");
                body.is_some()
            });
            body.unwrap()
        };
        let listing: Value = serde_json::from_slice(&get("?limit=10000")).unwrap();
        fs::create_dir_all(store.join("warc")).unwrap();
        for entry in listing["Entries"].as_array().unwrap() {
            let (_, name) = entry["FullPath"].as_str().unwrap().rsplit_once('/').unwrap();
            fs::write(store.join("warc").join(name), get(name)).unwrap();
        }
    }

    /// It listens well before it can store. The first object also makes the bucket.
    fn await_ready(&mut self) {
        let (filer, s3) = (self.filer_port, self.s3_port);
        self.process.await_ready(|| {
            request(s3, "GET /status", "").is_some()
                && request(filer, "PUT /buckets/crawls/ready", &"x".repeat(10_000)).is_some()
        });
    }
}

impl Drop for Seaweed {
    /// No flag moves these sockets out of /tmp.
    fn drop(&mut self) {
        for (part, port) in PARTS.iter().zip(self.grpc_ports) {
            let _ = fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{port}.sock"));
        }
    }
}

/// The body of a 2xx reply. In HTTP/1.0 it comes unchunked, and ends with the connection.
fn request(port: u16, line: &str, body: &str) -> Option<Vec<u8>> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
    let headers = format!("Accept: application/json\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{line} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).ok()?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).ok()?;
    let head = reply.windows(4).position(|bytes| bytes == b"\r\n\r\n")? + 4;
    reply.starts_with(b"HTTP/1.0 2").then(|| reply.split_off(head))
}
