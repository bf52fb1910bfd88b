//! Steps that clear what others have left on a host.

use provision_plan::audit::Purge;

use super::Task;
use crate::failure::Failure;

impl Task<'_> {
    pub(super) async fn purge(self, purge: &Purge) -> Result<(), Failure> {
        match *purge {}
    }
}
