//! The header fields that are true of one body only, and must not outlive it.

use super::Field;

/// Whether a request's field is about its body, and so goes when a redirect drops that
/// (RFC 9110 15.4).
pub(crate) fn is_about_request_body(name: &[u8]) -> bool {
    name.starts_with(b"content-")
        || is_digest(name)
        || OF_A_REQUEST.iter().any(|known| known.as_bytes() == name)
}

/// Whether a response's field is about the compressed bytes, and so is false of the decompressed.
pub(crate) fn is_about_coded_bytes(field: &Field<'_>) -> bool {
    OF_CODED_BYTES.iter().any(|name| field.is(name)) || is_digest(field.name)
}

fn is_digest(name: &[u8]) -> bool {
    let is = |name: &[u8], known: &str| name.eq_ignore_ascii_case(known.as_bytes());
    let starts_with = |prefix: &&str| name.get(..prefix.len()).is_some_and(|it| is(it, prefix));
    // That one asks for the digest of the response.
    let is_wish = is(name, "x-amz-checksum-mode");
    DIGESTS.iter().any(|known| is(name, known))
        || (DIGEST_PREFIXES.iter().any(starts_with) && !is_wish)
}

const OF_A_REQUEST: &[&str] = &[
    "expect",
    "last-modified",
    "trailer",
    "unencoded-digest",
    "x-amz-content-sha256",
    "x-amz-decoded-content-length",
    "x-amz-sdk-checksum-algorithm",
    "x-amz-trailer",
    "x-goog-content-sha256",
];

/// Ranges count the coded bytes, and a strong `ETag` vouches for them (RFC 9110 8.8.3.3, 14.1.2).
const OF_CODED_BYTES: &[&str] = &["accept-ranges", "content-encoding", "content-length", "etag"];

/// Those of RFC 9530 and its forerunners, and of Google Cloud Storage and Azure. All are taken
/// over the bytes with their content coding.
const DIGESTS: &[&str] = &[
    "content-digest",
    "content-md5",
    "digest",
    "repr-digest",
    "x-goog-hash",
    "x-ms-blob-content-md5",
    "x-ms-content-crc64",
];

/// Those of S3 and of Maven repositories, which have a field for each algorithm.
const DIGEST_PREFIXES: &[&str] = &["x-amz-checksum-", "x-checksum-"];
