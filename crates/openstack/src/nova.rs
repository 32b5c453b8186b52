//! The calls to Nova.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use mooring_cloud::{Trouble, TroubleKind};
use serde::Deserialize;

use crate::api::{Call, CallError, Pages, Service, Session};
use crate::one_by_one::Witness;
use crate::server::{Flavor, ServerRecord};

/// From here on a server carries its flavor's name, which stays readable when the flavor is deleted or private.
const MICROVERSION: &str = "2.47";
/// About 1 MB, and a few seconds of a real Nova's time.
const PAGE_SIZE: usize = 500;
/// Older than any server. A recent date would depend on the clocks and on how long the controller was down.
const BEFORE_ANY_SERVER: &str = "2010-01-01T00:00:00Z";

pub(crate) struct Nova {
    session: Session,
    refuses_microversion: AtomicBool,
    pub witness: Witness,
}

/// Which servers to list.
#[derive(Clone, Copy)]
pub(crate) struct Listing<'a> {
    /// Only those whose name starts with this.
    pub prefix: &'a str,
    /// And ends there, or goes on with a dot.
    pub whole_label: bool,
    /// Deleted servers too, with the latest changes first.
    pub with_deleted: bool,
    /// No page is fetched once this many servers have been seen.
    pub budget: usize,
}

impl Nova {
    pub fn new(session: Session) -> Self {
        Self { session, refuses_microversion: AtomicBool::new(false), witness: Witness::default() }
    }

    /// `None` only if Nova itself says that there is no such server.
    pub async fn server(&self, id: &str) -> Result<Option<ServerRecord>, CallError> {
        let record = self.negotiating(|microversion| self.server_at(id, microversion)).await?;
        if record.is_some() {
            self.witness.set(id);
        }
        Ok(record)
    }

    /// Whether a server that was read before can be read now. A 404 shows nothing, as no cell is asked for it.
    pub async fn answers_for_witness(&self) -> bool {
        let Some(id) = self.witness.get() else { return false };
        matches!(self.server(&id).await, Ok(Some(_)))
    }

    /// Shows servers to `each` until it breaks. Returns whether it saw them all.
    pub async fn list(
        &self,
        listing: Listing<'_>,
        mut each: impl FnMut(&ServerRecord) -> ControlFlow<()>,
    ) -> Result<bool, CallError> {
        let call = listing.call();
        let open = |microversion| {
            let mut pages = Pages::new(&self.session, call.clone().microversion(microversion), "servers");
            async move { Ok((pages.fetch().await?, pages)) }
        };
        let (mut page, mut pages) = self.negotiating(open).await?;
        let mut seen = 0;
        while let Some(body) = page {
            let mut flow = ControlFlow::Continue(());
            pages.read(&body, |record: ServerRecord| {
                seen += 1;
                if flow.is_continue() {
                    flow = each(&record);
                }
            })?;
            drop(body);
            if flow.is_break() || (seen >= listing.budget && pages.has_more()) {
                return Ok(false);
            }
            page = pages.fetch().await?;
        }
        Ok(true)
    }

    /// The instance type as the stock controller gives it: the flavor's name if that is a label value, else its id.
    pub async fn instance_type(&self, server: &str, flavor: &Flavor) -> Result<Option<String>, Trouble> {
        match (&flavor.original_name, &flavor.id) {
            (Some(name), _) if is_label_value(name) => Ok(Some(name.clone())),
            (Some(name), None) => {
                let record = self.server_at(server, None).await?;
                let server = record.as_ref().map(ServerRecord::read).transpose()?;
                let id = server.and_then(|server| server.flavor.id.clone());
                Ok(id.or_else(|| Some(name.clone())))
            }
            (None, Some(id)) => {
                Ok(self.flavor_name(id).await?.filter(|name| is_label_value(name)).or(Some(id.clone())))
            }
            (_, id) => Ok(id.clone()),
        }
    }

    async fn flavor_name(&self, id: &str) -> Result<Option<String>, CallError> {
        #[derive(Deserialize)]
        struct Reply {
            flavor: Named,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        match self.session.json::<Reply>(&Call::get("get_flavor", Service::COMPUTE, &["flavors", id])).await {
            Ok(reply) => Ok(Some(reply.flavor.name)),
            Err(error) if error.is_fault("itemNotFound") || error.is_fault("forbidden") => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn server_at(&self, id: &str, microversion: Option<&'static str>) -> Result<Option<ServerRecord>, CallError> {
        #[derive(Deserialize)]
        struct Reply {
            server: ServerRecord,
        }
        let call = Call::get("get_server", Service::COMPUTE, &["servers", id]).microversion(microversion);
        match self.session.json::<Reply>(&call).await {
            Ok(Reply { server }) if server.id().is_none_or(|own| own.eq_ignore_ascii_case(id)) => Ok(Some(server)),
            Ok(_) => Err(Trouble::new(TroubleKind::BadReply, "get_server was answered with another server").into()),
            Err(error) if error.status() == Some(404) && error.is_fault("itemNotFound") => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Calls with the microversion, and without it on a Nova too old to have it.
    async fn negotiating<T, F>(&self, call: impl Fn(Option<&'static str>) -> F) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        if !self.refuses_microversion.load(Ordering::Relaxed) {
            match call(Some(MICROVERSION)).await {
                Err(error) if error.status() == Some(406) => self.refuses_microversion.store(true, Ordering::Relaxed),
                result => return result,
            }
        }
        call(None).await
    }
}

impl Listing<'_> {
    fn call(&self) -> Call {
        let name = if self.with_deleted { "list_deleted_servers" } else { "list_servers" };
        let mut call = Call::get(name, Service::COMPUTE, &["servers", "detail"])
            .query("limit", self.budget.min(PAGE_SIZE).to_string());
        if !self.prefix.is_empty() {
            call = call.query("name", name_pattern(self.prefix, self.whole_label));
        }
        if self.with_deleted {
            call = call
                .query("changes-since", BEFORE_ANY_SERVER)
                .query("sort_key", "updated_at")
                .query("sort_dir", "desc");
        }
        call
    }
}

/// Nova hands this to its database as a regular expression, with `|` disabled. Databases differ on escapes, so any
/// special character becomes a wildcard; names are compared again on our side.
fn name_pattern(prefix: &str, whole_label: bool) -> String {
    let plain = prefix.chars().map(|c| if c.is_ascii_alphanumeric() || matches!(c, '-' | '_') { c } else { '.' });
    format!("^{}{}", plain.collect::<String>(), if whole_label { "([.].*)?$" } else { "" })
}

fn is_label_value(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || matches!(c, '-' | '_' | '.'))
}
