//! inventories and playbooks
