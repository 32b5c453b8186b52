//! BIOS UUIDs, which guests and vCenter may read in different byte orders.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Uuid(uuid::Uuid);

impl Uuid {
    /// 32 hexadecimal digits in any letter case, grouped by hyphens or, as in a `.vmx` file, by spaces.
    pub fn parse(text: &str) -> Option<Self> {
        uuid::Uuid::try_parse(&text.trim().replace(['-', ' '], "")).ok().map(Self)
    }

    /// The other byte order: SMBIOS 2.6 made the first three groups little-endian.
    pub fn swapped(self) -> Self {
        Self(uuid::Uuid::from_bytes_le(self.0.into_bytes()))
    }

    /// The same value for both byte orders.
    pub fn unordered(self) -> Self {
        Self(self.0.min(self.swapped().0))
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_three_groups_swap() {
        let uuid = Uuid::parse(" 00112233-4455-6677-8899-AABBCCDDEEFF\n").unwrap();
        assert_eq!(uuid.to_string(), "00112233-4455-6677-8899-aabbccddeeff");
        assert_eq!(uuid.swapped().to_string(), "33221100-5544-7766-8899-aabbccddeeff");
        assert_eq!(uuid.unordered(), uuid.swapped().unordered());
    }

    #[test]
    fn anything_but_32_digits_is_refused() {
        for text in ["", "vm-42", &"a".repeat(31), &"a".repeat(33), &"é".repeat(32)] {
            assert_eq!(Uuid::parse(text), None, "{text}");
        }
    }
}
