//! What steps find out that their command reports at its end.

use std::sync::PoisonError;

use crate::Session;
use crate::events::Measurement;

pub(crate) fn measure(session: &Session, measurement: Measurement) {
    tracing::info!("{measurement:?}");
    session.measurements.lock().unwrap_or_else(PoisonError::into_inner).push(measurement);
}

pub fn take_measurements(session: &Session) -> Vec<Measurement> {
    std::mem::take(&mut session.measurements.lock().unwrap_or_else(PoisonError::into_inner))
}
