//! BIOS UUIDs, which guests and vCenter may read in different byte orders.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Uuid([u8; 16]);

impl Uuid {
    /// 32 hexadecimal digits in any letter case, grouped by hyphens or, as in a `.vmx` file, by spaces.
    pub fn parse(text: &str) -> Option<Self> {
        let mut digits = text.trim().chars().filter(|c| !matches!(c, '-' | ' ')).map(|c| c.to_digit(16));
        let mut bytes = [0; 16];
        for byte in &mut bytes {
            *byte = (digits.next()?? << 4 | digits.next()??) as u8;
        }
        digits.next().is_none().then_some(Self(bytes))
    }

    /// The other byte order: SMBIOS 2.6 made the first three groups little-endian.
    pub fn swapped(self) -> Self {
        let mut bytes = self.0;
        for group in [0..4, 4..6, 6..8] {
            bytes[group].reverse();
        }
        Self(bytes)
    }

    /// The same value for both byte orders.
    pub fn unordered(self) -> Self {
        Self(self.0.min(self.swapped().0))
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:032x}", u128::from_be_bytes(self.0));
        write!(f, "{}-{}-{}-{}-{}", &digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..])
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
