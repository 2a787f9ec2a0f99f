//! S3's `UploadPartCopy`: a part of an upload that the store takes from a range of another object.
//!
//! `object_store` has no call for it. So it is asked to send an empty part, and the request is changed on its way. The
//! address, the credentials, the encryption and the retries are then those of any other part.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, stream};
use http::header::ETAG;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::path::Path;
use object_store::{ClientOptions, GetOptions, ObjectStore, UploadPart};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::http::xml_element;
use super::patience::{Patient, is_transient};
use super::s3_writes::Signing;

/// The most requests to copy one part, or to read one sample. After them the bytes are sent, with an upload's patience.
const MOST_ATTEMPTS: usize = 4;
/// The length of the samples by which a copy is checked, and how many are compared at a time.
const SAMPLE_BYTES: u64 = 256;
const CONCURRENT_SAMPLES: usize = 8;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');
const CHECKSUM: &str = "x-amz-checksum-sha256";
const CUSTOM_KEY_HEADERS: [&str; 3] = ["algorithm", "key", "key-md5"];

tokio::task_local! {
    /// The copy that this task's part stands for.
    static COPY: Arc<PartCopy>;
}

/// What is known of each bucket's support for the call.
#[derive(Clone, Default)]
pub(super) struct CopySupport(Arc<Mutex<HashMap<String, Arc<Support>>>>);

#[derive(Default)]
struct Support {
    /// Until it has, one copy is tried at a time.
    has_worked: tokio::sync::Mutex<bool>,
    is_refused: AtomicBool,
}

/// An object that its store may copy ranges of.
#[derive(Clone)]
pub(super) struct CopySource {
    key: Path,
    /// Its bucket and key, as S3 takes them.
    name: String,
    support: Arc<Support>,
}

struct PartCopy {
    source: CopySource,
    range: Range<u64>,
    attempts: Attempts,
}

/// The number of times that a request has been sent. One that has this as an extension is given up early.
#[derive(Clone, Default)]
struct Attempts(Arc<AtomicUsize>);

/// A range that the store has copied, and its offset in the new object.
pub(super) type Copied = (Range<u64>, u64);

impl CopySupport {
    /// `None` once the bucket has refused a copy.
    pub fn source(&self, bucket: &str, key: &Path) -> Option<CopySource> {
        let support = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(bucket.into()).or_default().clone();
        let name = format!("{bucket}/{}", utf8_percent_encode(key.as_ref(), ESCAPED));
        (!support.is_refused.load(Relaxed)).then_some(CopySource { key: key.clone(), name, support })
    }
}

impl CopySource {
    /// Sends `empty_part` as a copy of `range`, and gives whether the store has made it.
    pub async fn fill(self, empty_part: UploadPart, range: Range<u64>) -> bool {
        let mut has_worked = self.support.has_worked.lock().await;
        if self.support.is_refused.load(Relaxed) {
            return false;
        }
        let copy = PartCopy { source: self.clone(), range, attempts: Attempts::default() };
        let copied = COPY.scope(copy.into(), empty_part);
        if *has_worked {
            drop(has_worked);
            return copied.await.is_ok();
        }
        *has_worked = copied.await.is_ok();
        if !*has_worked {
            self.note_refusal();
        }
        *has_worked
    }

    /// Whether the object at `target` has this size, and both ends of each copied part read as they do in the source.
    ///
    /// A store's word is not enough. SeaweedFS 4.18 copies an encrypted range as it lies, and reports success.
    pub async fn is_intact(&self, store: &dyn ObjectStore, target: &Path, size: u64, parts: &[Copied]) -> bool {
        let read = async |key: &Path, start: u64| {
            let mut options = GetOptions::new().with_range(Some(start..start + SAMPLE_BYTES));
            options.extensions.insert(Attempts::default());
            let found = store.get_opts(key, options).await.ok()?;
            Some((found.meta.size, found.bytes().await.ok()?))
        };
        let is_alike = async |old: u64, new: u64| match futures::join!(read(&self.key, old), read(target, new)) {
            (Some((_, old)), Some(new)) => new == (size, old),
            _ => false,
        };
        let mut samples = vec![];
        for (range, offset) in parts {
            let ends = [0, range.end - range.start - SAMPLE_BYTES];
            samples.extend(ends.map(|at| is_alike(range.start + at, offset + at).boxed()));
        }
        stream::iter(samples).buffer_unordered(CONCURRENT_SAMPLES).boxed().all(std::future::ready).await
    }

