//! Which subnets of the floating network may give the address.

use regex_lite::Regex;
use wildmatch::WildMatch;

use crate::model::Subnet;

const LONGEST_PATTERN: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) enum SubnetFilter {
    Id(String),
    Matching { name: Option<NamePattern>, tags: Option<TagPattern> },
}

#[derive(Clone, Debug)]
pub(crate) struct NamePattern {
    matcher: NameMatcher,
    negated: bool,
}

#[derive(Clone, Debug)]
enum NameMatcher {
    Glob(WildMatch),
    Regex(Regex),
}

#[derive(Clone, Debug)]
pub(crate) struct TagPattern {
    tags: Vec<String>,
    needs_all: bool,
    negated: bool,
}

impl SubnetFilter {
    /// An id beats the patterns. An error says how to mend the name pattern.
    pub fn new(id: Option<String>, name: Option<&str>, tags: Option<&str>) -> Result<Option<Self>, &'static str> {
        if let Some(id) = id {
            return Ok(Some(Self::Id(id)));
        }
        if name.is_none() && tags.is_none() {
            return Ok(None);
        }
        Ok(Some(Self::Matching { name: name.map(NamePattern::new).transpose()?, tags: tags.map(TagPattern::new) }))
    }

    pub fn matches(&self, subnet: &Subnet) -> bool {
        match self {
            Self::Id(id) => *id == subnet.id,
            Self::Matching { name, tags } => {
                name.as_ref().is_none_or(|name| name.matches(&subnet.name))
                    && tags.as_ref().is_none_or(|tags| tags.matches(&subnet.tags))
            }
        }
    }
}

fn take_prefix(text: &str, prefix: char) -> (bool, &str) {
    text.strip_prefix(prefix).map_or((false, text), |rest| (true, rest))
}

impl NamePattern {
    fn new(text: &str) -> Result<Self, &'static str> {
        if text.len() > LONGEST_PATTERN {
            return Err("keep it within 1024 bytes");
        }
        let (negated, text) = take_prefix(text, '!');
        let matcher = match text.strip_prefix('~') {
            Some(regex) => {
                NameMatcher::Regex(Regex::new(regex).map_err(|_| "write a glob, or ~ and a regular expression")?)
            }
            None => NameMatcher::Glob(WildMatch::new(text)),
        };
        Ok(Self { matcher, negated })
    }

    fn matches(&self, name: &str) -> bool {
        let is_match = match &self.matcher {
            NameMatcher::Glob(glob) => glob.matches(name),
            NameMatcher::Regex(regex) => regex.is_match(name),
        };
        is_match != self.negated
    }
}

impl TagPattern {
    fn new(text: &str) -> Self {
        let (negated, text) = take_prefix(text, '!');
        let (needs_all, text) = take_prefix(text, '&');
        Self { tags: mooring_input::split_list(text).map(str::to_owned).collect(), needs_all, negated }
    }

    fn matches(&self, present: &[String]) -> bool {
        let is_present = |tag| present.contains(tag);
        let is_match = if self.needs_all { self.tags.iter().all(is_present) } else { self.tags.iter().any(is_present) };
        is_match != self.negated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_tags_select_as_in_the_stock_controller() {
        let subnet = Subnet { name: "pub.1".into(), tags: vec!["a".into(), "b".into()], ..Subnet::default() };
        let matches = |name, tags| SubnetFilter::new(None, name, tags).unwrap().unwrap().matches(&subnet);
        for (name, expected) in
            [("pub*", true), ("pub", false), ("pub.?", true), ("pu..1", false), ("~^pu.", true), ("!~^pu.", false)]
        {
            assert_eq!(matches(Some(name), None), expected, "{name}");
        }
        for (tags, expected) in [("a, c", true), ("&a,c", false), ("&a,b", true), ("!c", true), ("!&a,b", false)] {
            assert_eq!(matches(None, Some(tags)), expected, "{tags}");
        }
        assert!(!matches(Some("pub.[1]"), None) && !matches(Some("PUB*"), None));
        assert!(!matches(Some("pub*"), Some("c")));
        assert!(SubnetFilter::new(None, Some("~("), None).is_err());
    }
}
