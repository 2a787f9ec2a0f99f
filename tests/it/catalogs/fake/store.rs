//! An object store: what S3, Google's XML API and a web server have in common.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{Request, Response, decode, header, query, reply, with_header};

const MODIFIED: &str = "Thu, 01 Jan 2026 00:00:00 GMT";

/// Objects by `bucket/key`.
#[derive(Clone, Default)]
pub struct Store {
    pub objects: BTreeMap<String, Bytes>,
    /// The parts of each open upload, by the object's key.
    pub uploads: BTreeMap<String, BTreeMap<u32, Bytes>>,
}

impl Store {
    pub fn put(&mut self, key: String, bytes: Bytes) {
        self.objects.insert(key, bytes);
    }

    pub fn answer(&mut self, request: &Request) -> Response {
        let key = decode(request.uri().path()).trim_matches('/').to_owned();
        let only_if_new =
            header(request, "if-none-match") == Some("*") || header(request, "x-goog-if-generation-match") == Some("0");
        match request.method().as_str() {
            _ if query(request, "uploads").or(query(request, "uploadId")).is_some() => self.upload(key, request),
            "GET" if query(request, "list-type").is_some() => self.list(&key, request),
            "GET" | "HEAD" => self.get(&key, header(request, "range")),
            "PUT" if only_if_new && self.objects.contains_key(&key) => reply(412, ""),
            "PUT" => {
                self.put(key, request.body().clone());
                with_header(reply(200, ""), "etag", "\"1\"")
            }
            "DELETE" => reply(if self.objects.remove(&key).is_some() { 204 } else { 404 }, ""),
            "POST" if query(request, "delete").is_some() => {
                let body = str::from_utf8(request.body()).unwrap();
                let name = body.split_once("<Key>").unwrap().1.split_once("</Key>").unwrap().0;
                self.objects.remove(&format!("{key}/{name}"));
                reply(200, format!("<DeleteResult><Deleted><Key>{name}</Key></Deleted></DeleteResult>"))
            }
            _ => reply(400, ""),
        }
    }

    fn upload(&mut self, key: String, request: &Request) -> Response {
        if query(request, "uploads").is_some() {
            self.uploads.insert(key, BTreeMap::new());
            return reply(200, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>");
        }
        let Some(mut parts) = self.uploads.remove(&key) else { return reply(404, "") };
        match request.method().as_str() {
            "PUT" => {
                let (bytes, response) = match header(request, "x-amz-copy-source") {
                    Some(source) => (
                        self.get(&decode(source), header(request, "x-amz-copy-source-range")).into_body(),
                        reply(200, "<CopyPartResult><ETag>&quot;1&quot;</ETag></CopyPartResult>"),
                    ),
                    None => (request.body().clone(), with_header(reply(200, ""), "etag", "\"1\"")),
                };
                parts.insert(query(request, "partNumber").unwrap().parse().unwrap(), bytes);
                self.uploads.insert(key, parts);
                response
            }
            "POST" => {
                self.put(key, Vec::from_iter(parts.into_values()).concat().into());
                reply(200, "<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>")
            }
            _ => reply(204, ""),
        }
    }

    fn get(&self, key: &str, range: Option<&str>) -> Response {
        let Some(bytes) = self.objects.get(key) else { return reply(404, "<Error><Code>NoSuchKey</Code></Error>") };
        let response = match range.map(|range| range.trim_start_matches("bytes=").split_once('-').unwrap()) {
            None => reply(200, bytes.clone()),
            Some((first, last)) => {
                let (first, last) = (first.parse().unwrap(), last.parse::<usize>().unwrap().min(bytes.len() - 1));
                if first > last {
                    return reply(416, "");
                }
                let span = format!("bytes {first}-{last}/{}", bytes.len());
                with_header(reply(206, bytes.slice(first..=last)), "content-range", &span)
            }
        };
        with_header(with_header(response, "etag", "\"1\""), "last-modified", MODIFIED)
    }

    fn list(&self, bucket: &str, request: &Request) -> Response {
        let prefix = query(request, "prefix").unwrap_or_default();
        let (start, shallow) = (format!("{bucket}/{prefix}"), query(request, "delimiter").is_some());
        let after = format!("{bucket}/{}", query(request, "start-after").unwrap_or_default());
        let entry = |(key, bytes): (&String, &Bytes)| {
            let rest = key.strip_prefix(&start).filter(|_| *key > after)?;
            Some(match rest.split_once('/').filter(|_| shallow) {
                Some((folder, _)) => format!("<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>"),
                None => format!(
                    "<Contents><Key>{prefix}{rest}</Key><Size>{}</Size>\
                     <LastModified>2026-01-01T00:00:00Z</LastModified></Contents>",
                    bytes.len()
                ),
            })
        };
        let entries: BTreeSet<String> = self.objects.iter().filter_map(entry).collect();
        reply(200, format!("<ListBucketResult>{}</ListBucketResult>", String::from_iter(entries)))
    }
}