    pub fn note_refusal(&self) {
        self.support.is_refused.store(true, Relaxed);
    }
}

/// The connection to S3, which turns the part of a task in [`CopySource::fill`] into a copy.
#[derive(Clone, Debug)]
pub(super) struct Copying {
    pub link: Patient,
    pub signing: Signing,
}

#[async_trait]
impl HttpService for Copying {
    async fn call(&self, mut request: HttpRequest) -> Reply {
        if let Some(attempts) = request.extensions().get::<Attempts>().cloned() {
            return attempts.make(self.link.transport.call(request)).await;
        }
        let Some(copy) = COPY.try_with(Arc::clone).ok().filter(|_| request.method() == Method::PUT) else {
            return self.link.call(request).await;
        };
        copy.ask_in(&mut request).map_err(final_error)?;
        self.signing.renew(&mut request).await.map_err(final_error)?;
        copy.attempts.make(async { copy.reply_for_part(self.link.transport.call(request).await?).await }).await
    }
}

type Reply = Result<HttpResponse, HttpError>;

impl Attempts {
    async fn make(&self, attempt: impl Future<Output = Reply>) -> Reply {
        let number = self.0.fetch_add(1, Relaxed) + 1;
        // A reply whose body breaks off has passed for a success here.
        if number > MOST_ATTEMPTS {
            return Err(final_error(NotCopied));
        }
        match attempt.await {
            Ok(reply) if reply.status().is_success() => Ok(reply),
            _ if number == MOST_ATTEMPTS => Err(final_error(NotCopied)),
            failure => failure,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the store did not copy the part")]
struct NotCopied;

/// An error that `object_store` does not retry.
fn final_error(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

impl PartCopy {
    fn ask_in(&self, request: &mut HttpRequest) -> Result<(), http::Error> {
        let headers = request.headers_mut();
        // It is that of the empty body.
        headers.remove(CHECKSUM);
        headers.insert("x-amz-copy-source", self.source.name.parse()?);
        headers
            .insert("x-amz-copy-source-range", format!("bytes={}-{}", self.range.start, self.range.end - 1).parse()?);
        for name in CUSTOM_KEY_HEADERS.map(|name| format!("server-side-encryption-customer-{name}")) {
            if let Some(value) = headers.get(format!("x-amz-{name}")).cloned() {
                headers.insert(HeaderName::try_from(format!("x-amz-copy-source-{name}"))?, value);
            }
        }
        Ok(())
    }

    /// The store's reply to the copy, as one to a part that was sent. S3 can answer 200 before it has copied, and then
    /// puts any error in the body.
    async fn reply_for_part(&self, reply: HttpResponse) -> Reply {
        let (mut head, body) = reply.into_parts();
        let body = String::from_utf8_lossy(&body.bytes().await?).into_owned();
        let value = |name| {
            let text = xml_element(&body, name)?;
            HeaderValue::try_from(text.replace("&quot;", "\"").replace("&#34;", "\"")).ok()
        };
        let is_passing = match (head.status.is_success(), value("ETag")) {
            (true, Some(tag)) if body.contains("</CopyPartResult>") => {
                head.headers.insert(ETAG, tag);
                head.headers.extend(value("ChecksumSHA256").map(|sum| (HeaderName::from_static(CHECKSUM), sum)));
                return Ok(HttpResponse::from_parts(head, String::new().into()));
            }
            (true, _) => matches!(xml_element(&body, "Code"), Some("InternalError" | "SlowDown" | "RequestTimeout")),
            (false, _) => is_transient(head.status) && head.status != StatusCode::NOT_IMPLEMENTED,
        };
        if !is_passing {
            self.source.note_refusal();
            return Err(final_error(NotCopied));
        }
        head.status = StatusCode::SERVICE_UNAVAILABLE;
        Ok(HttpResponse::from_parts(head, String::new().into()))
    }
}

impl HttpConnector for Copying {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
