use aws_lc_rs::digest;

/// The SHA-1 or SHA-256 digest of a certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thumbprint(Vec<u8>);

impl Thumbprint {
    /// Hexadecimal in any letter case, with or without colons and spaces.
    pub fn parse(text: &str) -> Option<Self> {
        let digits =
            text.chars().filter(|&c| c != ':' && !c.is_whitespace()).map(|c| c.to_digit(16).map(|digit| digit as u8));
        let digits: Vec<u8> = digits.collect::<Option<_>>()?;
        matches!(digits.len(), 40 | 64).then(|| Self(digits.chunks(2).map(|pair| pair[0] << 4 | pair[1]).collect()))
    }

    pub(super) fn fits(&self, certificate: &[u8]) -> bool {
        let algorithm = if self.0.len() == 20 { &digest::SHA1_FOR_LEGACY_USE_ONLY } else { &digest::SHA256 };
        digest::digest(algorithm, certificate).as_ref() == self.0
    }
}
