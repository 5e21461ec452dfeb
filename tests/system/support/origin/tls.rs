//! A certificate authority for one test.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CustomExtension, DnType, IsCa, Issuer, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

pub(crate) struct Authority {
    pub(crate) pem: String,
    issuer: Issuer<'static, KeyPair>,
}

/// On the curve that most sites use.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

impl Authority {
    pub(crate) fn new() -> Self {
        let (mut params, key) = (CertificateParams::default(), new_key());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("Test authority {}", fastrand::u32(..)));
        Self { pem: params.self_signed(&key).unwrap().pem(), issuer: Issuer::new(params, key) }
    }

    /// A server for `name` that offers these protocols: `h2`, `http/1.1`, or both with a comma.
    pub(crate) fn server(&self, name: &str, protocol: &str) -> TlsAcceptor {
        self.sign(CertificateParams::new([name.to_owned()]).unwrap(), protocol)
    }

    /// An authority under this one, and its certificate in DER.
    pub(crate) fn intermediate(&self) -> (Self, Vec<u8>) {
        let (mut params, key) = (CertificateParams::default(), new_key());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("Intermediate {}", fastrand::u32(..)));
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        (Self { pem: certificate.pem(), issuer: Issuer::new(params, key) }, certificate.der().to_vec())
    }

    /// Its certificate says that this authority's is at `url`.
    pub(crate) fn server_naming_issuer(&self, name: &str, url: &str) -> TlsAcceptor {
        let tagged = |tag: u8, content: &[u8]| [&[tag, content.len() as u8], content].concat();
        let ca_issuers = tagged(6, &[0x2b, 6, 1, 5, 5, 7, 48, 2]);
        let access = tagged(0x30, &tagged(0x30, &[ca_issuers, tagged(0x86, url.as_bytes())].concat()));
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params
            .custom_extensions
            .push(CustomExtension::from_oid_content(&[1, 3, 6, 1, 5, 5, 7, 1, 1], access));
        self.sign(params, "h2")
    }

    pub(crate) fn expired_server(&self, name: &str) -> TlsAcceptor {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        self.sign(params, "h2")
    }

    /// A certificate and its key in PEM, for a server that is another program.
    pub(crate) fn certify(&self, name: &str) -> (String, String) {
        let (params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), new_key());
        (params.signed_by(&key, &self.issuer).unwrap().pem(), key.serialize_pem())
    }

    fn sign(&self, params: CertificateParams, protocol: &str) -> TlsAcceptor {
        let key = new_key();
        let chain = vec![params.signed_by(&key, &self.issuer).unwrap().der().clone()];
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .unwrap();
        config.alpn_protocols = protocol.split(',').map(Vec::from).collect();
        Arc::new(config).into()
    }
}
