//! From a URL to the backend of its bucket or file system.

use std::sync::Arc;

use deltaic_protocol::{Result, bail};
use url::Url;

use crate::backend::Backend;
use crate::local::LocalBackend;
use crate::service::Service;
use crate::{Context, StorageOptions, location};
#[cfg(feature = "network")]
use crate::{settings, trust};

/// A backend, and how a URL becomes a path in it.
#[derive(Clone)]
pub(crate) struct Mount {
    pub backend: Arc<dyn Backend>,
    pub path_of: fn(&Url) -> Result<String>,
}

impl Mount {
    /// The backend of `url`, for the table at `home`.
    ///
    /// Makes no request, and for a local URL reads no setting and builds no HTTP client.
    #[cfg_attr(not(feature = "network"), allow(unused_variables, unreachable_code))]
    pub fn open(
        url: &Url,
        home: &Url,
        options: &StorageOptions,
        context: &Context,
    ) -> Result<Self> {
        let Some(service) = Service::of(url)? else {
            let backend = Arc::new(LocalBackend::new(context.clone()));
            return Ok(Self { backend, path_of: location::local_path });
        };
        if url.host_str().is_none_or(str::is_empty) {
            bail!(InvalidInput, "`{}` names no bucket or host", location::unsigned(url));
        }
        #[cfg(feature = "network")]
        let settings = trust::settings_for(service, url, home, options, settings::environment())?;
        let backend: Arc<dyn Backend> = match service {
            #[cfg(feature = "aws")]
            Service::S3 => Arc::new(crate::cloud::aws::open(url, settings, context)?),
            #[cfg(feature = "azure")]
            Service::Azure => Arc::new(crate::cloud::azure::open(url, settings, context)?),
            #[cfg(feature = "gcp")]
            Service::Gcs => Arc::new(crate::cloud::gcp::open(url, settings, context)?),
            #[cfg(feature = "webhdfs")]
            Service::WebHdfs => Arc::new(crate::webhdfs::WebHdfs::open(url, &settings, context)?),
            #[allow(unreachable_patterns)]
            _ => bail!(
                Unsupported,
                "this build of deltaic has no `{}` URLs: turn on the Cargo feature `{}`",
                url.scheme(),
                service.feature()
            ),
        };
        Ok(Self { backend, path_of: location::object_path })
    }
}
