//! A Linux host's own interfaces, as a Mooring machine.
