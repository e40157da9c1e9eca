//! The header fields that are true of one body only, and must not outlive it.

use http::HeaderName;

use super::Field;

/// Whether a request's field is about its body, and so goes when a redirect drops that
/// (RFC 9110 15.4).
pub(crate) fn is_about_request_body(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.starts_with("content-") || DIGESTS.contains(&name) || OF_A_REQUEST.contains(&name)
}

/// Whether a response's field is about the compressed bytes, and so is false of the decompressed.
pub(crate) fn is_about_coded_bytes(field: &Field<'_>) -> bool {
    OF_CODED_BYTES.iter().chain(DIGESTS).any(|name| field.is(name))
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
];

/// Ranges count the coded bytes, and a strong `ETag` vouches for them (RFC 9110 8.8.3.3, 14.1.2).
const OF_CODED_BYTES: &[&str] = &["accept-ranges", "content-encoding", "content-length", "etag"];

/// Those of RFC 9530 and its forerunners, and of S3, Google Cloud Storage and Azure. All are taken
/// over the bytes with their content coding.
const DIGESTS: &[&str] = &[
    "content-digest",
    "content-md5",
    "digest",
    "repr-digest",
    "x-amz-checksum-crc32",
    "x-amz-checksum-crc32c",
    "x-amz-checksum-crc64nvme",
    "x-amz-checksum-sha1",
    "x-amz-checksum-sha256",
    "x-goog-hash",
    "x-ms-blob-content-md5",
    "x-ms-content-crc64",
];
