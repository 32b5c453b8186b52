//! The tagging controller's flags.
//!
//! Their values are checked only if it runs, since a deployment without it may carry any.

use std::time::Duration;

use anyhow::{anyhow, bail};
use mooring_cloud::tags::Tags;
use mooring_controller::TagSettings;
use mooring_input::unquote;

const LONGEST_GAP: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Tagging on AWS")]
pub struct TagFlags {
    /// The tags for every Node's instance, if --controllers names tagging
    #[arg(long, value_name = "KEY=VALUE,...", allow_hyphen_values = true)]
    tags: Vec<String>,

    /// What to tag. It must be instance
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    resources: Vec<String>,

    /// Calls a second, of up to 200 instances each. 0 sets no limit
    #[arg(long, value_name = "N", default_value = "0", allow_hyphen_values = true)]
    tagging_controller_rate_limit: String,
}

impl TagFlags {
    pub fn settings(&self) -> anyhow::Result<TagSettings> {
        let mut resources = self.resources.iter().flat_map(|list| mooring_input::split_list(list)).peekable();
        if resources.peek().is_none() || resources.any(|resource| !resource.eq_ignore_ascii_case("instance")) {
            bail!("--resources: only instances can be tagged. Fix: pass --resources=instance");
        }
        Ok(TagSettings { tags: self.tags()?, gap_between_calls: self.gap_between_calls()? })
    }

    /// A value may hold spaces and `=`. Of two with one key, the last counts.
    fn tags(&self) -> anyhow::Result<Tags> {
        const FIX: &str = "write --tags=KEY=VALUE,KEY=VALUE";
        let mut tags = Tags::new();
        for item in self.tags.iter().flat_map(|list| unquote(list).split(',')).filter(|item| !item.trim().is_empty()) {
            match item.split_once('=').filter(|(key, _)| !key.trim().is_empty()) {
                Some((key, value)) => tags.insert(key.trim().to_owned(), value.trim().to_owned()),
                None => bail!("--tags: {item:.40?} is no key with a value. Fix: {FIX}"),
            };
        }
        if tags.is_empty() {
            bail!("--tags: the tagging controller has no tags. Fix: {FIX}, or leave tagging out of --controllers");
        }
        Ok(tags)
    }

    fn gap_between_calls(&self) -> anyhow::Result<Duration> {
        let gap_at =
            |rate: f64| if rate == 0.0 { Some(Duration::ZERO) } else { Duration::try_from_secs_f64(1.0 / rate).ok() };
        let gap = self.tagging_controller_rate_limit.trim().parse().ok().and_then(gap_at);
        let fix = "write calls a second, from 0.001 up, or 0 for no limit";
        gap.filter(|gap| *gap <= LONGEST_GAP)
            .ok_or_else(|| anyhow!("--tagging-controller-rate-limit is not valid. Fix: {fix}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(tags: &[&str], resources: &str, rate: &str) -> Result<TagSettings, String> {
        let tags = tags.iter().map(|&list| list.to_owned()).collect();
        let flags = TagFlags { tags, resources: vec![resources.into()], tagging_controller_rate_limit: rate.into() };
        flags.settings().map_err(|error| error.to_string())
    }

    #[test]
    fn tags_gather_from_every_flag_and_keep_their_inner_spaces() {
        let settings = read(&["\"team = a b, empty=,\"", "sum=1=2,team=c d"], "Instance", "0.5").unwrap();
        let expected = [("empty", ""), ("sum", "1=2"), ("team", "c d")].map(|(key, value)| (key.into(), value.into()));
        assert_eq!((settings.tags, settings.gap_between_calls), (expected.into(), Duration::from_secs(2)));
    }

    #[test]
    fn a_bad_value_names_its_flag_and_a_fix() {
        for (tags, resources, rate, flag) in [
            ("", "instance", "0", "--tags"),
            ("a", "instance", "0", "--tags"),
            ("=b", "instance", "0", "--tags"),
            ("a=b", "", "0", "--resources"),
            ("a=b", "instance,volume", "0", "--resources"),
            ("a=b", "instance", "-1", "--tagging-controller-rate-limit"),
            ("a=b", "instance", "NaN", "--tagging-controller-rate-limit"),
            ("a=b", "instance", "1e-300", "--tagging-controller-rate-limit"),
        ] {
            let error = read(&[tags], resources, rate).err().unwrap();
            assert!(error.starts_with(flag) && error.contains("Fix: "), "{error}");
        }
    }
}
