//! A client certificate from `tls.dir`, checked before it is handed to another program.

use provision_inventory::Cluster;
use provision_pki::{CertInfo, Folder, Pair};
use provision_plan::state::{ADMIN, in_words, timestamp};

use super::revoked;
use crate::{Failure, clock};

/// A pair, and the CAs that its holder should trust.
#[derive(Debug)]
pub struct Credentials {
    pub trust: String,
    pub pair: Pair,
    pub leaf: CertInfo,
}

impl Credentials {
    pub fn load(cluster: &Cluster, name: &str) -> Result<Self, Failure> {
        let (folder, dir) = (Folder::new(&cluster.tls.dir), cluster.tls.dir.display());
        let remedy = match name {
            ADMIN => {
                "ask whoever holds the CA's key for these files, or run `apply` on the machine that has it".to_owned()
            }
            _ => format!("run `certs issue {name}`"),
        };
        let pair = folder.read_pair(name)?.ok_or_else(|| {
            let files = [format!("{name}.pem"), format!("{name}-key.pem")].into_iter();
            let missing = Vec::from_iter(files.filter(|file| !cluster.tls.dir.join(file).exists()));
            Failure::bad_input(format!("{dir} lacks {}", in_words(&missing)), &remedy)
        })?;
        let trust = folder.read_ca_cert()?.ok_or_else(|| {
            let hint = "copy it from whoever made the cluster, or correct tls.dir";
            Failure::bad_input(format!("{dir} has no ca.pem"), hint)
        })?;
        let revoked = revoked::read(cluster)?.certificates;
        let checked = Self::checked(&trust, pair, clock::now()).and_then(|checked| {
            match revoked.contains_key(&checked.leaf.serial) {
                true => Err("it is revoked".to_owned()),
                false => Ok(checked),
            }
        });
        checked.map_err(|fault| {
            Failure::bad_input(format!("{dir}/{name}.pem cannot be used: {fault}"), remedy)
        })
    }

    /// Keeps only the certificates of each file, as one made by hand may hold a key too.
    pub(super) fn checked(trust: &str, pair: Pair, now: i64) -> Result<Self, String> {
        let cas = provision_pki::inspect(trust).map_err(|error| format!("in ca.pem, {error}"))?;
        let chain = provision_pki::inspect(&pair.cert).map_err(|error| error.to_string())?;
        let bundle = |all: &[CertInfo]| {
            all.iter().map(|certificate| certificate.pem.as_str()).collect::<String>()
        };
        let (trust, cert) = (bundle(&cas), bundle(&chain));
        let leaf = chain.into_iter().next().ok_or("it holds no certificate")?;
        Err(match () {
            () if !provision_pki::key_matches(&cert, pair.key.expose()) => {
                "the key beside it is not its own".into()
            }
            () if provision_pki::signer(&cert, &trust).is_none() => {
                "no CA in ca.pem has signed it".into()
            }
            () if leaf.not_after <= now => {
                format!("it expired on {}", timestamp::date(leaf.not_after))
            }
            () if !leaf.client_auth => "it is not for clients".into(),
            () => return Ok(Self { trust, pair: Pair { cert, key: pair.key }, leaf }),
        })
    }
}
