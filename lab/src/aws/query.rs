//! The Query protocol, with JSON standing for both a call's parameters and a reply's XML.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{ec2_error, escape};
use crate::fake::{Request, Response};
pub(super) use crate::node::text;

pub type Tags = BTreeMap<String, String>;
pub(super) type Outcome<T = Value> = Result<T, Refusal>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Api {
    Ec2,
    Classic,
    Network,
}

pub(super) struct Call {
    pub api: Api,
    pub action: String,
    /// `A.member.1.B` and `A.1.B` both become `{"A": [{"B": …}]}`. Every value is a string.
    pub parameters: Value,
}

#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    pub code: String,
    pub message: String,
}

pub(super) fn refusal(code: &'static str, message: impl Into<String>) -> Refusal {
    Refusal { status: 400, code: code.to_owned(), message: message.into() }
}

pub(super) fn require(holds: bool, code: &'static str, message: &str) -> Outcome<()> {
    if holds { Ok(()) } else { Err(refusal(code, message)) }
}

impl Api {
    /// Its name in a signature and in an IAM policy.
    pub fn service(self) -> &'static str {
        if self == Self::Ec2 { "ec2" } else { "elasticloadbalancing" }
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::Ec2 => "2016-11-15",
            Self::Classic => "2012-06-01",
            Self::Network => "2015-12-01",
        }
    }

    pub fn refuse(self, Refusal { status, code, message }: Refusal) -> Response {
        if self == Self::Ec2 {
            return Response::xml(status, ec2_error(&code, &message));
        }
        let error = json!({"Error": {"Type": "Sender", "Code": code, "Message": message}, "RequestId": "lab"});
        let mut xml = String::new();
        self.write_element(&mut xml, "ErrorResponse", &error);
        Response::xml(status, xml)
    }

    fn flatten(self, path: &str, value: &Value, form: &mut Vec<(String, String)>) {
        let infix = if self == Self::Ec2 { "" } else { "member." };
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, value)| self.flatten(&format!("{path}{name}."), value, form))
            }
            Value::Array(items) => {
                (1..).zip(items).for_each(|(number, item)| self.flatten(&format!("{path}{infix}{number}."), item, form))
            }
            other => form.push((path.trim_end_matches('.').to_owned(), text(other).to_owned())),
        }
    }

    fn write_element(self, xml: &mut String, name: &str, value: &Value) {
        if value.is_null() {
            return;
        }
        xml.extend(["<", name, ">"]);
        match value {
            Value::Object(fields) => fields.iter().for_each(|(name, value)| self.write_element(xml, name, value)),
            Value::Array(items) => {
                let name = if self == Self::Ec2 { "item" } else { "member" };
                items.iter().for_each(|item| self.write_element(xml, name, item));
            }
            Value::String(text) => xml.push_str(&escape(text)),
            other => xml.push_str(&other.to_string()),
        }
        xml.extend(["</", name, ">"]);
    }
}

impl Call {
    pub fn of(request: &Request) -> Self {
        let mut parameters = json!({});
        for (key, value) in request.form() {
            let mut place = &mut parameters;
            for step in key.split('.').filter(|&step| step != "member") {
                place = step_into(place, step);
            }
            *place = value.into();
        }
        let has_version = |api: &Api| parameters["Version"] == api.version();
        let api = [Api::Classic, Api::Network].into_iter().find(has_version).unwrap_or(Api::Ec2);
        Self { api, action: text(&parameters["Action"]).to_owned(), parameters }
    }

    /// The reverse of [`of`](Self::of).
    pub fn form(&self) -> Vec<(String, String)> {
        let mut parameters = self.parameters.clone();
        overlay(&mut parameters, &json!({"Action": self.action, "Version": self.api.version()}));
        let mut form = Vec::new();
        self.api.flatten("", &parameters, &mut form);
        form
    }

    pub fn text(&self, name: &str) -> &str {
        text(&self.parameters[name])
    }

    pub fn items(&self, name: &str) -> &[Value] {
        items(&self.parameters[name])
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.items(name).iter().map(|item| text(item).to_owned()).collect()
    }

    pub fn is_read(&self) -> bool {
        self.action.starts_with("Describe")
    }

    pub fn answer(&self, outcome: Outcome) -> Response {
        let result = match outcome {
            Ok(result) => result,
            Err(refusal) => return self.api.refuse(refusal),
        };
        let body = match self.api {
            Api::Ec2 => result,
            _ => json!({format!("{}Result", self.action): result, "ResponseMetadata": {"RequestId": "lab"}}),
        };
        let mut xml = String::new();
        self.api.write_element(&mut xml, &format!("{}Response", self.action), &body);
        Response::xml(200, xml)
    }
}

/// The contents of the root element. An empty list becomes an empty string.
pub(super) fn read_xml(xml: &str) -> Value {
    fn read(element: roxmltree::Node<'_, '_>) -> Value {
        let children = || element.children().filter(roxmltree::Node::is_element);
        match children().next().map(|first| first.tag_name().name()) {
            None => element.text().unwrap_or_default().into(),
            Some("item" | "member") => children().map(read).collect(),
            Some(_) => children().map(|child| (child.tag_name().name(), read(child))).collect(),
        }
    }
    read(roxmltree::Document::parse(xml).unwrap_or_else(|error| panic!("{error}: {xml}")).root_element())
}

fn step_into<'a>(place: &'a mut Value, step: &str) -> &'a mut Value {
    let Some(number) = step.parse::<u16>().ok().filter(|&number| number > 0).map(usize::from) else {
        return &mut place[step];
    };
    if !place.is_array() {
        *place = json!([]);
    }
    let list = place.as_array_mut().expect("it was just made one");
    list.resize(list.len().max(number), Value::Null);
    &mut list[number - 1]
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// 0 if it is none.
pub(super) fn number(value: &Value) -> u16 {
    text(value).parse().unwrap_or_default()
}

pub(super) fn pairs(list: &[Value]) -> Tags {
    list.iter().map(|pair| (text(&pair["Key"]).to_owned(), text(&pair["Value"]).to_owned())).collect()
}

pub(super) fn pair_list(pairs: &Tags) -> Value {
    pairs.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

/// The object with only these fields.
pub(super) fn pick(object: &Value, names: &[&str]) -> Value {
    let present = names.iter().filter(|&&name| !object[name].is_null());
    Value::Object(present.map(|&name| (name.to_owned(), object[name].clone())).collect())
}

/// Sets each field of `changes` in `object`.
pub(super) fn overlay(object: &mut Value, changes: &Value) {
    for (name, value) in changes.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
}
