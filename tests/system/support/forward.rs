//! Real forward proxies: tinyproxy for HTTP and HTTPS, and Dante for SOCKS5.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use super::process::{self, Process};
use super::{ports, scratch};

pub(crate) const PASSWORD: &str = "hunter2";

pub(crate) struct Forward {
    pub(crate) process: Process,
    scheme: &'static str,
    pub(crate) port: u16,
    tls: Option<Runtime>,
    _folder: TempDir,
}

impl Forward {
    /// It names itself in the Via header by its port.
    pub(crate) fn http() -> Self {
        let (folder, port) = (scratch::folder(), ports::free());
        let config = format!(
            "Listen 127.0.0.1\nPort {port}\nBasicAuth me {PASSWORD}\nViaProxyName \"{port}\"\nLogLevel Connect\n"
        );
        fs::write(folder.path().join("config"), config).unwrap();
        let mut command = process::command(process::installed("tinyproxy"));
        command.arg("-d").arg("-c").arg(folder.path().join("config"));
        Self::start(command, "http", port, folder)
    }

    /// tinyproxy speaks no TLS, so that is put in front of it.
    pub(crate) fn https(tls: TlsAcceptor) -> Self {
        let (plain, port) = (Self::http(), ports::free());
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (listener, inner) = (runtime.block_on(async { ports::listen("127.0.0.1", port) }), plain.port);
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let accepting = tls.accept(stream);
                tokio::spawn(async move {
                    let (mut outer, mut inner) =
                        (accepting.await?, tokio::net::TcpStream::connect(("127.0.0.1", inner)).await?);
                    tokio::io::copy_bidirectional(&mut outer, &mut inner).await
                });
            }
        });
        Self { scheme: "https", port, tls: Some(runtime), ..plain }
    }

    /// Dante takes logins from PAM, and pam_wrapper gives it a private one.
    pub(crate) fn socks(scheme: &'static str) -> Self {
        let (folder, port) = (scratch::folder(), ports::free());
        let path = |name: &str| folder.path().join(name);
        let libraries = fs::read_dir("/usr/lib")
            .unwrap()
            .map(|entry| entry.unwrap().path().join("pam_wrapper/pam_matrix.so"));
        let matrix = libraries
            .into_iter()
            .find(|path| path.is_file())
            .expect("run scripts/test, which installs libpam-wrapper");
        let module = format!("required {} passdb={}", matrix.display(), path("logins").display());
        fs::create_dir(path("pam")).unwrap();
        fs::write(path("pam/sockd"), format!("auth {module}\naccount {module}\n")).unwrap();
        fs::write(path("logins"), format!("me:{PASSWORD}:sockd\n")).unwrap();
        let config = format!(
            "logoutput: stdout\ninternal: 127.0.0.1 port = {port}\nexternal: 127.0.0.1\nsocksmethod: pam.username\n\
             client pass {{ from: 127.0.0.0/8 to: 0/0 }}\nsocks pass {{ from: 127.0.0.0/8 to: 127.0.0.0/8 log: connect }}\n"
        );
        fs::write(path("config"), config).unwrap();
        let mut command = process::command(process::installed("danted"));
        command.arg("-f").arg(path("config")).arg("-p").arg(path("pid")).env("TMPDIR", folder.path());
        command
            .env("LD_PRELOAD", "libpam_wrapper.so")
            .env("PAM_WRAPPER", "1")
            .env("PAM_WRAPPER_SERVICE_DIR", path("pam"));
        Self::start(command, scheme, port, folder)
    }

    fn start(command: Command, scheme: &'static str, port: u16, folder: TempDir) -> Self {
        let mut process = Process::spawn(command);
        process.await_ready(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { process, scheme, port, tls: None, _folder: folder }
    }

    pub(crate) fn url(&self) -> String {
        let host = if self.tls.is_some() { "localhost" } else { "127.0.0.1" };
        format!("{}://me:{PASSWORD}@{host}:{}", self.scheme, self.port)
    }

    /// Whether its own log tells of a connection to this address.
    pub(crate) fn has_reached(&self, address: &str) -> bool {
        self.process.stdout().contains(address)
    }
}
