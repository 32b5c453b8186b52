use std::fmt;

use crate::printable;

/// A fault in an input: where it is, what it is, and how to mend it. Serves as an error and as a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    origin: String,
    line: Option<usize>,
    problem: String,
    fix: String,
}

impl Diagnostic {
    /// `origin` is a file name, or the flag or variable that carried the value.
    pub fn new(origin: impl Into<String>, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { origin: origin.into(), line: None, problem: problem.into(), fix: fix.into() }
    }

    /// Lines count from 1.
    #[must_use]
    pub fn at_line(mut self, line: usize) -> Self {
        self.line = Some(line);
        self
    }

    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.origin))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}. Fix: {}", printable(&self.problem), printable(&self.fix))
    }
}

impl std::error::Error for Diagnostic {}
