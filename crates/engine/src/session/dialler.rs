//! Where a node's calls to its member go.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use provision_etcd::{Dial, Stream};
use provision_ssh::TunnelError;

/// Where a node's calls to its member go, and how the last one fared.
#[derive(Clone, Default)]
pub(crate) struct Dialler(Arc<Mutex<Dialling>>);

#[derive(Default)]
struct Dialling {
    address: String,
    last: Call,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Call {
    /// It was refused, or is still waiting.
    #[default]
    Unconnected,
    Connected,
    /// SSH failed, which says nothing about etcd.
    TunnelBroken,
}

impl Dialler {
    fn state(&self) -> MutexGuard<'_, Dialling> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn address(&self) -> String {
        self.state().address.clone()
    }

    pub fn last_call(&self) -> Call {
        self.state().last
    }

    pub fn aim_at(&self, address: &str) {
        address.clone_into(&mut self.state().address);
    }

    pub fn dial(&self, ssh: &provision_ssh::Host, port: u16) -> Dial {
        let shared = (ssh.clone(), self.clone());
        Arc::new(move || {
            let (ssh, dialler) = shared.clone();
            Box::pin(async move {
                dialler.state().last = Call::Unconnected;
                let tunnel = ssh.tunnel(&dialler.address(), port).await;
                dialler.state().last = match tunnel {
                    Ok(_) => Call::Connected,
                    Err(TunnelError::Refused { .. }) => Call::Unconnected,
                    Err(_) => Call::TunnelBroken,
                };
                Ok(Box::new(tunnel.map_err(io::Error::other)?) as Box<dyn Stream>)
            })
        })
    }
}
