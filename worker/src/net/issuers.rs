//! Completes a certificate chain that lacks an intermediate, as browsers do. A certificate says where its
//! issuer's can be had. What is found there gets no trust of its own: the chain must still reach a root.

use std::fmt;
use std::sync::Arc;

use mosey_model::crawlable;
use quick_cache::sync::Cache;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, OtherError, SignatureScheme};
use rustls_platform_verifier::Verifier;
use url::Url;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::oid_registry::OID_PKIX_ACCESS_DESCRIPTOR_CA_ISSUERS;

/// In one chain.
pub(super) const MOST_MISSING: usize = 3;
pub(super) const LONGEST_CERTIFICATE: u64 = 32 << 10;

/// The handshake could go on with the certificate at this URL.
#[derive(Debug)]
pub(super) struct MissingIssuer(pub Url);

impl fmt::Display for MissingIssuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its chain of certificates lacks an intermediate")
    }
}

impl std::error::Error for MissingIssuer {}

#[derive(Debug)]
pub(super) struct Issuers {
    verifier: Verifier,
    fetched: Cache<Url, CertificateDer<'static>>,
}

fn url_of_issuer(certificate: &[u8]) -> Option<Url> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let access = certificate.iter_extensions().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::AuthorityInfoAccess(access) => Some(access),
        _ => None,
    });
    let mut places =
        access?.iter().filter(|place| place.access_method == OID_PKIX_ACCESS_DESCRIPTOR_CA_ISSUERS);
    places.find_map(|place| match place.access_location {
        GeneralName::URI(url) => crawlable(url.parse().ok()?).ok(),
        _ => None,
    })
}

impl Issuers {
    pub(super) fn new(verifier: Verifier) -> Self {
        Self { verifier, fetched: Cache::new(256) }
    }

    /// If `body` is a certificate, in DER or PEM.
    pub(super) fn learn(&self, url: Url, body: Vec<u8>) {
        let certificate = CertificateDer::from_pem_slice(&body).unwrap_or_else(|_| body.into());
        if x509_parser::parse_x509_certificate(&certificate).is_ok() {
            self.fetched.insert(url, certificate);
        }
    }
}

impl ServerCertVerifier for Issuers {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let mut chain = sent.to_vec();
        loop {
            let verdict = self.verifier.verify_server_cert(own, &chain, name, ocsp, now);
            let lacks_issuer =
                matches!(verdict, Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)));
            // From the site's own on, since what it sent with that may be of another chain.
            let added = &chain[sent.len()..];
            let wanted = (lacks_issuer && added.len() < MOST_MISSING)
                .then(|| url_of_issuer(added.last().unwrap_or(own)));
            let Some(url) = wanted.flatten() else { return verdict };
            let missing = || CertificateError::Other(OtherError(Arc::new(MissingIssuer(url.clone()))));
            chain.push(self.fetched.get(&url).ok_or_else(missing)?);
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}
