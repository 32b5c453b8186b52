use std::sync::Arc;

use mooring_cloud::routes::Routes;
use mooring_cloud::{Context, Provider};
use mooring_input::{Diagnostic, gcfg};

use crate::api::Session;
use crate::config::{ConfigFile, router_id};
use crate::machine::Site;
use crate::provider::OpenStack;
use crate::routes::Router;

/// One OpenStack, from one reading of its config.
#[non_exhaustive]
pub struct Cloud {
    pub provider: Arc<dyn Provider>,
    /// The provider's own session. Whoever else uses it shares the provider's login.
    pub session: Session,
    /// The sections of `cloud.conf`, for the caller's own keys.
    pub config: gcfg::Config,
    /// The rules of `[Networking]`, in words.
    pub address_settings: Vec<String>,
}

impl Cloud {
    /// Reads and checks the config. It contacts nothing.
    pub fn connect(context: &Context) -> Result<Self, Diagnostic> {
        context.report_warnings(|warnings| Self::read(context, warnings))
    }

    /// Those of the router that the config names, if it names one.
    #[doc(hidden)]
    pub fn routes(&self) -> Result<Option<Arc<dyn Routes>>, Diagnostic> {
        Ok(router_id(&self.config)?.map(|id| Arc::new(Router::new(self.session.clone(), id)) as _))
    }

    fn read(context: &Context, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let file = ConfigFile::require(context)?;
        let networking = file.networking(warnings)?;
        let connection = file.connection(context, warnings)?;
        let address_settings = networking.rules_for(std::iter::empty()).settings();
        let site = Site::new(context, connection.region.clone(), networking);
        let session = Session::new(context, connection)?;
        Ok(Self {
            provider: Arc::new(OpenStack::new(session.clone(), site)),
            session,
            config: file.ini,
            address_settings,
        })
    }
}
