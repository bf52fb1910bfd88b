//! Reasons that have been reworded since a release. A plan that it has saved is not stale for that.

use super::StepDocument;
use crate::step::Reason;

/// The step as this release would have saved it.
pub(super) fn in_todays_words(step: &StepDocument) -> StepDocument {
    let reason = match step.reason.as_str() {
        "its configuration" => Reason::FirstConfiguration,
        "the members change" => Reason::MembersChange,
        "the CAs change" => Reason::CasChange,
        "the inventory changed" => Reason::InventoryChanged,
        "what this run will create" => Reason::WillCreate,
        "the work is done" => Reason::WorkDone,
        "ca.pem is to hold what the members trust" => Reason::TrustPublished,
        "the users and roles that are ours" => Reason::AccountsClaimed,
        "once our own way in is proved" => Reason::WayInProved,
        "the users and roles that remain" => Reason::AccountsRemain,
        "the adoption, and how to put the old unit back" => Reason::AdoptionBegun,
        "copies of those that it has" => Reason::CertificatesCopied,
        _ => return step.clone(),
    };
    StepDocument { reason: reason.to_string(), ..step.clone() }
}
