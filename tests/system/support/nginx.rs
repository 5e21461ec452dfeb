//! nginx: it serves a folder, or stands in front of an origin and enforces a budget by itself.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use tempfile::TempDir;

use super::origin::Origin;
use super::process::{self, Process};
use super::{ports, scratch};

/// Statuses that a crawler takes as final, so that no retry hides a refusal.
pub(crate) const TOO_FAST: u16 = 460;
pub(crate) const TOO_MANY: u16 = 461;

/// For a server of files.
pub(crate) const SERVING: &str = "access_log access.log brief buffer=64k flush=200ms; log_not_found off;
    types { text/html html; text/css css; image/svg+xml svg; }";

pub(crate) struct Nginx {
    _process: Process,
    address: String,
    port: u16,
    folder: TempDir,
}

impl Nginx {
    pub(crate) fn guard(origin: &Origin, address: &str, rate: u32, concurrency: u32) -> Self {
        // The budget is promised to within 0.1 s.
        let (slack, upstream) = (rate.div_ceil(10), origin.port);
        let rules = format!(
            "access_log access.log brief;
            limit_req_zone $server_addr zone=rate:64k rate={rate}r/s;
            limit_conn_zone $server_addr zone=open:64k;
            limit_req zone=rate burst={slack} nodelay; limit_req_status {TOO_FAST};
            limit_conn open {concurrency}; limit_conn_status {TOO_MANY};"
        );
        Self::start(&[address], &rules, &format!("proxy_pass http://{address}:{upstream};"))
    }

    pub(crate) fn serve(root: &Path, addresses: &[impl AsRef<str>]) -> Self {
        Self::start(addresses, SERVING, &format!("root {};", root.display()))
    }

    fn start(addresses: &[impl AsRef<str>], rules: &str, location: &str) -> Self {
        let port = ports::free_on(addresses);
        let listen: String =
            addresses.iter().map(|address| format!("listen {}:{port};", address.as_ref())).collect();
        let servers = format!("{rules} server {{ {listen} location / {{ {location} }} }}");
        Self::with_servers(addresses[0].as_ref(), port, &servers)
    }

    /// `servers` goes into its `http` block, and listens at least on this address and port.
    pub(crate) fn with_servers(address: &str, port: u16, servers: &str) -> Self {
        let folder = scratch::folder();
        // As root it would give its folders to `nobody`, whom a user namespace does not have.
        let config = format!(
            "daemon off; master_process off; user root root; pid nginx.pid; error_log stderr;
            events {{ worker_connections 16384; }}
            http {{
                client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
                uwsgi_temp_path tmp; scgi_temp_path tmp;
                log_format brief '$status $scheme://$host:$server_port$uri';
                {servers}
            }}"
        );
        fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let mut command = process::command(process::installed("nginx"));
        command.arg("-p").arg(folder.path()).args(["-c", "nginx.conf"]);
        let mut process = Process::spawn(command);
        process.await_ready(|| TcpStream::connect((address, port)).is_ok());
        Self { _process: process, address: address.into(), port, folder }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        self.url_on(&self.address, path)
    }

    pub(crate) fn url_on(&self, address: &str, path: &str) -> String {
        format!("http://{address}:{}{path}", self.port)
    }

    pub(crate) fn urls(&self, prefix: &str, count: usize) -> Vec<String> {
        (0..count).map(|n| self.url(&format!("{prefix}{n}"))).collect()
    }

    /// The URLs that it has answered so.
    pub(crate) fn served(&self, status: u16) -> Vec<String> {
        let (log, start) = (fs::read_to_string(self.log()).unwrap(), format!("{status} "));
        log.lines().filter_map(|line| Some(line.strip_prefix(&start)?.into())).collect()
    }

    pub(crate) fn log(&self) -> std::path::PathBuf {
        self.folder.path().join("access.log")
    }
}
