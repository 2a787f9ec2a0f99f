//! Decoders of other crates panic on some damaged files. Here that becomes an error which names the file.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};

use crate::error::{Error, Result};

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the panics that become errors off standard error. The hook is the process's, so this is not for a library.
#[cfg(feature = "cli")]
pub fn hide_decoder_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !IS_DECODING.get() {
            report(panic);
        }
    }));
}

/// The result of `decode`, or what its panic said.
pub(super) fn catching<T>(decode: impl FnOnce() -> T) -> Result<T, String> {
    let was_decoding = IS_DECODING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(was_decoding);
    outcome.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        format!("it cannot be decoded: {}", text.unwrap_or_default())
    })
}

/// Runs `work`, which decodes the file at `location`.
pub(crate) async fn decoding<T>(location: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    let damaged = |message| Poll::Ready(Err(Error::Damaged { location: location.into(), message }));
    poll_fn(|context| catching(|| work.as_mut().poll(context)).unwrap_or_else(damaged)).await
}

/// As [`decoding`], for a stream. It ends after a panic.
pub(super) fn decoded<T: Send + 'static>(
    location: String,
    items: impl Stream<Item = Result<T>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let mut items = items.boxed();
    stream::poll_fn(move |context| {
        catching(|| items.poll_next_unpin(context)).unwrap_or_else(|message| {
            items = stream::empty().boxed();
            Poll::Ready(Some(Err(Error::Damaged { location: location.clone(), message })))
        })
    })
    .boxed()
}
