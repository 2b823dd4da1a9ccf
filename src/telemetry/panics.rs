//! Keeps a bug that one object sets off from ending the process, and with it admission.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::FutureExt;

/// Returns `None` if the work panics. The panic's own message is logged by then.
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Boxes the work, because these futures are large enough for their copies to overflow an unoptimised build's stack.
pub fn contain_async<T>(work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
    AssertUnwindSafe(Box::pin(work)).catch_unwind().map(Result::ok)
}
