//! Protocol versions and cipher suites, from settings that are written in OpenSSL's terms.

use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{self, kx_group};
use rustls::version::{TLS12, TLS13};
use rustls::{CipherSuite, NamedGroup, SupportedCipherSuite, SupportedProtocolVersion};

use crate::config::Config;

/// OpenSSL's names for the TLS 1.2 suites that rustls has.
const TLS12_NAMES: [(CipherSuite, &str); 6] = [
    (
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        "ECDHE-ECDSA-AES256-GCM-SHA384",
    ),
    (
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        "ECDHE-RSA-AES256-GCM-SHA384",
    ),
    (
        CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        "ECDHE-ECDSA-CHACHA20-POLY1305",
    ),
    (
        CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        "ECDHE-RSA-CHACHA20-POLY1305",
    ),
    (
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        "ECDHE-ECDSA-AES128-GCM-SHA256",
    ),
    (
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        "ECDHE-RSA-AES128-GCM-SHA256",
    ),
];

/// Versions before 1.2 may be named, as old files do, but are never spoken.
pub fn versions(setting: &[u8]) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let setting = String::from_utf8_lossy(setting);
    let mut versions = if setting.trim().is_empty() {
        vec![&TLS13, &TLS12]
    } else {
        Vec::new()
    };
    for name in setting.split_whitespace() {
        match &*name.to_ascii_lowercase() {
            "tlsv1.2" => versions.push(&TLS12),
            "tlsv1.3" => versions.push(&TLS13),
            "tlsv1" | "tlsv1.1" => {
                log::warn!("tls-protocols names {name}, which Baton does not speak")
            }
            _ => {
                return Err(format!(
                    "tls-protocols: '{name}' is neither TLSv1.2 nor TLSv1.3"
                ));
            }
        }
    }
    Ok(versions)
}

/// As a server, rustls takes P-384 whenever both sides have it, whatever their order. That triples the
/// cost of a handshake, so a server is left with X25519 and P-256, which TLS 1.3 requires of clients.
pub fn for_serving(mut provider: CryptoProvider) -> CryptoProvider {
    (provider.kx_groups).retain(|group| group.name() != NamedGroup::secp384r1);
    provider
}

pub fn provider(config: &Config) -> Result<CryptoProvider, String> {
    #[expect(
        deprecated,
        reason = "it lacks post-quantum key exchange, but builds in seconds"
    )]
    let mut provider = ring::default_provider();
    // A client sends a share for the first.
    provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    let (modern, older): (Vec<SupportedCipherSuite>, Vec<_>) = provider
        .cipher_suites
        .iter()
        .partition(|suite| suite.tls13().is_some());
    provider.cipher_suites = chosen("tls-ciphersuites", &config.tls_ciphersuites, &modern)?;
    provider
        .cipher_suites
        .extend(chosen("tls-ciphers", &config.tls_ciphers, &older)?);
    Ok(provider)
}

/// Follows a list such as `ECDHE+AESGCM:!aNULL`. Words for suites that rustls lacks select nothing.
fn chosen(
    setting: &str,
    list: &[u8],
    all: &[SupportedCipherSuite],
) -> Result<Vec<SupportedCipherSuite>, String> {
    if list.is_empty() {
        return Ok(all.to_vec());
    }
    let (mut chosen, mut allowed) = (Vec::new(), all.to_vec());
    for rule in String::from_utf8_lossy(list).split([':', ',', ' ']) {
        let words = rule.trim_start_matches(['!', '-', '+']);
        let applies = |suite: &SupportedCipherSuite| {
            words.split('+').all(|word| describes(word, suite.suite()))
        };
        match rule.chars().next() {
            Some('!') => {
                allowed.retain(|suite| !applies(suite));
                chosen.retain(|suite| !applies(suite));
            }
            Some('-') => chosen.retain(|suite| !applies(suite)),
            Some('+') => chosen.sort_by_key(applies),
            _ => {
                let added: Vec<_> = allowed
                    .iter()
                    .filter(|suite| applies(suite) && !chosen.contains(suite))
                    .collect();
                chosen.extend(added);
            }
        }
    }
    if chosen.is_empty() {
        return Err(format!(
            "{setting} leaves no suite with forward secrecy and AES-GCM or ChaCha20"
        ));
    }
    Ok(chosen)
}

fn describes(word: &str, suite: CipherSuite) -> bool {
    let Some((_, name)) = TLS12_NAMES.iter().find(|(known, _)| *known == suite) else {
        return suite
            .as_str()
            .is_some_and(|name| name.replace("TLS13_", "TLS_") == word);
    };
    match word {
        "ALL" | "DEFAULT" | "HIGH" | "TLSv1.2" | "ECDH" | "ECDHE" | "EECDH" | "kECDHE"
        | "kEECDH" => true,
        "AES" | "AESGCM" => name.contains("GCM"),
        "AES128" | "AES256" | "CHACHA20" | "ECDSA" => name.contains(word),
        "aECDSA" | "aRSA" => name.contains(&word[1..]),
        _ => word == *name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indexes in `TLS12_NAMES` of the suites that a list chooses.
    fn indexes(list: &str) -> Option<Vec<usize>> {
        let mut config = Config::default();
        config.tls_ciphers = list.into();
        let index = |suite: &SupportedCipherSuite| {
            TLS12_NAMES
                .iter()
                .position(|(known, _)| *known == suite.suite())
        };
        Some(
            provider(&config)
                .ok()?
                .cipher_suites
                .iter()
                .filter_map(index)
                .collect(),
        )
    }

    #[test]
    fn follows_openssls_cipher_lists() {
        assert_eq!(indexes("DEFAULT:!MEDIUM").unwrap().len(), 6);
        assert_eq!(
            indexes(
                "ECDHE-RSA-AES128-GCM-SHA256:DHE-RSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-GCM-SHA384"
            )
            .unwrap(),
            [5, 1]
        );
        assert_eq!(indexes("!AES128:EECDH+aRSA:+AES").unwrap(), [3, 1]);
        assert_eq!(indexes("RC4-MD5"), None);
    }
}
