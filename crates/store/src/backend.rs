//! Sets the library up for a folder or a provider's bucket.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use provision_inventory::{Location, Name, Provider};

const LONGEST_REQUEST: &str = "2min";

/// Its paths start at the cluster's own folder.
pub(crate) fn open(
    location: &Location,
    cluster: &Name,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    let (provider, name, prefix) = match location {
        Location::Bucket { provider, name, prefix } => (provider, name, prefix),
        Location::Folder(folder) => {
            // What exists of it is resolved, as a path for the library may not have `..`.
            let real = folder.ancestors().find_map(|above| {
                Some(above.canonicalize().ok()?.join(folder.strip_prefix(above).ok()?))
            });
            let root = Path::from_absolute_path(real.unwrap_or_default().join(cluster.as_str()))?;
            return Ok(Arc::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), root)));
        }
    };
    let retry = RetryConfig {
        max_retries: 4,
        retry_timeout: Duration::from_secs(60),
        ..RetryConfig::default()
    };
    let bucket: Box<dyn ObjectStore> = match provider {
        Provider::S3 => {
            let mut builder = AmazonS3Builder::from_env()
                .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), LONGEST_REQUEST)
                .with_bucket_name(name)
                .with_retry(retry);
            let endpoints = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint];
            // As with Amazon's own tools, an endpoint is taken as it is written.
            if endpoints
                .iter()
                .filter_map(|key| builder.get_config_value(key))
                .any(|url| url.starts_with("http://"))
            {
                builder = builder
                    .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp), "true");
            }
            Box::new(builder.build()?)
        }
        Provider::Google => Box::new(
            GoogleCloudStorageBuilder::from_env()
                .with_config(GoogleConfigKey::Client(ClientConfigKey::Timeout), LONGEST_REQUEST)
                .with_bucket_name(name)
                .with_retry(retry)
                .build()?,
        ),
        Provider::Azure => Box::new(
            MicrosoftAzureBuilder::from_env()
                .with_config(AzureConfigKey::Client(ClientConfigKey::Timeout), LONGEST_REQUEST)
                .with_container_name(name)
                .with_retry(retry)
                .build()?,
        ),
    };
    Ok(Arc::new(PrefixStore::new(bucket, Path::parse(format!("{prefix}/{cluster}"))?)))
}
