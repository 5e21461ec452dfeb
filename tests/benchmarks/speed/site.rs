//! The sites that the crawlers race on.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use tempfile::TempDir;

use crate::support::nginx::{Nginx, SERVING};
use crate::support::origin::addresses;
use crate::support::origin::tls::Authority;
use crate::support::process::{self, Process};
use crate::support::rabbitmq::RabbitMq;
use crate::support::{ports, scratch};

const WEB_HOSTS: usize = 2000;
const WEB_PAGES: usize = 10;
const LEAST_PAGE_BYTES: usize = 100_000;

pub(crate) struct Site {
    pub server: Nginx,
    pub seeds: Vec<String>,
    pub pages: Vec<String>,
    /// The certificate that vouches for it.
    pub authority: Option<String>,
    pub broker: OnceCell<RabbitMq>,
    _dns: Option<(Process, TempDir)>,
}

pub(crate) fn in_target(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target").join(name)
}

fn pages_of_the_manual() -> Vec<String> {
    let files = in_target("test-manual/html").read_dir().unwrap();
    let names = files.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|name| name.ends_with(".html")));
    names.sort();
    names
}

impl Site {
    /// PostgreSQL's manual on 20 addresses.
    pub(crate) fn manual() -> Self {
        let (hosts, names) = (addresses(20), pages_of_the_manual());
        let server = Nginx::serve(&in_target("test-manual/html"), &hosts);
        let on = |host| names.iter().map(|name| server.url_on(host, &format!("/{name}"))).collect::<Vec<_>>();
        Self {
            seeds: hosts.iter().map(|host| server.url_on(host, "/index.html")).collect(),
            pages: hosts.iter().flat_map(|host| on(host)).collect(),
            server,
            authority: None,
            broker: OnceCell::new(),
            _dns: None,
        }
    }

    /// Many small sites, each with a name, an address and a certificate of its own, over HTTP/2. It needs the
    /// network of `rerun_in_own_network`.
    pub(crate) fn web() -> Self {
        let (folder, authority, port) = (scratch::folder(), Authority::new(), ports::free());
        let root = folder.path().display();
        write_long_pages(folder.path());
        let names = Vec::from_iter((0..WEB_HOSTS).map(|n| format!("site-{n}.test")));
        let mut servers = format!(
            "{SERVING} server_names_hash_max_size 65536; ssl_protocols TLSv1.3; gzip_static always; root {root};
            server {{ listen {port} ssl http2 backlog=4096 default_server; ssl_reject_handshake on; }}"
        );
        let mut hosts = String::new();
        for (name, address) in names.iter().zip(addresses(WEB_HOSTS)) {
            let (certificate, key) = authority.certify(name);
            fs::write(folder.path().join(name), certificate + &key).unwrap();
            servers += &format!(
                "server {{ listen {port}; server_name {name};
                ssl_certificate {root}/{name}; ssl_certificate_key {root}/{name}; }}"
            );
            hosts += &format!("{address} {name}\n");
        }
        fs::write(folder.path().join("hosts"), hosts).unwrap();
        let mut command = process::command(process::installed("dnsmasq"));
        command.args(["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"]);
        command.args(["--local-ttl=300", &format!("--addn-hosts={root}/hosts")]);
        let mut dns = Process::spawn(command);
        dns.await_ready(|| std::net::ToSocketAddrs::to_socket_addrs(&(names[0].as_str(), port)).is_ok());

        let url = |name, page| format!("https://{name}:{port}/{page}.html");
        Self {
            server: Nginx::with_servers("127.0.0.1", port, &servers),
            seeds: names.iter().map(|name| url(name, 0)).collect(),
            pages: names.iter().flat_map(|name| (0..WEB_PAGES).map(move |page| url(name, page))).collect(),
            authority: Some(authority.pem),
            broker: OnceCell::new(),
            _dns: Some((dns, folder)),
        }
    }
}

/// Each is several of the manual's in a row, with gzip, and with links that lead to the others.
fn write_long_pages(folder: &Path) {
    let read = |name| fs::read_to_string(in_target("test-manual/html").join(name)).unwrap();
    let (mut manual, href) =
        (pages_of_the_manual().into_iter().map(read), Regex::new(r#"href="[^"]*""#).unwrap());
    let mut targets = (0..WEB_PAGES).cycle();
    for page in 0..WEB_PAGES {
        let mut text = String::new();
        while text.len() < LEAST_PAGE_BYTES {
            let link = |_: &regex::Captures<'_>| format!(r#"href="{}.html""#, targets.next().unwrap());
            text += &href.replace_all(&manual.next().unwrap(), link);
        }
        let packed = mosey_content::coding::gzip(text.as_bytes()).unwrap();
        fs::write(folder.join(format!("{page}.html.gz")), packed).unwrap();
    }
}

/// Runs this program again with `word`, in a network that has only loopback, and with its DNS server there.
pub(crate) fn rerun_in_own_network(word: &str) {
    let folder = scratch::folder();
    fs::write(folder.path().join("resolv.conf"), "nameserver 127.0.0.1\n").unwrap();
    let script = r#"ip link set lo up; mount --bind resolv.conf /etc/resolv.conf; ulimit -n "$(ulimit -Hn)"; exec "$0" "$1""#;
    let mut command = process::command("unshare");
    command.args(["-rmn", "sh", "-ec", script]).arg(std::env::current_exe().unwrap()).arg(word);
    // Or spider-rs would read the system's authorities for each site.
    command.env_remove("SSL_CERT_DIR");
    assert!(command.current_dir(folder.path()).status().unwrap().success());
}
