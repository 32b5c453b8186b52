//! Tells a result from a fault, and both from someone else's page.

use std::borrow::Cow;

use http::StatusCode;
use mooring_cloud::{Origin, Trouble, TroubleKind};

use super::xml::{self, Element};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("vCenter answered {method} with the fault {kind}{detail}")]
    Fault { method: &'static str, kind: String, object: Option<String>, detail: String, origin: Option<Box<Origin>> },
    #[error(transparent)]
    Other(#[from] Trouble),
}

impl Error {
    pub fn fault(method: &'static str, kind: &str) -> Self {
        Self::Fault { method, kind: kind.to_owned(), object: None, detail: String::new(), origin: None }
    }

    /// Notes which vCenter it came from.
    pub fn at(mut self, authority: &str) -> Self {
        match &mut self {
            Self::Fault { origin, .. } => *origin = Some(Box::new(Origin::at(authority))),
            Self::Other(trouble) => *trouble = trouble.clone().with_origin(Some(Origin::at(authority))),
        }
        self
    }

    pub fn is(&self, fault: &str) -> bool {
        matches!(self, Self::Fault { kind, .. } if kind == fault)
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        let is_denied = error.is("NoPermission") || error.is("NotAuthenticated");
        let kind = if is_denied { TroubleKind::Denied } else { TroubleKind::Unreachable };
        let message = error.to_string();
        match error {
            Error::Other(trouble) => trouble,
            Error::Fault { origin, .. } => Self::new(kind, message).with_origin(origin.map(|origin| *origin)),
        }
    }
}

pub(crate) fn bad_reply(method: &str, why: impl std::fmt::Display) -> Trouble {
    Trouble::new(TroubleKind::BadReply, format!("the reply to {method} is not vCenter's: {why}"))
}

/// An HTTP status that came without an answer of the API's own.
pub(crate) fn bad_status(call: &str, authority: &str, status: StatusCode) -> Trouble {
    let message = format!("{call} to {authority} failed with HTTP status {}", status.as_u16());
    Trouble::new(TroubleKind::of_status(status), message).with_origin(Some(Origin::at(authority)))
}

/// Calls `visit` with each object of a retrieval or an update, then `finish` with the rest of the response element.
/// What `visit` saw counts only if the result is `Ok`.
pub(crate) fn read_reply<T>(
    method: &'static str,
    body: &[u8],
    mut visit: impl FnMut(Element<'_>),
    finish: impl FnOnce(Element<'_>) -> T,
) -> Result<T, Error> {
    // An expired session can come as a successful reply in which every property is missing.
    let mut expired = false;
    let visit = |object: Element<'_>| {
        expired |= missing(object).any(|(_, fault)| fault == "NotAuthenticated");
        visit(object);
    };
    let finish = |root: Element<'_>| {
        let body = root.child("Body").filter(|_| root.name() == "Envelope");
        match body.and_then(|body| body.children().next()) {
            Some(fault) if fault.name() == "Fault" => Err(read_fault(method, fault)),
            Some(response) if response.name().strip_suffix("Response") == Some(method) => Ok(finish(response)),
            _ => Err(bad_reply(method, "it holds no SOAP response to that call").into()),
        }
    };
    let is_object = |depth, name: &str| matches!((depth, name), (4, "objects") | (5, "objectSet"));
    let result = xml::parse(body, is_object, visit, finish).map_err(|error| bad_reply(method, error))?;
    if expired { Err(Error::fault(method, "NotAuthenticated")) } else { result }
}

fn read_fault(method: &'static str, fault: Element<'_>) -> Error {
    let cause = fault.child("detail").and_then(|detail| detail.children().next());
    let kind = cause.map(|cause| cause.schema_type().unwrap_or_else(|| cause.name().trim_end_matches("Fault").into()));
    let printable = |text: &str| text.chars().filter(|c| !c.is_control()).take(200).collect::<String>();
    // A complaint about a login could quote the request.
    let text = fault.child("faultstring").map(Element::text).filter(|text| !text.is_empty() && method != "Login");
    Error::Fault {
        method,
        kind: printable(kind.as_deref().unwrap_or("ServerFault")),
        object: cause.and_then(|cause| cause.child("obj")).map(|object| object.text().into_owned()),
        detail: text.map(|text| format!(": {}", printable(&text))).unwrap_or_default(),
        origin: None,
    }
}

/// The paths and values of a retrieved object.
pub(crate) fn properties(object: Element<'_>) -> impl Iterator<Item = (Cow<'_, str>, Element<'_>)> {
    object.all("propSet").filter_map(|property| Some((property.child("name")?.text(), property.child("val")?)))
}

/// The paths of an object that could not be read, each with the type of its fault.
pub(crate) fn missing(object: Element<'_>) -> impl Iterator<Item = (Cow<'_, str>, String)> {
    object.all("missingSet").map(|missing| {
        let fault = missing.child("fault").and_then(|localized| localized.child("fault")?.schema_type());
        (missing.child("path").map(Element::text).unwrap_or_default(), fault.unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &str) -> Result<(), Error> {
        let reply = format!("<e:Envelope xmlns:e='x'><e:Body>{body}</e:Body></e:Envelope>");
        read_reply("RetrievePropertiesEx", reply.as_bytes(), |_| (), |_| ())
    }

    #[test]
    fn an_expired_session_is_seen_in_a_fault_and_in_a_successful_reply() {
        let fault = "<e:Fault><faultstring/><detail><NotAuthenticatedFault/></detail></e:Fault>";
        let success = "<RetrievePropertiesExResponse><returnval><objects><obj type='VirtualMachine'>vm-1</obj>\
            <missingSet><path>name</path><fault><fault _XMLSchema-instance:type='NotAuthenticated'/></fault>\
            </missingSet></objects></returnval></RetrievePropertiesExResponse>";
        for body in [fault, success] {
            assert!(read(body).unwrap_err().is("NotAuthenticated"), "{body}");
        }
    }

    #[test]
    fn only_the_response_to_the_call_counts_as_an_empty_result() {
        assert!(read("<RetrievePropertiesExResponse/>").is_ok());
        let page = read_reply("RetrievePropertiesEx", b"<html><Body/></html>", |_| (), |_| ());
        for result in [read(""), read("<LoginResponse/>"), page] {
            assert_eq!(Trouble::from(result.unwrap_err()).kind, TroubleKind::BadReply);
        }
    }

    #[test]
    fn a_damaged_reply_never_panics_and_a_cut_one_is_never_taken_as_whole() {
        let reply = include_bytes!("../../testdata/retrieve-vm.xml").trim_ascii_end();
        assert_eq!(crate::count_vms_in_reply(reply), Some(1));
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            assert_eq!(crate::count_vms_in_reply(&reply[..random.usize(..reply.len())]), None);
            let mut damaged = reply.to_vec();
            for _ in 0..3 {
                damaged[random.usize(..reply.len())] = random.choice(*b"<>/&\"' :=!?\xc3\xff0").unwrap();
            }
            assert!(crate::count_vms_in_reply(&damaged).is_none_or(|count| count <= 1));
        }
    }
}
