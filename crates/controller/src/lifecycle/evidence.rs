//! What the cloud's answers prove about a missing machine.

use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use mooring_cloud::Answer;

/// An unbroken run of reads that did not find a machine.
#[derive(Clone, Copy, Debug)]
pub(super) struct Absence {
    /// The wait is counted between these two, so that slow reads do not count as waiting.
    first_read_ended: Instant,
    last_read_began: Instant,
    reads: u32,
    reads_as_gone: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Proof {
    Gone,
    /// It counts only beside a [`Census`] that leaves no doubt.
    NotFound,
}

impl Absence {
    /// The run after one more read. Any answer but an absence ends it, an unknown one too.
    pub fn after(earlier: Option<Self>, answer: &Answer, read: &Range<Instant>) -> Option<Self> {
        let is_gone = match answer {
            Answer::Gone => true,
            Answer::NotFound => false,
            Answer::Found(_) | Answer::Unknown(_) => return None,
        };
        let earlier = earlier.unwrap_or(Self {
            first_read_ended: read.end,
            last_read_began: read.end,
            reads: 0,
            reads_as_gone: 0,
        });
        Some(Self {
            first_read_ended: earlier.first_read_ended,
            last_read_began: read.start,
            reads: earlier.reads.saturating_add(1),
            reads_as_gone: earlier.reads_as_gone.saturating_add(is_gone.into()),
        })
    }

    pub fn proof(self, delay: Duration) -> Option<Proof> {
        let waited = self.last_read_began.saturating_duration_since(self.first_read_ended);
        if self.reads_as_gone >= 2 {
            Some(Proof::Gone)
        } else if self.reads >= 2 && waited >= delay {
            Some(Proof::NotFound)
        } else {
            None
        }
    }
}

/// How much of the cluster one read saw. It is collected from each Node's readiness and answer.
#[derive(Default)]
pub(super) struct Census {
    seen: usize,
    ready: usize,
    ready_missed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    SeesNothing,
    MissesReadyNodes { missed: usize, of: usize },
}

impl<'a> FromIterator<(bool, &'a Answer)> for Census {
    fn from_iter<I: IntoIterator<Item = (bool, &'a Answer)>>(answers: I) -> Self {
        let mut census = Self::default();
        for (ready, answer) in answers {
            // Trouble with one machine says nothing of the credentials, and must not keep other Nodes.
            if matches!(answer, Answer::Unknown(trouble) if !trouble.kind.is_cloud_wide()) {
                continue;
            }
            // Another project has no record of our machines' deletion, so such a record is a witness too.
            let seen = matches!(answer, Answer::Found(_) | Answer::Gone);
            census.seen += usize::from(seen);
            census.ready += usize::from(ready);
            census.ready_missed += usize::from(ready && !seen);
        }
        census
    }
}

impl Census {
    pub fn doubt(&self) -> Option<Doubt> {
        if self.seen == 0 {
            Some(Doubt::SeesNothing)
        } else {
            (self.ready_missed * 2 > self.ready)
                .then_some(Doubt::MissesReadyNodes { missed: self.ready_missed, of: self.ready })
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SeesNothing => f.write_str("it finds no other Node's machine either"),
            Self::MissesReadyNodes { missed, of } => {
                write!(f, "it also misses the machines of {missed} of the {of} Nodes that are Ready")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use mooring_cloud::{Trouble, TroubleKind};
    use mooring_core::Machine;

    use super::*;

    const DELAY: Duration = Duration::from_secs(30);

    /// `f`ound, `g`one, `n`ot found, `o`dd and so unreadable, or `u`nknown.
    fn answer(letter: char) -> Answer {
        match letter.to_ascii_lowercase() {
            'f' => Machine::default().into(),
            'g' => Answer::Gone,
            'n' => Answer::NotFound,
            'o' => Answer::Unknown(Trouble::new(TroubleKind::MachineUnreadable, "odd")),
            _ => Answer::Unknown(Trouble::new(TroubleKind::Unreachable, "down")),
        }
    }

    /// Reads begin ten seconds apart.
    fn proof(reads: &str, read_time: Duration, delay: Duration) -> Option<Proof> {
        let starts = std::iter::successors(Some(Instant::now()), |start| Some(*start + Duration::from_secs(10)));
        let step = |run, (letter, start)| Absence::after(run, &answer(letter), &(start..start + read_time));
        reads.chars().zip(starts).fold(None, step)?.proof(delay)
    }

    /// A capital letter is a Ready Node.
    fn doubt(nodes: &str) -> Option<Doubt> {
        let answers: Vec<_> = nodes.chars().map(|letter| (letter.is_uppercase(), answer(letter))).collect();
        answers.iter().map(|(ready, answer)| (*ready, answer)).collect::<Census>().doubt()
    }

    #[test]
    fn gone_takes_two_reads_and_not_found_the_whole_delay() {
        let proofs = ["g", "gg", "gng", "nnn", "nnnn", "gnnn"].map(|reads| proof(reads, Duration::ZERO, DELAY));
        let (gone, not_found) = (Some(Proof::Gone), Some(Proof::NotFound));
        assert_eq!(proofs, [None, gone, gone, None, not_found, not_found]);
    }

    #[test]
    fn any_other_answer_starts_the_count_again() {
        for reads in ["gfg", "gug", "nnnfnnn", "nnnunnn", "ggf", "gog", "nnnonnn", "nnnnu"] {
            assert_eq!(proof(reads, Duration::ZERO, DELAY), None, "{reads}");
        }
    }

    #[test]
    fn one_read_never_suffices_and_a_slow_read_is_no_wait() {
        assert_eq!(proof("n", Duration::ZERO, Duration::ZERO), None);
        assert_eq!(proof("nn", Duration::ZERO, Duration::ZERO), Some(Proof::NotFound));
        assert_eq!(proof("nnnn", Duration::from_secs(9), DELAY), None);
    }

    #[test]
    fn credentials_are_believed_only_while_they_see_the_cluster() {
        for nodes in ["nF", "nf", "ng", "nFN", "nnnnnF", "nGGF", "nfO", "nFOO"] {
            assert_eq!(doubt(nodes), None, "{nodes}");
        }
        for nodes in ["n", "nnn", "nNN", "nU", "nO"] {
            assert_eq!(doubt(nodes), Some(Doubt::SeesNothing), "{nodes}");
        }
        assert_eq!(doubt("nFNU"), Some(Doubt::MissesReadyNodes { missed: 2, of: 3 }));
        assert_eq!(doubt("nfN"), Some(Doubt::MissesReadyNodes { missed: 1, of: 1 }));
    }
}
