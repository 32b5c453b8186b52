//! A SOAP session, and the exchanges that take more than one call.

use async_trait::async_trait;
use http::{HeaderValue, header};
use mooring_cloud::{PageBudget, Trouble};
use secrecy::ExposeSecret;
use tokio::sync::watch;

use super::request::{Call, Spec};
use super::{Client, Element, Error, Ref, bad_reply, read_reply};
use crate::credentials::Credential;
use crate::login::Api;

/// Objects in a page of a retrieval. vCenter may send fewer.
const PAGE: usize = 2000;

pub(crate) struct Session {
    client: Client,
    cookie: HeaderValue,
    pub services: Services,
    expired: watch::Sender<bool>,
}

pub(crate) struct Services {
    /// The vCenter's own UUID. An ESXi host has none.
    pub instance: String,
    pub root_folder: Ref,
    pub property_collector: Ref,
    pub view_manager: Ref,
    pub search_index: Ref,
    session_manager: Ref,
}

impl Services {
    fn read(response: Element<'_>) -> Option<Self> {
        let service = |name| Ref::read(response.child("returnval")?.child(name)?);
        let instance = response.child("returnval")?.child("about").and_then(|about| about.child("instanceUuid"));
        Some(Self {
            instance: instance.map(Element::text).unwrap_or_default().into(),
            root_folder: service("rootFolder")?,
            property_collector: service("propertyCollector")?,
            view_manager: service("viewManager")?,
            search_index: service("searchIndex")?,
            session_manager: service("sessionManager")?,
        })
    }
}

#[async_trait]
impl Api for Client {
    type Session = Session;

    async fn log_in(&self, credential: &Credential) -> Result<Option<Session>, Trouble> {
        let call = Call::new("RetrieveServiceContent", &Ref::new("ServiceInstance", "ServiceInstance"));
        let services = read_reply(call.method, self.send(&call, None).await?.body(), |_| (), Services::read);
        let services = services.map_err(|error| error.at(&self.authority))?;
        let services = services.ok_or_else(|| bad_reply(call.method, "a service is missing"))?;

        let call = Call::login(&services.session_manager, &credential.user, credential.password.expose_secret());
        let reply = self.send(&call, None).await?;
        match read_reply(call.method, reply.body(), |_| (), |_| ()) {
            Err(error) if error.is("InvalidLogin") || error.is("NoPermission") => return Ok(None),
            result => result.map_err(|error| error.at(&self.authority))?,
        }
        let cookies = reply.headers().get_all(header::SET_COOKIE).iter();
        let cookies: Vec<&str> = cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next()).collect();
        let cookie = HeaderValue::from_str(&cookies.join("; ")).ok().filter(|cookie| !cookie.is_empty());
        let mut cookie = cookie.ok_or_else(|| bad_reply(call.method, "it sets no session cookie"))?;
        cookie.set_sensitive(true);
        tracing::debug!(vcenter = &*self.authority, "logged in");
        Ok(Some(Session { client: self.clone(), cookie, services, expired: watch::Sender::new(false) }))
    }

    async fn log_out(&self, session: &Session) {
        if let Err(error) = session.references(Call::new("Logout", &session.services.session_manager)).await {
            tracing::debug!(vcenter = &*self.authority, "cannot log out: {error}");
        }
    }
}

impl Session {
    /// See [`read_reply`] for `visit` and `finish`.
    pub async fn call<T>(
        &self,
        call: Call,
        visit: impl FnMut(Element<'_>),
        finish: impl FnOnce(Element<'_>) -> T,
    ) -> Result<T, Error> {
        let reply = self.client.send(&call, Some(&self.cookie)).await?;
        let result = read_reply(call.method, reply.body(), visit, finish);
        if result.as_ref().is_err_and(|error| error.is("NotAuthenticated")) {
            self.expired.send_replace(true);
        }
        result.map_err(|error| error.at(&self.client.authority))
    }

    /// Whether any call has found that the server no longer knows this session.
    pub fn has_expired(&self) -> bool {
        *self.expired.borrow()
    }

    pub async fn until_expired(&self) {
        let _ = self.expired.subscribe().wait_for(|&expired| expired).await;
    }

    /// Makes a call that gives any number of references.
    pub async fn references(&self, call: Call) -> Result<Vec<Ref>, Error> {
        let method = call.method;
        let all = |response: Element<'_>| response.all("returnval").map(Ref::read).collect::<Option<_>>();
        Ok(self.call(call, |_| (), all).await?.ok_or_else(|| bad_reply(method, "a reference has no type"))?)
    }

    /// Makes a call that creates an object.
    pub async fn create(&self, call: Call) -> Result<Ref, Error> {
        let method = call.method;
        Ok(self.references(call).await?.pop().ok_or_else(|| bad_reply(method, "it names no object"))?)
    }

    /// Visits every object of every page. What `visit` saw counts only if the result is `Ok`.
    pub async fn retrieve(&self, spec: &Spec, mut visit: impl FnMut(Ref, Element<'_>)) -> Result<(), Error> {
        let collector = &self.services.property_collector;
        let mut call = Call::retrieve(collector, spec, PAGE);
        let mut budget = PageBudget::new(call.method);
        loop {
            let method = call.method;
            let mut objects = 0;
            let mut whole = true;
            let visit = |object: Element<'_>| {
                objects += 1;
                match object.child("obj").and_then(Ref::read) {
                    Some(reference) => visit(reference, object),
                    None => whole = false,
                }
            };
            let token = |response: Element<'_>| Some(response.child("returnval")?.child("token")?.text().into_owned());
            match self.call(call, visit, token).await?.filter(|token| !token.is_empty()) {
                _ if !whole => return Err(bad_reply(method, "an object has no reference").into()),
                Some(token) => call = Call::next_page(collector, &token),
                None => return Ok(()),
            }
            budget.count_page(objects)?;
        }
    }

    /// Visits every object of one kind below `container`.
    pub async fn walk(
        &self,
        container: &Ref,
        kind: &str,
        paths: &[&str],
        visit: impl FnMut(Ref, Element<'_>),
    ) -> Result<(), Error> {
        let view = self.create(Call::create_container_view(&self.services.view_manager, container, kind)).await?;
        let result = self.retrieve(&Spec::view(&view, kind, paths), visit).await;
        // Nothing waits for this, and a view that stays behind ends with the session.
        let (client, cookie) = (self.client.clone(), self.cookie.clone());
        tokio::spawn(async move { client.send(&Call::new("DestroyView", &view), Some(&cookie)).await });
        result
    }
}
