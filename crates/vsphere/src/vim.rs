//! The vim25 SOAP API.

mod client;
mod reference;
mod reply;
pub(crate) mod request;
mod session;
mod xml;

pub(crate) use self::client::Client;
pub(crate) use self::reference::Ref;
pub(crate) use self::reply::{Error, bad_reply, bad_status, missing, properties, read_reply};
pub(crate) use self::session::Session;
pub(crate) use self::xml::Element;
