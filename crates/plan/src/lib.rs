//! observed state, planners and diagnosis
