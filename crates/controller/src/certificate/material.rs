//! The webhook's certificate, its key and its authorities, as a Secret holds them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;

use super::provider;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LIFETIME: Duration = DAY.saturating_mul(365);
const RENEW_BEFORE: Duration = DAY.saturating_mul(120);
/// For an API server whose clock is behind ours.
const BACKDATING: Duration = DAY;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("tls.crt or tls.key is missing, or is not PEM")]
    Pem(#[from] pem::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

/// All three are PEM.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Material {
    /// The authority of `chain` comes first.
    pub(super) authorities: Vec<u8>,
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Material {
    pub(super) fn from_data(mut data: BTreeMap<String, ByteString>) -> Self {
        let mut take = |key| data.remove(key).unwrap_or_default().0;
        Self {
            authorities: take("ca.crt"),
            chain: take("tls.crt"),
            key: take("tls.key"),
        }
    }

    pub(super) fn to_data(&self) -> BTreeMap<&'static str, ByteString> {
        [
            ("ca.crt", &self.authorities),
            ("tls.crt", &self.chain),
            ("tls.key", &self.key),
        ]
        .map(|(key, bytes)| (key, ByteString(bytes.clone())))
        .into()
    }

    pub(super) fn certified_key(&self) -> Result<CertifiedKey, Unusable> {
        let chain = CertificateDer::pem_slice_iter(&self.chain).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(&self.key)?;
        Ok(CertifiedKey::from_der(chain, key, &provider())?)
    }

    /// Whether `bundle` has its authority. An issuer that gives no `ca.crt` is taken on trust.
    pub(super) fn is_trusted_by(&self, bundle: &[u8]) -> bool {
        (certificates(&self.authorities).next())
            .is_none_or(|own| certificates(bundle).any(|other| other == own))
    }

    /// Whether a client would accept it for `host` for a long while yet.
    pub(super) fn lasts(&self, host: &str, now: UnixTime) -> bool {
        let later = Duration::from_secs(now.as_secs()) + RENEW_BEFORE;
        self.verify(host, UnixTime::since_unix_epoch(later))
            .is_some()
    }

    fn verify(&self, host: &str, time: UnixTime) -> Option<()> {
        let key = self.certified_key().ok()?;
        let (leaf, rest) = key.cert.split_first()?;
        let mut roots = RootCertStore::empty();
        roots.add(certificates(&self.authorities).next()?).ok()?;
        let provider = Arc::new(provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        let host = ServerName::try_from(host).ok()?;
        let verified = (verifier.ok()?).verify_server_cert(leaf, rest, &host, &[], time);
        verified.ok().map(drop)
    }

    /// A certificate from a new authority, whose key is thrown away. The present authority stays in the bundle, as
    /// other replicas still serve its certificate.
    pub(super) fn successor(&self, host: &str, now: UnixTime) -> Result<Self, rcgen::Error> {
        let seconds = now.as_secs();
        let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds);
        let params = |name: String, hosts: Vec<String>| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            (params.not_before, params.not_after) = (now - BACKDATING, now + LIFETIME);
            Ok::<_, rcgen::Error>(params)
        };
        let mut authority = params(format!("numaloom authority {seconds}"), Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut leaf = params("numaloom webhook".to_owned(), vec![host.to_owned()])?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            authorities: (authority.pem() + self.first_authority().unwrap_or_default()).into(),
            chain: leaf.signed_by(&key, &authority)?.pem().into(),
            key: key.serialize_pem().into(),
        })
    }

    fn first_authority(&self) -> Option<&str> {
        let text = str::from_utf8(&self.authorities).ok()?;
        let first = text.split_inclusive("-----END CERTIFICATE-----").next()?;
        certificates(first.as_bytes()).next().map(|_| first)
    }
}

fn certificates(pem: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "numaloom-webhook.numaloom-system.svc";

    fn day(number: u32) -> UnixTime {
        UnixTime::since_unix_epoch(DAY * (20_000 + number))
    }

    #[test]
    fn a_certificate_is_due_a_third_before_its_end_or_for_another_host() {
        let material = Material::default().successor(HOST, day(0)).unwrap();
        assert!(material.lasts(HOST, day(0)) && material.lasts(HOST, day(244)));
        assert!(!material.lasts(HOST, day(246)));
        assert!(!material.lasts("127.0.0.1", day(0)));
        let moved = material.successor("127.0.0.1", day(0)).unwrap();
        assert!(moved.lasts("127.0.0.1", day(0)));
    }

    #[test]
    fn a_bundle_trusts_the_present_certificate_and_the_one_before() {
        let first = Material::default().successor(HOST, day(0)).unwrap();
        let second = first.successor(HOST, day(250)).unwrap();
        let third = second.successor(HOST, day(500)).unwrap();
        let trusted = |by: &Material| {
            [&first, &second, &third].map(|material| material.is_trusted_by(&by.authorities))
        };
        assert_eq!(trusted(&second), [true, true, false]);
        assert_eq!(trusted(&third), [false, true, true]);
    }

    #[test]
    fn damaged_material_is_due_and_leaves_no_trace() {
        let [good, other] = [0, 0].map(|_| Material::default().successor(HOST, day(0)).unwrap());
        let damage: [&dyn Fn(&mut Material); 4] = [
            &|material| material.key.clone_from(&other.key),
            &|material| material.chain.truncate(100),
            &|material| material.authorities.clone_from(&other.authorities),
            &|material| material.authorities = b"not PEM".to_vec(),
        ];
        for damage in damage {
            let mut material = good.clone();
            damage(&mut material);
            assert!(!material.lasts(HOST, day(0)));
            let mended = material.successor(HOST, day(0)).unwrap();
            assert!(mended.lasts(HOST, day(0)));
            assert!(mended.authorities.trim_ascii_end().ends_with(b"-----"));
        }
    }
}
