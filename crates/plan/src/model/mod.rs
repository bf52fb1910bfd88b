//! A model of hosts and of etcd, on which plans can be carried out without either.
