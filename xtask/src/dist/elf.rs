//! What the image needs to know about a program.

const MAGIC_64_BIT_LITTLE_ENDIAN: &[u8] = b"\x7fELF\x02\x01";
/// The kind of program header that names a dynamic loader.
const INTERPRETER: usize = 3;

pub struct Elf {
    /// As OCI spells it.
    pub architecture: &'static str,
    /// As Rust and QEMU spell it.
    pub cpu: &'static str,
    pub is_static: bool,
}

impl Elf {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let number = |offset: usize, length: usize| {
            let field = bytes.get(offset..)?.get(..length)?;
            Some(field.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)))
        };
        bytes.strip_prefix(MAGIC_64_BIT_LITTLE_ENDIAN)?;
        let (architecture, cpu) = match number(18, 2)? {
            62 => ("amd64", "x86_64"),
            183 => ("arm64", "aarch64"),
            _ => return None,
        };
        let (table, entry_size, entries) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
        let kinds: Option<Vec<_>> = (0..entries).map(|i| number(table.checked_add(i * entry_size)?, 4)).collect();
        Some(Self { architecture, cpu, is_static: !kinds?.contains(&INTERPRETER) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_shell_is_dynamic_and_a_script_or_a_cut_file_is_no_program() {
        let shell = std::fs::read("/bin/bash").unwrap();
        assert!(!Elf::read(&shell).unwrap().is_static);
        assert!(Elf::read(&shell[..100]).is_none() && Elf::read(b"#!/bin/sh\n").is_none());
    }

    #[test]
    fn a_program_that_names_no_loader_is_static() {
        let mut bytes = [0; 128];
        bytes[..6].copy_from_slice(MAGIC_64_BIT_LITTLE_ENDIAN);
        (bytes[18], bytes[32], bytes[54], bytes[56], bytes[64]) = (183, 64, 56, 1, 1);
        let elf = Elf::read(&bytes).unwrap();
        assert_eq!((elf.architecture, elf.is_static), ("arm64", true));
    }
}
