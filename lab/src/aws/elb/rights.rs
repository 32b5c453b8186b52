//! As much of IAM as the policies for a cloud controller use.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Account, classic, network};
use crate::aws::query::{Api, Call, Outcome, Refusal, Tags, items, pairs, refusal, text};

#[derive(Clone, Debug, Default)]
pub struct Rights {
    /// As in `ec2:CreateTags`.
    pub actions: BTreeSet<String>,
    /// A create must send this tag, and any other write must be to something that has it.
    pub required_tag: Option<(String, String)>,
}

impl Rights {
    /// What these statements of the policy that the manual offers allow.
    pub fn of_example_policy(statements: &[&str]) -> Self {
        let policy = include_str!("../../../../examples/aws/iam-policy.json");
        let policy: Value = serde_json::from_str(policy).expect("it is JSON");
        let items = |list: &Value| list.as_array().expect("it is a list").clone();
        let chosen =
            items(&policy["Statement"]).into_iter().filter(|each| statements.iter().any(|id| each["Sid"] == *id));
        let actions = chosen.flat_map(|statement| items(&statement["Action"]));
        Self { actions: actions.filter_map(|action| action.as_str().map(str::to_owned)).collect(), required_tag: None }
    }

    pub(super) fn check(&self, call: &Call, account: &Account) -> Outcome<()> {
        let action = format!("{}:{}", call.api.service(), call.action);
        let has_tag = |(key, value): &(String, String)| {
            call.is_read() || tags_in_question(call, account).is_none_or(|tags| tags.get(key) == Some(value))
        };
        if self.actions.contains(&action) && self.required_tag.as_ref().is_none_or(has_tag) {
            return Ok(());
        }
        let code = if call.api == Api::Ec2 { "UnauthorizedOperation" } else { "AccessDenied" };
        Err(Refusal { status: 403, ..refusal(code, format!("The user is not authorized to perform: {action}")) })
    }
}

/// `None` if the call is about something that does not exist.
fn tags_in_question(call: &Call, account: &Account) -> Option<Tags> {
    let of_group = |id: &str| Some(account.groups.get(id)?.tags.clone());
    match (call.api, call.action.as_str()) {
        (_, "CreateSecurityGroup") => Some(pairs(items(&call.parameters["TagSpecification"][0]["Tag"]))),
        (_, "CreateLoadBalancer" | "CreateTargetGroup" | "CreateListener") => Some(pairs(call.items("Tags"))),
        (_, "CreateTags") => of_group(text(&call.parameters["ResourceId"][0])),
        (Api::Ec2, _) => of_group(call.text("GroupId")),
        (Api::Classic, _) => Some(account.classic.get(classic::name_of(call))?.tags.clone()),
        (Api::Network, _) => network::tags_of(account, &network::arn_of(call)).ok().cloned(),
    }
}
